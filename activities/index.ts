import { admitBatch } from './admission/batch.js';
import { admitLaunch } from './admission/launch.js';
import { compareWithRecords } from './audits/audit.js';
import { hasOtherData } from './bootstrap/payload.js';
import { uploadBootstrapData } from './bootstrap/upload.js';
import { removeBucket } from './bucket/lifecycle.js';
import { ownBuckets } from './bucket/setup.js';
import { removeInBulk, removeResource } from './cleanup/remove.js';
import { gatherBootstrapObjects } from './deletes/bucket-contents.js';
import { closeRecords, finishTerminations } from './deletes/bulk.js';
import { fenceAndListMachines } from './deletes/cluster.js';
import { findReleasable, forgetMachines } from './deletes/release.js';
import { diagnoseMachine } from './diagnosis/describe-machine.js';
import { inspectAccount } from './diagnosis/inspect-account.js';
import { probeStores } from './diagnosis/store-probes.js';
import { terminateTwins, testRunningInstance, testTerminatedInstance } from './diagnosis/trial.js';
import { allocateAddress, associateAddress, moveAddress } from './ec2/addresses.js';
import { inspectForAdoption, reserveInstance, tagInstance } from './ec2/adoption.js';
import { registerWithBalancer } from './ec2/balancers.js';
import { consoleTail } from './ec2/console.js';
import { waitUntilHealthy } from './ec2/gate.js';
import { allocateHost } from './ec2/hosts.js';
import { launchInstance, settleLaunch } from './ec2/launch.js';
import { freezeLaunch } from './ec2/prepare-launch.js';
import { waitUntilRunning } from './ec2/readiness.js';
import { claimAndSearch, findDeletableByTags, findMachineByTags } from './ec2/tag-search.js';
import { beginTerminations } from './ec2/terminate.js';
import type { Engine } from './engine.js';
import {
  areHooksServed,
  forgetHooks,
  noteAfterDelete,
  rememberedHooks,
  rememberHooks,
  watchHook,
} from './guard/hooks.js';
import { findInterrupted, findLive, findUnrestored, noteKept } from './guard/kept.js';
import { awaitPreflight } from './guard/preflight.js';
import { waitForHealth } from './health/await-healthy.js';
import { mintKubeconfig } from './keys/kubeconfig.js';
import { removeKeys } from './keys/remove.js';
import { installAddons } from './kubernetes/addons.js';
import { awaitClusterStart, watchKubeadm } from './kubernetes/boot.js';
import { workersHooks } from './kubernetes/hooks.js';
import { checkManager } from './managers/check.js';
import { claimInstances } from './managers/claim.js';
import { forgetCluster } from './managers/forget.js';
import { holdsInterfaces, isReworded } from './plans/compare-machine.js';
import { planChanges } from './plans/plan.js';
import { planReplacement } from './plans/replacement.js';
import { advancePool, backOffHealing } from './pools/advance.js';
import { removeExpiredCopies } from './pools/copies.js';
import { claimPool, releasePool, underLease } from './pools/held-pool.js';
import { findMember, noteMemberDeletes, passOverProtected } from './pools/members.js';
import { awaitPoolNews } from './pools/news.js';
import { forgetPool } from './pools/release.js';
import { closePool, describeMembers, endPool, removeMembers, shrinkPools, syncMembers } from './pools/remove.js';
import { defineOrResumePool } from './pools/resume.js';
import {
  admitSuccessors,
  findOutdated,
  noteChecked,
  noteUnfinishedRoll,
  withdrawSuccessors,
} from './pools/successors.js';
import { claimControlPlane, notePruned, stopCreates } from './records/cluster.js';
import { releaseLock } from './records/lock.js';
import { releaseMachine, saveRecord, savingFirst } from './records/machine.js';
import { acceptBatchMember, acceptMachineRequest, acceptReplacement, acceptRequest } from './requests/accept.js';
import { keepingJoiners, keepingPlan } from './requests/as-before.js';
import { joinRequest } from './requests/join.js';
import { noteEnding } from './requests/note-ending.js';
import { relayParentCancel } from './requests/parent-cancel.js';
import { beginRequest, takeOverRequest } from './requests/take-over.js';
import { planRestore } from './restores/plan.js';
import {
  awaitEtcdVote,
  awaitNodesBack,
  awaitRestoredMaster,
  forgetLostNodes,
  holdKeys,
  linkSnapshot,
  noteRestore,
} from './restores/steps.js';
import { stopFormerMasters } from './restores/stop.js';
import { bindActivities, type Bound } from './runtime/bind.js';
import { resetRequest } from './runtime/old-runs.js';
import { findSnapshots } from './snapshots/list.js';
import { saveBeforeChange, saveIfDue } from './snapshots/occasions.js';
import { takeSnapshot } from './snapshots/take.js';
import { inspectControlPlane } from './surveys/control-plane.js';
import { findBootedData } from './surveys/find-machine.js';
import { describeMachines } from './surveys/listing.js';
import { describeWaysOn } from './surveys/restore.js';
import { keepRequest } from './updates/keep-request.js';
import { prepareUpdate, updateInstance } from './updates/machine.js';
import { keepWatch } from './watch/keep-watch.js';
import { noteDisruption, noteNodes, setPaused } from './watch/requests.js';

/** Histories record these names. `compat/` keeps the former name of any that the migration looks for. */
const activities = {
  beginRequest,
  noteEnding,
  resetRequest,
  takeOverRequest,
  relayParentCancel,
  joinRequest,
  acceptMachineRequest,
  acceptReplacement,
  acceptBatchMember,
  acceptRequest,
  admitBatch: keepingJoiners(admitBatch),

  checkManager,
  claimInstances,
  forgetCluster,

  claimMachine: claimAndSearch,
  saveRecord,
  releaseMachine,
  claimControlPlane,
  releaseLock,
  stopCreates,
  rememberHooks,
  rememberedHooks,
  planReplacement,
  notePruned,
  awaitPreflight,
  findLive,
  noteKept,
  findUnrestored,

  findMachineByTags,
  findDeletableByTags,
  findBootedData,
  admitLaunch,
  uploadBootstrapData: savingFirst(uploadBootstrapData),
  allocateAddress: savingFirst(allocateAddress),
  allocateHost: savingFirst(allocateHost),
  freezeLaunch,
  launchInstance: savingFirst(launchInstance),
  waitUntilRunning: savingFirst(waitUntilRunning),
  associateAddress,
  registerWithBalancer,
  inspectForAdoption,
  reserveInstance,
  tagInstance: savingFirst(tagInstance),

  planChanges: keepingPlan(planChanges),
  isReworded,
  hasOtherData,
  consoleTail,
  prepareUpdate,
  updateInstance: savingFirst(updateInstance),
  inspectControlPlane,
  holdsInterfaces,
  waitUntilHealthy,
  watchHook,
  moveAddress,

  claimPool,
  releasePool,
  definePool: underLease(defineOrResumePool),
  advancePool: underLease(advancePool),
  admitSuccessors: underLease(admitSuccessors),
  withdrawSuccessors: underLease(withdrawSuccessors),
  noteUnfinishedRoll: underLease(noteUnfinishedRoll),
  findOutdated: underLease(findOutdated),
  noteChecked: underLease(noteChecked),
  backOffHealing: underLease(backOffHealing),
  passOverProtected: underLease(passOverProtected),
  awaitPoolNews,
  findMember,
  noteMemberDeletes,
  describeMembers,
  syncMembers: underLease(syncMembers),
  removeMembers: underLease(removeMembers),
  shrinkPools,
  endPool: underLease(endPool),
  closePool: underLease(closePool),
  removeExpiredCopies,

  keepWatch,
  keepRequest,
  setPaused,
  noteDisruption,
  noteNodes,
  noteAfterDelete,
  areHooksServed,
  findInterrupted,

  planRestore,
  holdKeys,
  noteRestore,
  stopFormerMasters,
  linkSnapshot,
  awaitRestoredMaster,
  awaitEtcdVote,
  forgetLostNodes,
  awaitNodesBack,
  describeWaysOn,

  settleLaunch,
  beginTerminations,
  finishTerminations,
  closeRecords,
  terminateInstance: removeResource,
  deleteBootstrapData: removeResource,
  removeResource,
  removeInBulk,
  removeBucket,
  ownBuckets,
  fenceAndListMachines,
  gatherBootstrapObjects,
  describeMachines,
  compareWithRecords,
  waitForHealth,
  findReleasable,
  forgetMachines,
  forgetPool,
  forgetHooks,

  ...workersHooks,
  awaitClusterStart,
  watchKubeadm,
  installAddons,
  mintKubeconfig,
  removeKeys,

  takeSnapshot,
  saveBeforeChange,
  saveIfDue,
  findSnapshots,

  inspectAccount,
  probeStores,
  testRunningInstance,
  testTerminatedInstance,
  terminateTwins,
  diagnoseMachine,
};

export type Activities = Bound<typeof activities>;

export function activitiesFor(engine: Engine): Activities {
  return bindActivities(engine, activities);
}
