// How a request's run is named and shown. Workflows import this too, so it must not import Node's modules or zod.
import { parseMemberName } from '../contract/core/pools.js';
import { escapeMarkdown } from '../contract/core/workflows.js';
import type { Cluster } from '../contract/schemas/cluster.js';
import type { WorkflowName } from '../contract/schemas/requests.js';
import { invalidRequest } from './errors.js';

export interface Subject {
  cluster: Cluster;
  name?: string;
  names?: string[];
  machines?: unknown[];
  replicas?: number;
  instanceId?: string;
  dryRun?: boolean;
}

const counted = (list?: unknown[]): string => `${list?.length ?? 0} machine${list?.length === 1 ? '' : 's'}`;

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

export const WORKFLOW_NAMES = Object.keys(SUMMARIES) as WorkflowName[];

/** Escaping can double a summary's length, and Temporal takes 400 bytes. */
const MAX_SUMMARY_LENGTH = 200;

export function summaryFor(workflow: WorkflowName, subject: Subject): string {
  const { name, region } = subject.cluster;
  return escapeMarkdown(`${SUMMARIES[workflow](subject)} cluster ${name} (${region})`.slice(0, MAX_SUMMARY_LENGTH));
}

/** Such as `createMachine/prod/master-0/5f3a9c01d2e4`. */
export function workflowIdFor(
  workflow: WorkflowName,
  { cluster, name }: Subject,
  uuid: string = crypto.randomUUID(),
): string {
  return [workflow, cluster.name, name, uuid.slice(-12)].filter(Boolean).join('/');
}

const MAX_KEY_LENGTH = 200;

/** The workflow ID that a request key stands for. Callers in other languages use the same. */
export function workflowIdOfKey(key: string): string {
  if (!/^\P{Cc}+$/u.test(key) || new TextEncoder().encode(key).length > MAX_KEY_LENGTH)
    throw invalidRequest([{ path: 'key', message: `must be one line of 1 to ${MAX_KEY_LENGTH} bytes` }]);
  return `key/${key}`;
}
