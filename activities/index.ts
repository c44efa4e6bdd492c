import { hasOtherData } from './bootstrap/payload.js';
import { uploadBootstrapData } from './bootstrap/upload.js';
import { removeBucket } from './bucket/lifecycle.js';
import { ownBuckets } from './bucket/setup.js';
import { removeInBulk, removeResource } from './cleanup/remove.js';
import { compareWithRecords } from './cluster/audit.js';
import { waitForHealth } from './cluster/await-healthy.js';
import { findBootstrapObjects } from './cluster/bucket-contents.js';
import { checkBootstrapData } from './cluster/check-batch.js';
import { holdsInterfaces, isReworded, prepareUpdate, updateInstance } from './cluster/compare.js';
import { checkControlPlane } from './cluster/control-plane.js';
import { closeRecords, findClusterMachines, finishTerminations } from './cluster/delete.js';
import { findBootedData } from './cluster/find-machine.js';
import { forgetHooks, rememberedHooks, rememberHooks, watchHook } from './cluster/hooks.js';
import { findLive, findUnrestored, noteKept } from './cluster/kept.js';
import { describeMachines } from './cluster/listing.js';
import { planLaunch } from './cluster/plan-launch.js';
import { planChanges } from './cluster/plan.js';
import { reviewReplacement } from './cluster/preflight.js';
import { findReleasable, forgetMachines } from './cluster/release.js';
import { awaitVerdict } from './cluster/verdict.js';
import { diagnoseMachine } from './diagnosis/describe-machine.js';
import { inspectAccount } from './diagnosis/inspect-account.js';
import { probeStores } from './diagnosis/store-probes.js';
import { terminateTwins, testRunningInstance, testTerminatedInstance } from './diagnosis/trial.js';
import { allocateAddress, associateAddress, moveAddress } from './ec2/addresses.js';
import { inspectForAdoption, reserveInstance, tagInstance } from './ec2/adoption.js';
import { registerWithBalancer } from './ec2/balancers.js';
import { waitUntilHealthy } from './ec2/gate.js';
import { consoleTail } from './ec2/health.js';
import { allocateHost } from './ec2/hosts.js';
import { launchInstance, settleLaunch } from './ec2/launch.js';
import { freezeLaunch } from './ec2/prepare-launch.js';
import { waitUntilRunning } from './ec2/readiness.js';
import { claimAndSearch, findDeletableByTags, findMachineByTags } from './ec2/tag-search.js';
import { beginTerminations } from './ec2/terminate.js';
import type { Engine } from './engine.js';
import { advancePool } from './pools/advance.js';
import { removeExpiredCopies } from './pools/copies.js';
import { checkPool, pauseHealing, reopenPool } from './pools/heal.js';
import { claimPool, releasePool, underLease } from './pools/held-pool.js';
import { forgetPool } from './pools/release.js';
import { defineOrResumePool } from './pools/resume.js';
import { closePool, describeMembers, endPool, findMembers, removeMembers, shrinkPools } from './pools/remove.js';
import {
  admitSuccessors,
  findOutdated,
  noteChecked,
  noteUnfinishedRoll,
  withdrawSuccessors,
} from './pools/successors.js';
import { claimTurn, notePruned, stopCreates } from './records/cluster.js';
import { releaseLock } from './records/lock.js';
import { releaseMachine, saveRecord, savingFirst } from './records/machine.js';
import { acceptBatchMember, acceptMachineRequest, acceptReplacement, acceptRequest } from './requests/accept.js';
import { keepingJoiners, keepingPlan, keepingReview } from './requests/as-before.js';
import { relayParentCancel } from './requests/parent-cancel.js';
import { beginRequest, takeOverRequest } from './requests/take-over.js';
import { bindActivities, type Bound } from './runtime/bind.js';
import { resetRequest } from './runtime/old-runs.js';

/** Histories record these names, and `requests/earlier-run.ts` reads those of earlier releases. */
const activities = {
  beginRequest,
  resetRequest,
  takeOverRequest,
  relayParentCancel,
  acceptMachineRequest,
  acceptReplacement,
  acceptBatchMember,
  acceptRequest,
  checkBootstrapData: keepingJoiners(checkBootstrapData),

  claimMachine: claimAndSearch,
  saveRecord,
  releaseMachine,
  claimTurn,
  releaseLock,
  stopCreates,
  rememberHooks,
  rememberedHooks,
  reviewReplacement: keepingReview(reviewReplacement),
  notePruned,
  awaitVerdict,
  findLive,
  noteKept,
  findUnrestored,

  findMachineByTags,
  findDeletableByTags,
  findBootedData,
  planLaunch,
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
  checkControlPlane,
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
  pauseHealing: underLease(pauseHealing),
  describeMembers,
  findMembers: underLease(findMembers),
  removeMembers: underLease(removeMembers),
  shrinkPools,
  endPool: underLease(endPool),
  closePool: underLease(closePool),
  checkPool,
  reopenPool,
  removeExpiredCopies,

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
  findClusterMachines,
  findBootstrapObjects,
  describeMachines,
  compareWithRecords,
  waitForHealth,
  findReleasable,
  forgetMachines,
  forgetPool,
  forgetHooks,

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
