import { Context } from '@temporalio/activity';
import type { WorkflowExecutionDescription } from '@temporalio/client';
import { failure } from '../../model/failure.js';
import type { MachineRef } from '../../model/ledger.js';
import type { Abort, Execution } from '../../model/messages.js';
import { REVISION, STAMP } from '../../model/migration.js';
import type { Claimant, Lease, Ledgers, Receipt, RecordChange, RecordKind } from '../../model/record.js';
import type { Engine } from '../engine.js';
import { type AnyRun, describeOrTerminateOrphan, describeWorkflow, signalAbort } from '../runtime/executions.js';
import { heirOf, moveWithRequest, requestOf } from '../runtime/old-runs.js';
import { backoffMs, currentWorkflow, explainWait, pause } from '../runtime/waiting.js';
import { changeRecord, leasedRecord, readRecord, type RecordAddress, writeRecord } from './store.js';

// The lock protocol of every record. A claimant joins the record's queue, and watches the claimant just ahead of it.

export interface Held<Kind extends RecordKind> {
  lease: Lease;
  ledger: Ledgers[Kind];
}

/** A terminated workflow's activity learns of that from its next heartbeat, and a last AWS call can take this much longer. */
const LAST_CALL_MS = 2000;

const LOCKED: Record<RecordKind, string> = {
  machine: 'this machine',
  pool: 'this pool',
  cluster: 'a control-plane machine',
  lock: 'what both use',
};

/** Returns once the lock is held. With `abort`, the claimants ahead that give way to a delete are told to stop. */
export async function acquire<Kind extends RecordKind>(
  engine: Engine,
  address: RecordAddress<Kind>,
  claim: Omit<Claimant, keyof Execution>,
  { abort, isNew }: { abort?: Abort; isNew?: boolean } = {},
): Promise<Held<Kind>> {
  const claimant = { ...currentWorkflow(), ...claim, ...STAMP };
  const lease = { recordId: address.id, claimant, kind: address.kind };
  const aborted = new Set<string>();
  try {
    let { queue, ledger } = await changeRecord(engine, address, { join: claimant }, { isNew });
    for (let looks = 0, lastPlace: number | undefined; ; looks++) {
      const place = queue.findIndex(({ runId }) => runId === claimant.runId);
      if (place === 0) return { lease, ledger };
      const ahead = queue.slice(0, Math.max(0, place));
      const inPlaceOf = await ownEarlierPlace(engine, ahead);
      if (inPlaceOf) {
        ({ queue, ledger } = await changeRecord(engine, address, { join: claimant, inPlaceOf }));
        continue;
      }
      const [holder, next] = [ahead[0], ahead.at(-1)];
      if (holder && lastPlace === undefined)
        await explainWait(
          engine,
          `waiting for another ${address.kind === 'cluster' ? 'change' : holder.intent} of ${LOCKED[address.kind]}: ${holder.workflowId}`,
        );
      if (place !== lastPlace) [looks, lastPlace] = [0, place];

      const yielding = givingWay(ahead, claimant).filter(({ runId }) => !aborted.has(runId));
      for (const { runId } of yielding) aborted.add(runId);
      if (abort) await Promise.all(yielding.map((other) => signalAbort(engine, runOf(other), abort)));
      const isWaiting = next && !(await reapIfAbandoned(engine, next));
      if (isWaiting) await pause(backoffMs(looks / 4, 2000));
      ({ queue, ledger } = await (isWaiting
        ? readRecord(engine, address)
        : changeRecord(engine, address, { join: claimant, leave: next?.runId })));
    }
  } catch (error) {
    if (Context.current().cancellationDetails?.cancelRequested)
      await changeRecord(engine, address, { leave: claimant.runId });
    throw error;
  }
}

/** How long a moved request has to come back for its place in a queue. */
const PLACE_KEPT_MS = 60_000;

function isOld({ workflowRevision = 0 }: Claimant): boolean {
  return workflowRevision < REVISION;
}

/** The run id of the claimant that stood in the queue for this request before it was moved, so that none overtakes it. */
async function ownEarlierPlace(engine: Engine, ahead: Claimant[]): Promise<string | undefined> {
  const { temporal } = engine;
  for (const claimant of ahead.filter(isOld)) {
    const heir = await heirOf(temporal, runOf(claimant));
    if (!heir || heir.runId !== (await requestOf(temporal, currentWorkflow()))?.runId) continue;
    await awaitSilence(engine, await describeClaimant(engine, claimant));
    return claimant.runId;
  }
  return undefined;
}

/** The claimants that a delete tells to stop. Claimants in front of an earlier delete are left for that delete to stop. */
function givingWay(ahead: Claimant[], { runsHooks }: Claimant): Claimant[] {
  const givesWay = (other: Claimant): boolean => other.intent === 'create' || (other.runsHooks === true && !runsHooks);
  return ahead
    .slice(ahead.findLastIndex((other) => other.intent === 'delete' && !givesWay(other)) + 1)
    .filter(givesWay);
}

function runOf({ workflowId, runId, spansRuns }: Claimant): AnyRun {
  return spansRuns ? { workflowId } : { workflowId, runId };
}

/** Holds a lock for part of one activity. */
export async function withLock<Kind extends RecordKind, T>(
  engine: Engine,
  address: RecordAddress<Kind>,
  intent: Claimant['intent'],
  work: (held: Held<Kind>) => Promise<T>,
): Promise<T> {
  const held = await acquire(engine, address, { intent, activityId: Context.current().info.activityId });
  try {
    return await work(held);
  } finally {
    await changeRecord(engine, address, { leave: held.lease.claimant.runId });
  }
}

/** Saves a ledger, and fails unless the lock is still held. */
export async function write<Kind extends RecordKind>(
  engine: Engine,
  address: RecordAddress<Kind>,
  { lease, ledger }: Held<Kind>,
  also: RecordChange<Kind> = {},
): Promise<Receipt['ledger']> {
  const state = await writeRecord(engine, address, { ...also, write: { by: lease.claimant, ledger } });
  if (state.queue[0]?.runId === lease.claimant.runId) return state.ledger;
  throw failure('Conflict', `Another workflow has taken over ${address.kind} ${address.name}. Send the request again.`);
}

export async function releaseLock(engine: Engine, ref: MachineRef, lease: Lease): Promise<void> {
  await changeRecord(engine, leasedRecord(ref, lease), { leave: lease.claimant.runId });
}

/**
 * Returns whether a claimant has ended without leaving the queue, once it can no longer be calling AWS.
 * A claimant on a task queue that nobody serves would never end, so this terminates it.
 */
export async function reapIfAbandoned(engine: Engine, claimant: Claimant): Promise<boolean> {
  const { activityId } = claimant;
  const description = await describeClaimant(engine, claimant);
  const status = description?.status.name;
  const mayComeBack =
    isOld(claimant) && !activityId && status === 'TERMINATED' && closedMsAgo(description) < PLACE_KEPT_MS;
  if (mayComeBack && (await heirOf(engine.temporal, runOf(claimant)))) return false;
  await awaitSilence(engine, description);
  const isActive =
    !activityId || description?.raw.pendingActivities?.some((activity) => activity.activityId === activityId);
  return status !== 'RUNNING' || !isActive;
}

/** Whether a lock that a read has shown held still is, or was until a moment ago, so that the read is out of date. */
export async function isHeld(engine: Engine, address: RecordAddress, queue: Claimant[]): Promise<boolean> {
  for (const claimant of queue) if (!(await reapIfAbandoned(engine, claimant))) return true;
  return JSON.stringify((await readRecord(engine, address)).queue) !== JSON.stringify(queue);
}

/** A claimant of an earlier release would never end either, so this moves it. */
async function describeClaimant(engine: Engine, claimant: Claimant): Promise<WorkflowExecutionDescription | undefined> {
  if (isOld(claimant)) await moveWithRequest(engine.temporal, runOf(claimant), Context.current().info.taskQueue);
  const latest = await describeOrTerminateOrphan(engine, runOf(claimant));
  // A pool's healing passes share an ID, so the latest run may be another pass's, which waits for this claimant.
  const { firstRunId } = latest?.raw.workflowExecutionInfo ?? {};
  const isAnothers = claimant.spansRuns && firstRunId && firstRunId !== claimant.runId;
  return isAnothers ? describeWorkflow(engine.temporal, claimant.workflowId, claimant.runId) : latest;
}

async function awaitSilence({ settings }: Engine, run: WorkflowExecutionDescription | undefined): Promise<void> {
  if (run?.status.name !== 'TERMINATED' && run?.status.name !== 'TIMED_OUT') return;
  const silentAfterMs = settings.heartbeatMs + LAST_CALL_MS;
  await pause(Math.min(silentAfterMs, Math.max(0, silentAfterMs - closedMsAgo(run))));
}

function closedMsAgo(run: WorkflowExecutionDescription | undefined): number {
  return Date.now() - (run?.closeTime?.getTime() ?? 0);
}
