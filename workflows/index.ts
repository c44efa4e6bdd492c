// The contract.
export { applyCluster } from './apply-cluster.js';
export { auditCluster } from './audit-cluster.js';
export { awaitHealthy } from './await-healthy.js';
export { completeBootstrap } from './complete-bootstrap.js';
export { createMachine } from './create-machine.js';
export { createMachines } from './create-machines.js';
export { deleteBootstrapBucket } from './delete-bootstrap-bucket.js';
export { deleteCluster } from './delete-cluster.js';
export { deleteMachine } from './delete-machine.js';
export { deleteMachines } from './delete-machines.js';
export { deletePool } from './delete-pool.js';
export { listMachines } from './list-machines.js';
export { planCluster } from './plan-cluster.js';
export { releaseMachines } from './release-machines.js';
export { replaceMachine } from './replace-machine.js';
export { replacePool } from './replace-pool.js';
export { scalePool } from './scale-pool.js';
export { setHooks } from './set-hooks.js';
export * from './diagnosis/index.js';

// Started by the engine alone. A worker must have them too, and histories record the names that they have here.
export { changeMachine } from './internal/change-machine.js';
export { clusterRecord } from './internal/cluster-record.js';
export { convergePool } from './internal/converge-pool.js';
export { createGroup } from './internal/create-group.js';
export { createInBatch as createMember } from './internal/create-in-batch.js';
export { deleteGroup } from './internal/delete-group.js';
export { deleteInBatch as deleteMember } from './internal/delete-in-batch.js';
export { expireBootstrapData } from './internal/expire-bootstrap-data.js';
export { expirePoolData } from './internal/expire-pool-data.js';
export { healPool } from './internal/heal-pool.js';
export { lockRecord } from './internal/lock-record.js';
export { machineRecord } from './internal/machine-record.js';
export { poolRecord } from './internal/pool-record.js';
export { reopenRecord } from './internal/reopen-record.js';

// Only for those that 0.1.0 began.
export { adoptionLock } from './first-release/adoption-lock.js';
export { bucketKeeper } from './first-release/bucket-keeper.js';
