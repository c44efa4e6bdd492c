import { isDeepStrictEqual } from 'node:util';
import { LRUCache } from 'lru-cache';
import { RequestError } from '../../contract/failures.js';
import { MAX_MACHINES_IN_CLUSTER } from '../../contract/limits.js';
import type { Cluster } from '../../contract/schemas/cluster.js';
import { type Amendment, type ClusterLedger, isFenced } from '../../model/cluster.js';
import { aborted, asFailure } from '../../model/failure.js';
import type { ClusterRef, MachineRef } from '../../model/ledger.js';
import type { Abort } from '../../model/messages.js';
import type { Lease } from '../../model/record.js';
import { Batcher } from '../aws/batches.js';
import { Aws, perSession } from '../aws/sessions.js';
import type { Engine } from '../engine.js';
import { describeOrTerminateOrphan, signalAbort } from '../runtime/executions.js';
import { currentWorkflow, unlessCancelled } from '../runtime/waiting.js';
import { acquire, releaseLock } from './lock.js';
import { changeRecord, readRecord, type RecordAddress } from './store.js';

export function clusterRecordOf({ account, region }: Aws, cluster: string): RecordAddress<'cluster'> {
  return { kind: 'cluster', id: `millwright/cluster/${account}/${region}/${cluster}`, cluster, name: cluster };
}

export async function readCluster(engine: Engine, aws: Aws, cluster: string): Promise<ClusterLedger> {
  return (await readRecord(engine, clusterRecordOf(aws, cluster))).ledger;
}

/** A workflow takes ten updates at a time, so those that come together go as one. */
const amenders = perSession(() => new LRUCache<string, Batcher<Amendment, ClusterLedger>>({ max: 1000 }));

export function amendCluster(engine: Engine, aws: Aws, cluster: string, amendment: Amendment): Promise<ClusterLedger> {
  const amender =
    amenders(aws).get(cluster) ??
    new Batcher<Amendment, ClusterLedger>(async (amendments) => {
      const { ledger } = await changeRecord(engine, clusterRecordOf(aws, cluster), { amendments: [...amendments] });
      return amendments.map(() => ledger);
    }, 0);
  amenders(aws).set(cluster, amender);
  return amender.load(amendment);
}

/**
 * Enters names in the cluster's record, or fails if the request began before a delete of the cluster ended.
 * Whoever holds a name's lock and has passed this can be found, and stopped, by any delete that begins later.
 */
export async function addToClusterRecord(
  engine: Engine,
  aws: Aws,
  cluster: Cluster,
  names: NonNullable<Amendment['enrol']>,
): Promise<void> {
  const { machines = {}, pools = [], operation, requestedAt } = names;
  let ledger = await readCluster(engine, aws, cluster.name);
  if (Object.keys({ ...ledger.machines, ...machines }).length > MAX_MACHINES_IN_CLUSTER) {
    throw RequestError.at(
      'cluster',
      `would have more than ${MAX_MACHINES_IN_CLUSTER} named machines. Use a pool for its nodes`,
    );
  }
  const ended = await endedDeletes(engine, ledger);
  const isKnown =
    Object.entries(machines).every(([name, role]) => ledger.machines[name] === role) &&
    pools.every((pool) => ledger.pools.includes(pool)) &&
    (!names.cluster || isDeepStrictEqual(ledger.cluster, names.cluster));
  if (!isKnown || operation || ended.length > 0)
    ledger = await amendCluster(engine, aws, cluster.name, { ended, enrol: names });
  if (isFenced(ledger, requestedAt)) throw aborted(`all work on cluster ${cluster.name} that began before its end`);
}

/** The fence comes down when its workflow closes, so there is no moment between the two, and none that is left up. */
export async function endedDeletes(
  engine: Engine,
  { deletes }: ClusterLedger,
): Promise<NonNullable<Amendment['ended']>> {
  const ended = deletes.map(async ({ workflowId, runId }) => {
    const description = await describeOrTerminateOrphan(engine, { workflowId, runId });
    return description?.status.name === 'RUNNING' ? [] : [{ runId, at: description?.closeTime?.getTime() ?? 0 }];
  });
  return (await Promise.all(ended)).flat();
}

/** Raises the fence, and waits for nobody: each machine's own delete stops whatever holds its lock. */
export async function stopCreates(engine: Engine, { cluster }: ClusterRef, { cleanupMs }: Abort): Promise<void> {
  const aws = await engine.aws.open(cluster);
  const ended = await endedDeletes(engine, await readCluster(engine, aws, cluster.name));
  const { operations } = await amendCluster(engine, aws, cluster.name, { ended, fence: currentWorkflow() });
  await Promise.all(operations.map((operation) => signalAbort(engine, operation, { cleanupMs })));
}

/** The lock of the cluster's record is the control plane's turn to be replaced. */
export async function claimTurn(engine: Engine, { cluster }: ClusterRef): Promise<Lease> {
  const aws = await unlessCancelled(engine.aws.open(cluster));
  return (await acquire(engine, clusterRecordOf(aws, cluster.name), { intent: 'create' })).lease;
}

/** For a claim, whose workflow will not learn of the lock if this fails. */
export async function addToClusterOrUnlock(
  engine: Engine,
  aws: Aws,
  ref: MachineRef,
  lease: Lease,
  names: NonNullable<Amendment['enrol']>,
): Promise<void> {
  try {
    await addToClusterRecord(engine, aws, ref.cluster, names);
  } catch (error) {
    if (error instanceof RequestError || asFailure(error)) await releaseLock(engine, ref, lease);
    throw error;
  }
}
