import type { AbortOrder } from '../../contract/internal.js';
import type { Execution } from '../../contract/ledger.js';
import { type Cluster, clusterSchema } from '../../contract/schemas/cluster.js';
import { isObject } from '../../contract/validation/parse.js';
import type { Engine } from '../engine.js';
import { recordedInput } from '../requests/recorded-input.js';
import { SharedResults } from '../runtime/shared-results.js';
import { explainWait, pause } from '../runtime/waiting.js';
import { hasClosed, signalAbort } from './lock.js';

interface Subject {
  cluster?: Cluster;
  names: unknown[];
}

const subjects = new SharedResults({ max: 5000 });

/**
 * Stops the creates that began before a delete but are not yet in any record's queue: those just started, and the
 * members of a batch whose turn has not come. For a whole cluster, it also waits for them to end.
 */
export async function stopCreates(
  engine: Engine,
  { cluster, name }: { cluster: Cluster; name?: string },
  { startedBefore, cleanupMs }: { startedBefore: number; cleanupMs: number },
): Promise<void> {
  const query = "ExecutionStatus = 'Running' AND WorkflowType IN ('createMachine', 'createMachines')";
  const order: AbortOrder = { machine: name, cleanupMs };
  const stopped: Execution[] = [];
  for await (const { workflowId, runId, startTime } of engine.temporal.workflow.list({ query })) {
    if (startTime.getTime() > startedBefore) continue;
    const create = { workflowId, runId };
    const subject = await subjects.get([runId], () => subjectOf(engine, create));
    if (name !== undefined && !subject.names.includes(name)) continue;
    if (!subject.cluster || !(await isSameCluster(engine, cluster, subject.cluster))) continue;
    await signalAbort(engine, create, order);
    stopped.push(create);
  }
  if (name !== undefined || stopped.length === 0) return;
  await explainWait(engine, 'waiting for creates in flight to roll back');
  for (const create of stopped) {
    while (!(await hasClosed(engine, create))) await pause(250);
  }
}

async function subjectOf(engine: Engine, create: Execution): Promise<Subject> {
  // One request that cannot be read, such as another application's, must not hold up every delete.
  const input = await recordedInput(engine, create).catch(() => undefined);
  if (!isObject(input)) return { names: [] };
  const machines: unknown[] = Array.isArray(input.machines) ? input.machines : [input];
  return {
    cluster: clusterSchema.safeParse(input.cluster).data,
    names: machines.filter(isObject).map(({ name }) => name),
  };
}

async function isSameCluster(engine: Engine, ours: Cluster, theirs: Cluster): Promise<boolean> {
  if (ours.name !== theirs.name || ours.region !== theirs.region) return false;
  if (ours.identity?.roleArn === theirs.identity?.roleArn) return true;
  const accountOf = async (cluster: Cluster): Promise<string | undefined> =>
    cluster.identity?.roleArn.split(':')[4] ?? (await engine.aws.open(cluster)).account;
  return (await accountOf(ours)) === (await accountOf(theirs));
}
