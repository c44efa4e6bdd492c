import {
  condition,
  currentUpdateInfo,
  defineUpdate,
  makeContinueAsNewFunc,
  setCurrentDetails,
  setHandler,
  upsertMemo,
  workflowInfo,
} from '@temporalio/workflow';
import { escapeMarkdown } from '../../contract/core/workflows.js';
import { attributesOf } from '../../model/display.js';
import {
  applyChange,
  keepsRequest,
  type Ledgers,
  memoOf,
  type Receipt,
  receiptOf,
  RECORD_MEMO,
  RECORD_UPDATE,
  type RecordChange,
  type RecordInput,
  type RecordKind,
  type RecordState,
  stateForMemo,
  statusMemoOf,
} from '../../model/record.js';
import { SearchIndex } from '../support/display.js';

/** Well short of Temporal's limits on a run's events, bytes and updates. */
const LONGEST_HISTORY = 1000;

const FIRST_RETRY_MS = 10_000;

/** What one kind of record does besides being a lock and a memory. */
export interface RecordBehaviour<Kind extends RecordKind> {
  hasNothingLeft: (ledger: Ledgers[Kind]) => boolean;
  /** Markdown for the web UI. */
  details?: (state: RecordState<Kind>) => string[];
  expiry?: { dueAt: (ledger: Ledgers[Kind]) => number | undefined; start: () => Promise<unknown>; summary?: string };
}

/** Every record's loop. It never calls AWS, runs the ttl timer, and ends when there is nothing to remember. */
export async function keepRecord<Kind extends RecordKind>(
  kind: Kind,
  input: RecordInput<Kind>,
  { hasNothingLeft, details, expiry }: RecordBehaviour<Kind>,
): Promise<void> {
  const { state } = input;
  const index = new SearchIndex(input.searchable);
  let [expiredAt, hasNewRequest] = [0, false];
  let shownStatus = statusMemoOf(input.name, state);

  function show(): void {
    index.show(attributesOf(kind, input));
    const status = statusMemoOf(input.name, state);
    if (JSON.stringify(status) !== JSON.stringify(shownStatus)) upsertMemo((shownStatus = status));
    const lock = state.queue
      .slice(0, 1)
      .map(({ intent, workflowId }) => escapeMarkdown(`Locked for a ${intent} by ${workflowId}`));
    setCurrentDetails([...(details?.(state) ?? []), ...lock].filter(Boolean).join('\n\n'));
  }

  setHandler(defineUpdate<RecordState | Receipt, [RecordChange]>(RECORD_UPDATE), (change) => {
    applyChange(state, change);
    if (change.request && state.ledger === change.write?.ledger)
      [input.request, hasNewRequest] = [change.request, true];
    const memo = stateForMemo(state, currentUpdateInfo()?.id);
    upsertMemo({ [RECORD_MEMO]: memo });
    show();
    // A state that is too large for the memo is read from this reply.
    return change.write && memo === state ? receiptOf(state) : state;
  });

  const isOver = (): boolean => state.queue.length === 0 && hasNothingLeft(state.ledger);
  const needsNewRun = (): boolean =>
    hasNewRequest || workflowInfo().historyLength > LONGEST_HISTORY || workflowInfo().continueAsNewSuggested;
  const nextExpiry = (): number => withRetries(expiry?.dueAt(state.ledger) ?? Infinity, expiredAt);

  for (;;) {
    show();
    if (isOver()) return;
    if (!keepsRequest(state.ledger)) input.request = undefined;
    if (needsNewRun()) await makeContinueAsNewFunc({ memo: memoOf(input.name, state) })(input);

    const dueAt = nextExpiry();
    const mustWake = (): boolean => isOver() || needsNewRun() || nextExpiry() < dueAt;
    if (dueAt === Infinity) {
      await condition(mustWake);
      continue;
    }
    const summary = expiry?.summary ?? 'Bootstrap data ttl';
    const hasWoken = await condition(mustWake, Math.max(1, dueAt - Date.now()), { summary });
    // A ttl that has moved later does not reset the timer, so the data may not be due yet.
    if (hasWoken || nextExpiry() > dueAt) continue;
    expiredAt = Math.max(dueAt, Date.now());
    await expiry?.start();
  }
}

/** Data that an expiry could not remove is tried again, each time after twice as long. */
function withRetries(dueAt: number, lastTriedAt: number): number {
  return lastTriedAt < dueAt ? dueAt : lastTriedAt + Math.max(lastTriedAt - dueAt, FIRST_RETRY_MS);
}
