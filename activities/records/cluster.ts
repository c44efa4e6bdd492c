import { isDeepStrictEqual } from 'node:util';
import { LRUCache } from 'lru-cache';
import { RequestError } from '../../contract/core/failures.js';
import { MAX_MACHINES_IN_CLUSTER } from '../../contract/core/limits.js';
import {
  type Amendment,
  type ClusterLedger,
  describedAnew,
  type Enrolment,
  isFenced,
  pauseMessage,
} from '../../model/cluster.js';
import { aborted, asFailure, failure } from '../../model/failure.js';
import type { ClusterRef } from '../../model/ledger.js';
import type { Abort } from '../../model/messages.js';
import type { Lease } from '../../model/record.js';
import { Batcher } from '../aws/batches.js';
import { perSession } from '../aws/sessions.js';
import { type ClusterSession, type Engine, openCluster } from '../engine.js';
import { describeOrTerminateOrphan, describeWorkflow, followingResets, signalAbort } from '../runtime/executions.js';
import { currentWorkflow, unlessCancelled } from '../runtime/waiting.js';
import { acquire, releaseLock } from './lock.js';
import { changeRecord, readRecord, type RecordAddress } from './store.js';

function clusterRecordOf({ aws, cluster: { name } }: ClusterSession): RecordAddress<'cluster'> {
  return { kind: 'cluster', id: `millwright/cluster/${aws.account}/${aws.region}/${name}`, cluster: name, name };
}

export async function readCluster(session: ClusterSession): Promise<ClusterLedger> {
  return (await readRecord(session.engine, clusterRecordOf(session))).ledger;
}

/** Temporal lets a workflow have ten updates in flight, so amendments that come together are sent as one. */
const amenders = perSession(() => new LRUCache<string, Batcher<Amendment, ClusterLedger>>({ max: 1000 }));

export function amendCluster(session: ClusterSession, amendment: Amendment): Promise<ClusterLedger> {
  const { engine, aws, cluster } = session;
  const amender =
    amenders(aws).get(cluster.name) ??
    new Batcher<Amendment, ClusterLedger>(async (amendments) => {
      const { ledger } = await changeRecord(engine, clusterRecordOf(session), { amendments: [...amendments] });
      return amendments.map(() => ledger);
    }, 0);
  amenders(aws).set(cluster.name, amender);
  return amender.load(amendment);
}

/**
 * Adds names to the cluster's record, or fails if the request began before a delete of the cluster ended.
 * After this, any later delete of the cluster finds the holder of the name's lock, and stops it.
 */
export async function addToClusterRecord(session: ClusterSession, names: Enrolment): Promise<void> {
  const { machines = {}, pools = [], operation, requestedAt } = names;
  let ledger = await readCluster(session);
  const isNew = Object.entries(machines).some(([name, role]) => ledger.machines[name] !== role);
  if (isNew && Object.keys({ ...ledger.machines, ...machines }).length > MAX_MACHINES_IN_CLUSTER) {
    const problem = `would have more than ${MAX_MACHINES_IN_CLUSTER} named machines. Use a pool for its nodes`;
    throw RequestError.at('cluster', problem);
  }
  const ended = await reapEndedDeletes(session.engine, ledger);
  const isKnown =
    !isNew &&
    pools.every((pool) => ledger.pools.includes(pool)) &&
    (!names.cluster || isDeepStrictEqual(ledger.cluster, describedAnew(ledger, names.cluster, false)));
  if (!isKnown || operation || ended.length > 0) ledger = await amendCluster(session, { ended, enrol: names });
  if (isFenced(ledger, requestedAt))
    throw aborted(`all work on cluster ${session.cluster.name} that began before its end`);
}

/** For the activity that claims a lock. If that fails for good, its workflow never gets the lease and cannot release it. */
export async function addToClusterOrUnlock(
  session: ClusterSession,
  name: string,
  lease: Lease,
  names: Enrolment,
): Promise<void> {
  try {
    await addToClusterRecord(session, names);
  } catch (error) {
    if (error instanceof RequestError || asFailure(error))
      await releaseLock(session.engine, { cluster: session.cluster, name }, lease);
    throw error;
  }
}

/** The deletes of the cluster whose workflows have closed. A fence ends with its workflow, so a crash cannot leave one up. */
async function reapEndedDeletes(engine: Engine, { deletes }: ClusterLedger): Promise<NonNullable<Amendment['ended']>> {
  const ended = deletes.map(async ({ workflowId, runId }) => {
    // A delete that has been moved to a newer release keeps its fence.
    const raiser = await describeOrTerminateOrphan(engine, { workflowId, runId });
    const description = await followingResets(engine.temporal, raiser);
    return description?.status.name === 'RUNNING' ? [] : [{ runId, at: description?.closeTime?.getTime() ?? 0 }];
  });
  return (await Promise.all(ended)).flat();
}

export async function isBeingDeleted(engine: Engine, ledger: ClusterLedger): Promise<boolean> {
  return (await reapEndedDeletes(engine, ledger)).length < ledger.deletes.length;
}

/** Like `amendCluster`, but first takes down the fences of deletes that have ended. */
export async function amendPastEndedDeletes(session: ClusterSession, amendment: Amendment): Promise<ClusterLedger> {
  return amendCluster(session, {
    ...amendment,
    ended: await reapEndedDeletes(session.engine, await readCluster(session)),
  });
}

/** Raises the fence and tells running batches to stop. It does not wait: each machine's delete waits for that machine's lock. */
export async function stopCreates(engine: Engine, ref: ClusterRef, { cleanupMs }: Abort): Promise<void> {
  const { operations } = await amendPastEndedDeletes(await openCluster(engine, ref), { fence: currentWorkflow() });
  await Promise.all(operations.map((operation) => signalAbort(engine, operation, { cleanupMs })));
}

export function isApply(workflowType: string | undefined): boolean {
  return workflowType === 'applyCluster' || workflowType === 'restoreCluster';
}

/** The IDs of the applies that are running on the cluster. */
export async function runningApplies({ temporal }: Engine, { operations }: ClusterLedger): Promise<string[]> {
  const running: string[] = [];
  for (const { workflowId, runId } of operations.filter((operation) => !endedRuns.has(operation.runId))) {
    const run = await describeWorkflow(temporal, workflowId, runId);
    if (isApply(run?.type) && run?.status.name === 'RUNNING') running.push(workflowId);
    else endedRuns.set(runId, true);
  }
  return running;
}

const endedRuns = new LRUCache<string, true>({ max: 10_000 });

/** Fails if a pause of the cluster stops this work. */
export async function refuseIfPaused(session: ClusterSession, heedsPauseFrom: number | undefined): Promise<void> {
  if (heedsPauseFrom === undefined) return;
  const message = pauseMessage(session.cluster.name, await readCluster(session), heedsPauseFrom);
  if (message) throw failure('Conflict', message);
}

/** Takes the lock of the cluster's record, which a master must hold to be replaced or pruned. */
export async function claimControlPlane(engine: Engine, ref: ClusterRef): Promise<Lease> {
  const session = await unlessCancelled(openCluster(engine, ref));
  return (await acquire(engine, clusterRecordOf(session), { intent: 'create' })).lease;
}

/** Notes that a master left by a prune and not on purpose, so files that name it again may have it back. */
export async function notePruned(engine: Engine, ref: ClusterRef, name: string): Promise<void> {
  await amendCluster(await openCluster(engine, ref), { pruned: name });
}
