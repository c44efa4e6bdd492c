// The contract.
export { auditCluster } from './audit-cluster.js';
export { completeBootstrap } from './complete-bootstrap.js';
export { createMachine } from './create-machine.js';
export { createMachines } from './create-machines.js';
export { deleteBootstrapBucket } from './delete-bootstrap-bucket.js';
export { deleteCluster } from './delete-cluster.js';
export { deleteMachine } from './delete-machine.js';
export * from './diagnosis/index.js';
export { listMachines } from './list-machines.js';

// Started by the engine alone. A worker must have them too, and their names are recorded in histories.
export { adoptionLock } from './adoption-lock.js';
export { bucketKeeper } from './bucket-keeper.js';
export { expireBootstrapData } from './complete-bootstrap.js';
export { createMember } from './create-machine.js';
export { deleteMember } from './delete-machine.js';
export { createGroup, deleteGroup } from './machine-group.js';
export { machineRecord } from './machine-record.js';
