import { randomBytes } from 'node:crypto';
import { userInfo } from 'node:os';
import { parseMemberName } from '../contract/core/pools.js';
import { escapeMarkdown } from '../contract/core/workflows.js';
import type { Cluster } from '../contract/schemas/cluster.js';
import { requestSchemas, type WorkflowName } from '../contract/schemas/requests.js';
import { assumedAccount } from '../contract/spec.js';

const BRIEF: string[] = [
  'listMachines',
  'listSnapshots',
  'planCluster',
  'describeMachine',
  'reportNodes',
] satisfies WorkflowName[];

/** The workflows that someone may need to find again: all but the short ones that only read or report. */
export const LASTING_WORKFLOWS = Object.keys(requestSchemas).filter((name) => !BRIEF.includes(name));

export const WRITING_WORKFLOWS = LASTING_WORKFLOWS.filter((name) => name !== 'awaitHealthy');

/** A restore's dry run is its plan, and as brief as `planCluster`. */
export function isRestorePlan(workflow: string, request: object): boolean {
  return workflow === 'restoreCluster' && 'dryRun' in request && request.dryRun === true;
}

/** The default for a request's `by`. `userInfo` throws for an account with no name, as in some containers. */
export function defaultActor(): string | undefined {
  try {
    return (process.env.MILLWRIGHT_ACTOR || userInfo().username).slice(0, 200);
  } catch {
    return undefined;
  }
}

export interface Subject {
  cluster: Cluster;
  name?: string;
  names?: string[];
  machines?: unknown[];
  replicas?: number;
  instanceId?: string;
  dryRun?: boolean;
}

const counted = ({ length }: unknown[] = []): string => `${length} machine${length === 1 ? '' : 's'}`;

const SUMMARIES: Record<WorkflowName, (subject: Subject) => string> = {
  createMachine: ({ name = '' }) => `Create machine ${name} in`,
  deleteMachine: ({ name = '' }) => `Delete machine ${name} from`,
  completeBootstrap: ({ name, names }) => `Remove the bootstrap data of ${name ?? counted(names)} in`,
  createMachines: ({ machines }) => `Create ${counted(machines)} in`,
  deleteBootstrapBucket: () => 'Delete the bootstrap bucket of',
  deleteCluster: () => 'Delete',
  auditCluster: () => 'Audit',
  listMachines: () => 'List the machines of',
  planCluster: () => 'Plan the changes to',
  applyCluster: () => 'Apply changes to',
  snapshotCluster: () => 'Take a snapshot of',
  listSnapshots: () => 'List the snapshots of',
  restoreCluster: ({ dryRun }) => (dryRun ? 'Plan the restore of' : 'Restore'),
  replaceMachine: ({ name = '' }) => `Replace machine ${name} in`,
  deleteMachines: ({ names }) => `Delete ${counted(names)} from`,
  scalePool: ({ name = '', replicas = 0 }) => `Scale pool ${name} to ${replicas} in`,
  replacePool: ({ name = '' }) => `Replace ${parseMemberName(name) ? 'member' : 'the members of pool'} ${name} in`,
  deletePool: ({ name = '' }) => `Delete pool ${name} from`,
  releaseMachines: ({ names }) => (names ? `Release ${counted(names)} from` : 'Release'),
  awaitHealthy: () => 'Wait for the health of',
  setHooks: () => 'Set the hooks of',
  describeMachine: ({ name = '' }) => `Describe machine ${name} in`,
  getKubeconfig: () => 'Mint a kubeconfig for',
  pauseCluster: () => 'Pause',
  resumeCluster: () => 'Resume',
  reportDisruption: ({ instanceId = '' }) => `Report a disruption of ${instanceId} in`,
  reportNodes: () => 'Report on the Nodes of',
  checkAccount: () => 'Check the account of',
};

/** Escaping can double a summary's length, and Temporal takes 400 bytes. */
const MAX_SUMMARY_LENGTH = 200;

export function summaryFor(workflow: WorkflowName, subject: Subject): string {
  const { name, region } = subject.cluster;
  return escapeMarkdown(`${SUMMARIES[workflow](subject)} cluster ${name} (${region})`.slice(0, MAX_SUMMARY_LENGTH));
}

/** Such as `createMachine/prod/master-0/5f3a9c01d2e4`. */
export function workflowIdFor(workflow: WorkflowName, { cluster, name }: Subject): string {
  return [workflow, cluster.name, name, randomBytes(6).toString('hex')].filter(Boolean).join('/');
}

/** The ID names the role's account, or else the task queue, which stands for its workers' account. */
export function auditScheduleId(cluster: Cluster, taskQueue: string): string {
  return ['auditCluster', cluster.name, cluster.region, assumedAccount(cluster) ?? taskQueue].join('/');
}
