import { uploadBootstrapData } from './bootstrap/upload.js';
import { deleteBucket } from './bucket/delete.js';
import { removeBucket } from './bucket/keeper.js';
import { createBucket, inspectBucket, secureBucket } from './bucket/setup.js';
import { removeInBulk, removeResource } from './cleanup/remove.js';
import { settleLaunch } from './cleanup/settle.js';
import { compareWithRecords } from './cluster/audit.js';
import { describeMachines, findBootstrapObjects, findClusterMachines } from './cluster/inventory.js';
import { diagnosisActivities } from './diagnosis/index.js';
import { allocateAddress, associateAddress } from './ec2/addresses.js';
import { inspectForAdoption, reserveInstance, tagInstance } from './ec2/adoption.js';
import { registerWithBalancer } from './ec2/balancers.js';
import { allocateHost } from './ec2/hosts.js';
import { launchInstance } from './ec2/launch.js';
import { freezeLaunch, planLaunch } from './ec2/prepare-launch.js';
import { waitUntilRunning } from './ec2/readiness.js';
import { findMachineByTags } from './ec2/recall.js';
import { beginTerminations } from './ec2/terminate.js';
import type { Engine } from './engine.js';
import { claimMachine, releaseMachine, saveRecord } from './records/lock.js';
import { stopCreates } from './records/running-creates.js';
import { acceptBatchMember, acceptMachineRequest, acceptRequest } from './requests/accept.js';
import { checkBootstrapData } from './requests/check-batch.js';
import { bindActivities, type Bound } from './runtime/bind.js';

/** These names are recorded in workflow histories: add to them, and change none. */
const activities = {
  acceptMachineRequest,
  acceptBatchMember,
  acceptRequest,

  claimMachine,
  saveRecord,
  releaseMachine,
  stopCreates,

  ...diagnosisActivities,

  findMachineByTags,
  checkBootstrapData,
  planLaunch,
  uploadBootstrapData,
  allocateAddress,
  allocateHost,
  freezeLaunch,
  launchInstance,
  waitUntilRunning,
  associateAddress,
  registerWithBalancer,
  inspectForAdoption,
  reserveInstance,
  tagInstance,

  settleLaunch,
  beginTerminations,
  terminateInstance: removeResource,
  deleteBootstrapData: removeResource,
  removeResource,
  removeInBulk,

  inspectBucket,
  createBucket,
  secureBucket,
  deleteBucket,
  removeBucket,

  findClusterMachines,
  findBootstrapObjects,
  describeMachines,
  compareWithRecords,
};

export type Activities = Bound<typeof activities>;

export function activitiesFor(engine: Engine): Activities {
  return bindActivities(engine, activities);
}
