import type { Workflow } from '@temporalio/workflow';
import type { WorkflowName } from '../contract/schemas/requests.js';
import type { OWN_WORKFLOWS } from '../model/migration.js';
import { stamped } from './migration/stamp.js';
import * as all from './unstamped.js';

const workflows = stamped({ ...all } satisfies Record<WorkflowName | (typeof OWN_WORKFLOWS)[number], Workflow>);

// The public workflows.
export const { applyCluster, auditCluster, awaitHealthy, checkAccount, completeBootstrap } = workflows;
export const { createMachine, createMachines, deleteBootstrapBucket, deleteCluster, deleteMachine } = workflows;
export const { deleteMachines, deletePool, describeMachine, listMachines, planCluster } = workflows;
export const { getKubeconfig, releaseMachines, replaceMachine, replacePool, scalePool, setHooks } = workflows;
export const { pauseCluster, reportDisruption, reportNodes, resumeCluster } = workflows;
export const { listSnapshots, restoreCluster, snapshotCluster } = workflows;

// Only the engine starts these. A worker must have them too.
export const { changeMachine, createGroup, createInBatch, deleteGroup, deleteInBatch } = workflows;
export const { convergePool, expireBootstrapData, expirePoolData, moveRequest } = workflows;
export const { watchCluster, healPool, healMachine, drainInterrupted, runOwedHooks, snapshotOnSchedule } = workflows;
export const { clusterRecord, lockRecord, machineRecord, poolRecord, reopenRecord } = workflows;
