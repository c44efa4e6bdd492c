import { assumedAccount } from '../../contract/identity.js';
import { type Cluster, clusterSchema } from '../../contract/schemas/cluster.js';
import { isObject } from '../../contract/validation/parse.js';
import type { Execution } from '../../model/ledger.js';
import type { Engine } from '../engine.js';
import { recordedInput } from '../runtime/recorded-input.js';
import { currentWorkflow, explainWait, pause } from '../runtime/waiting.js';
import { hasClosed, signalAbort } from './lock.js';

/**
 * Stops the cluster's creates that began before its delete, and waits for them to end. The records do not tell of
 * them all: a batch can have members whose turn has not come.
 */
export async function stopCreates(
  engine: Engine,
  { cluster }: { cluster: Cluster },
  { startedBefore, cleanupMs }: { startedBefore: number; cleanupMs: number },
): Promise<void> {
  await untilListingIsCurrent(engine);
  const query = "ExecutionStatus = 'Running' AND WorkflowType IN ('createMachine', 'createMachines')";
  const stopped: Execution[] = [];
  for await (const { workflowId, runId, startTime } of engine.temporal.workflow.list({ query })) {
    if (startTime.getTime() > startedBefore) continue;
    const create = { workflowId, runId };
    const theirs = await clusterOf(engine, create);
    if (!theirs || !(await isSameCluster(engine, cluster, theirs))) continue;
    await signalAbort(engine, create, { cleanupMs });
    stopped.push(create);
  }
  if (stopped.length === 0) return;
  await explainWait(engine, 'waiting for creates in flight to roll back');
  for (const create of stopped) {
    while (!(await hasClosed(engine, create))) await pause(250);
  }
}

const LONGEST_LISTING_LAG_MS = 30_000;

/** Temporal's listing lags. Once it shows the calling workflow, it has about caught up with those begun before. */
async function untilListingIsCurrent({ temporal }: Engine): Promise<void> {
  const giveUpAt = Date.now() + LONGEST_LISTING_LAG_MS;
  const query = `RunId = '${currentWorkflow().runId}'`;
  while ((await temporal.workflow.count(query)).count === 0 && Date.now() < giveUpAt) await pause(100);
}

async function clusterOf(engine: Engine, create: Execution): Promise<Cluster | undefined> {
  // One request that cannot be read, such as another application's, must not hold up every delete.
  const input = await recordedInput(engine, create).catch(() => undefined);
  return isObject(input) ? clusterSchema.safeParse(input.cluster).data : undefined;
}

async function isSameCluster(engine: Engine, ours: Cluster, theirs: Cluster): Promise<boolean> {
  if (ours.name !== theirs.name || ours.region !== theirs.region) return false;
  if (ours.identity?.roleArn === theirs.identity?.roleArn) return true;
  const accountOf = async (cluster: Cluster): Promise<string> =>
    assumedAccount(cluster) ?? (await engine.aws.open(cluster)).account;
  return (await accountOf(ours)) === (await accountOf(theirs));
}
