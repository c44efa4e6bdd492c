// The public workflows.
export { createMachines } from './batch/create.js';
export { completeBootstrap, deleteMachines } from './batch/delete.js';
export { applyCluster, planCluster } from './cluster/apply.js';
export { auditCluster } from './cluster/audit.js';
export { checkAccount } from './cluster/check-account.js';
export { deleteCluster } from './cluster/delete.js';
export {
  awaitHealthy,
  describeMachine,
  getKubeconfig,
  listMachines,
  releaseMachines,
  setHooks,
} from './cluster/requests.js';
export { listSnapshots, snapshotCluster } from './cluster/snapshots.js';
export { deleteBootstrapBucket } from './cluster/sweep.js';

export { createMachine } from './machine/create.js';
export { deleteMachine } from './machine/delete.js';
export { replaceMachine } from './machine/replace.js';
export { replacePool, scalePool } from './pool/change.js';
export { deletePool } from './pool/delete.js';
export { restoreCluster } from './restore/restore.js';
export { pauseCluster, reportDisruption, reportNodes, resumeCluster } from './watch/requests.js';

// Only the engine starts these.
export { createGroup } from './batch/create-group.js';
export { deleteGroup } from './batch/delete.js';
export { snapshotOnSchedule } from './cluster/snapshots.js';
export { createInBatch } from './machine/create.js';
export { expireBootstrapData } from './machine/data.js';
export { deleteInBatch } from './machine/delete.js';
export { changeMachine } from './machine/replace.js';
export { moveRequest } from './migration/move-request.js';
export { convergePool } from './pool/converge.js';
export { expirePoolData, poolRecord } from './records/pool.js';
export { clusterRecord, lockRecord, machineRecord, reopenRecord } from './records/records.js';
export { drainInterrupted, runOwedHooks } from './watch/hooks.js';
export { watchCluster } from './watch/watch.js';

// The watch starts these two under names of their own, by which listings tell healing from a request's work.
export { changeMachine as healMachine } from './machine/replace.js';
export { convergePool as healPool } from './pool/converge.js';
