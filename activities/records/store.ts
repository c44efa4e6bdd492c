import { setTimeout as sleep } from 'node:timers/promises';
import { Context } from '@temporalio/activity';
import { WorkflowExecutionAlreadyStartedError } from '@temporalio/client';
import { inTodaysShapes } from '../../compat/0.3.0/records.js';
import { displayOf, summary } from '../../model/display.js';
import type { MachineRef } from '../../model/ledger.js';
import type { Execution } from '../../model/messages.js';
import { REVISION, revisionIn, STAMP } from '../../model/migration.js';
import {
  applyChange,
  emptyRecord,
  keepsRequest,
  type Lease,
  type Opening,
  type Receipt,
  RECORD_MEMO,
  RECORD_UPDATE,
  type RecordChange,
  type RecordInput,
  type RecordKind,
  type RecordState,
  recordWorkflow,
  type StateElsewhere,
} from '../../model/record.js';
import { sha256 } from '../../planning/digest.js';
import { firstArgument } from '../../sealing/first-argument.js';
import type { Aws } from '../aws/sessions.js';
import type { Engine } from '../engine.js';
import { describeWorkflow, isOnOtherQueue, terminateWorkflow, unlessMissing } from '../runtime/executions.js';
import { moveIfOld } from '../runtime/old-runs.js';
import { recordedInput } from '../runtime/recorded-input.js';

export interface RecordAddress<Kind extends RecordKind = RecordKind> {
  kind: Kind;
  id: string;
  cluster: string;
  name: string;
}

export interface StoredRecord<Kind extends RecordKind> extends RecordState<Kind> {
  isOpen: boolean;
  /** The latest run. Absent if there has never been one, or it is past Temporal's retention. */
  run?: Execution;
}

/** Temporal's SQL stores hold no longer id. */
const MAX_ID_LENGTH = 255;

/** A record gets this long to answer, before it is moved if it is on another task queue or of an earlier release. */
const MOVE_AFTER_MS = 3000;

/** About how long another worker takes to open a record. */
const OPENING_MS = 30;

export function recordOf<Kind extends 'machine' | 'pool'>(
  kind: Kind,
  aws: Aws,
  cluster: string,
  name: string,
): RecordAddress<Kind> {
  const id = `millwright/${kind}/${aws.account}/${aws.region}/${cluster}/${name}`;
  const shortened = `${id.slice(0, MAX_ID_LENGTH - 33)}~${sha256(name).slice(0, 32)}`;
  return { kind, id: id.length <= MAX_ID_LENGTH ? id : shortened, cluster, name };
}

export function leasedRecord<Kind extends RecordKind>(
  { cluster, name }: MachineRef,
  { kind, recordId }: Lease,
): RecordAddress<Kind> {
  return { kind: kind as Kind, id: recordId, cluster: cluster.name, name };
}

/** A strongly consistent read, of an open record or of the last that closed. */
export async function readRecord<Kind extends RecordKind>(
  engine: Engine,
  { kind, id }: Pick<RecordAddress<Kind>, 'kind' | 'id'>,
): Promise<StoredRecord<Kind>> {
  const description = await describeWorkflow(engine.temporal, id);
  const run = description && { workflowId: id, runId: description.runId };
  const empty = emptyRecord(kind);
  const memo = (description?.memo?.[RECORD_MEMO] as RecordState<Kind> | StateElsewhere | undefined) ?? empty;
  const stored = 'elsewhere' in memo ? await largeState<Kind>(engine, id, run?.runId ?? '', memo) : memo;
  const state = inTodaysShapes(kind, stored);
  return {
    ...state,
    // A ledger that an earlier release wrote lacks the lists that have been added since.
    ledger: { ...empty.ledger, ...state.ledger },
    isOpen: description?.status.name === 'RUNNING',
    run,
  };
}

async function largeState<Kind extends RecordKind>(
  engine: Engine,
  workflowId: string,
  runId: string,
  { elsewhere: { updateId } }: StateElsewhere,
): Promise<RecordState<Kind>> {
  if (!updateId) return ((await firstArgument(engine.temporal, { workflowId, runId })) as RecordInput<Kind>).state;
  return engine.temporal.workflow.getHandle(workflowId, runId).getUpdateHandle<RecordState<Kind>>(updateId).result();
}

/**
 * Applies a change, opening the record if need be. A new run inherits its state from the last one, however that ended.
 * `isNew` says that the caller has just found no run, which saves two calls.
 */
export async function changeRecord<Kind extends RecordKind>(
  engine: Engine,
  address: RecordAddress<Kind>,
  change: RecordChange<Kind>,
  { isNew = false } = {},
): Promise<RecordState<Kind>> {
  let state = isNew ? await open(engine, address, change, { ...emptyRecord(address.kind), isOpen: false }) : undefined;
  while (!state) {
    state =
      (await update(engine, address, change)) ??
      (await open(engine, address, change, await readRecord(engine, address)));
  }
  return state;
}

/** Stores a ledger, unless someone else holds the lock or the record has a later revision. */
export function writeRecord<Kind extends RecordKind>(
  engine: Engine,
  address: RecordAddress<Kind>,
  change: RecordChange<Kind> & Required<Pick<RecordChange<Kind>, 'write'>>,
): Promise<Receipt> {
  return changeRecord(engine, address, change);
}

async function update<Kind extends RecordKind>(
  engine: Engine,
  { id }: RecordAddress,
  change: RecordChange<Kind>,
): Promise<RecordState<Kind> | undefined> {
  const mover = setInterval(() => void closeIfStranded(engine, id).catch(() => undefined), MOVE_AFTER_MS);
  const args: [RecordChange<Kind>] = [change];
  const handle = engine.temporal.workflow.getHandle(id);
  return untilStopping(engine, () => handle.executeUpdate<RecordState<Kind>, typeof args>(RECORD_UPDATE, { args }))
    .catch(unlessMissing)
    .catch(async (error: unknown) => {
      // Temporal refuses an update at once if the workflow's tasks keep failing, as an earlier release's do.
      if (!(await closeIfStranded(engine, id).catch(() => false))) throw error;
      return undefined;
    })
    .finally(() => clearInterval(mover));
}

/** Aborts the call when this worker stops, since it may be the worker that would have to answer. */
async function untilStopping<T>({ temporal, stopping }: Engine, call: () => Promise<T>): Promise<T> {
  stopping?.throwIfAborted();
  const answered = new AbortController();
  stopping?.addEventListener('abort', () => answered.abort(), { signal: answered.signal });
  return temporal.withAbortSignal(answered.signal, call).finally(() => answered.abort());
}

/**
 * Terminates a record that is of an earlier release, or on another task queue as after a rename, and returns whether it was.
 * It then reopens here, with its state.
 */
async function closeIfStranded(engine: Engine, id: string): Promise<boolean> {
  const { taskQueue } = Context.current().info;
  const description = await describeWorkflow(engine.temporal, id);
  if (!isOnOtherQueue(description)) return moveIfOld(engine.temporal, description, taskQueue);
  if (revisionIn(description.memo) > REVISION) return false;
  await terminateWorkflow(engine, description, `Moved to task queue ${taskQueue}`);
  return true;
}

/** Opens a closed record again as it was. It is no activity. */
export async function reopenClosed(engine: Engine, kind: RecordKind, id: string, taskQueue: string): Promise<void> {
  const record = await readRecord(engine, { kind, id });
  if (!record.run) return;
  const { cluster, name } = (await firstArgument(engine.temporal, record.run)) as RecordInput;
  await open(engine, { kind, id, cluster, name }, {}, record, taskQueue);
}

/** Starts the record with the change applied. Returns `undefined` if someone else has opened it meanwhile. */
async function open<Kind extends RecordKind>(
  engine: Engine,
  address: RecordAddress<Kind>,
  change: RecordChange<Kind>,
  { isOpen, run, ...state }: StoredRecord<Kind>,
  taskQueue = Context.current().info.taskQueue,
): Promise<RecordState<Kind> | undefined> {
  const { kind, id, cluster, name } = address;
  if (isOpen) return undefined;
  applyChange(state, change);
  const hasRequest = run && keepsRequest(state.ledger);
  const request =
    change.request ?? (hasRequest ? ((await recordedInput(engine, run)) as RecordInput).request : undefined);
  const input: RecordInput<Kind> = { cluster, name, searchable: engine.searchable, state, request };
  const opening = { kind, id, input, title: TITLES[kind](address) };
  try {
    await (run ? startAfter(engine, run, opening, taskQueue) : startFirst(engine, opening, taskQueue));
    return state;
  } catch (error) {
    if (!(error instanceof WorkflowExecutionAlreadyStartedError)) throw error;
    await sleep(OPENING_MS);
    return undefined;
  }
}

function startFirst({ temporal }: Engine, { kind, id, input, title }: Opening, taskQueue: string): Promise<unknown> {
  return temporal.workflow.start(recordWorkflow(kind), {
    workflowId: id,
    workflowIdReusePolicy: 'REJECT_DUPLICATE',
    taskQueue,
    args: [input],
    ...displayOf(kind, input, title),
  });
}

function startAfter(engine: Engine, { runId }: Execution, opening: Opening, taskQueue: string): Promise<unknown> {
  return untilStopping(engine, () =>
    engine.temporal.workflow.execute('reopenRecord', {
      workflowId: `millwright/reopen/${runId}`,
      // A `reopenRecord` that timed out or was terminated must not keep the record closed for ever.
      workflowIdReusePolicy: 'ALLOW_DUPLICATE_FAILED_ONLY',
      workflowExecutionTimeout: '1 minute',
      taskQueue,
      args: [opening],
      memo: STAMP,
      staticSummary: summary(`Open again: ${opening.title}`),
    }),
  );
}

const TITLES: Record<RecordKind, (address: RecordAddress) => string> = {
  machine: ({ name, cluster }) => `Machine ${name} of cluster ${cluster}`,
  pool: ({ name, cluster }) => `Pool ${name} of cluster ${cluster}`,
  cluster: ({ cluster }) => `Cluster ${cluster}`,
  lock: ({ name, cluster }) => `Lock on ${name}, for cluster ${cluster}`,
};
