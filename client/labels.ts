import { userInfo } from 'node:os';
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

/** The ID names the role's account, or else the task queue, which stands for its workers' account. */
export function auditScheduleId(cluster: Cluster, taskQueue: string): string {
  return ['auditCluster', cluster.name, cluster.region, assumedAccount(cluster) ?? taskQueue].join('/');
}
