import {
  condition,
  defineUpdate,
  makeContinueAsNewFunc,
  setCurrentDetails,
  setHandler,
  startChild,
  upsertMemo,
  uuid4,
  workflowInfo,
} from '@temporalio/workflow';
import { escapeMarkdown, type Phase } from '../contract/workflows.js';
import {
  type Incarnation,
  RECORD_MEMO,
  RECORD_UPDATE,
  type RecordChange,
  type RecordInput,
  type RecordState,
} from '../model/ledger.js';
import { DATA_KINDS, ofKind, resourceIds } from '../model/resources.js';
import { expireBootstrapData } from './complete-bootstrap.js';
import { SearchIndex } from './support/search-attributes.js';
import { summary } from './support/summary.js';

const change = defineUpdate<RecordState, [RecordChange]>(RECORD_UPDATE);

/** Well short of Temporal's limits on a run's events, bytes and updates. */
const LONGEST_HISTORY = 1000;

const FIRST_RETRY_MS = 10_000;

/** One machine's lock and memory. It never calls AWS, runs the ttl timer, and closes when there is nothing to remember. */
export async function machineRecord(input: RecordInput): Promise<void> {
  const { state } = input;
  const index = new SearchIndex(input.searchable);
  let changes = 0;
  let expiredAt = 0;

  setHandler(change, (request) => {
    applyChange(state, request);
    upsertMemo({ [RECORD_MEMO]: state });
    changes++;
    return state;
  });

  // A new record is started together with its first change. One that continues an earlier run has had its own.
  await condition(() => changes > 0 || workflowInfo().continuedFromExecutionRunId !== undefined);
  for (;;) {
    const shown = changes;
    show(input, index);
    if (isEmpty(state)) return;
    if (workflowInfo().historyLength > LONGEST_HISTORY || workflowInfo().continueAsNewSuggested) {
      await makeContinueAsNewFunc<typeof machineRecord>({ memo: { [RECORD_MEMO]: state, machine: input.name } })(input);
    }

    const hasChanged = (): boolean => changes !== shown;
    const dueAt = nextExpiry(state.ledger.machine, expiredAt);
    if (dueAt === undefined) {
      await condition(hasChanged);
    } else if (!(await condition(hasChanged, Math.max(1, dueAt - Date.now()), { summary: 'Bootstrap data ttl' }))) {
      expiredAt = Math.max(dueAt, Date.now());
      await startExpiry(input);
    }
  }
}

/** Data that an expiry could not remove is tried again, each time after twice as long. */
function nextExpiry(machine: Incarnation | undefined, lastTriedAt: number): number | undefined {
  if (!machine?.dataExpiresAt || ofKind(machine.resources, ...DATA_KINDS).length === 0) return undefined;
  const overdueMs = lastTriedAt - machine.dataExpiresAt;
  if (overdueMs < 0) return machine.dataExpiresAt;
  return lastTriedAt + Math.max(overdueMs, FIRST_RETRY_MS);
}

function applyChange(state: RecordState, { join, leave, write }: RecordChange): void {
  // An empty queue means that the record was lost while its holder worked.
  const mayWrite = write && (state.queue[0] ?? write.by).runId === write.by.runId;
  if (mayWrite && write.ledger.revision > state.ledger.revision) {
    state.ledger = write.ledger;
    if (state.queue.length === 0) state.queue.push(write.by);
  }
  state.queue = state.queue.filter(({ runId }) => runId !== leave);
  if (join && !state.queue.some(({ runId }) => runId === join.runId)) state.queue.push(join);
}

function isEmpty({ queue, ledger }: RecordState): boolean {
  return queue.length === 0 && !ledger.machine && ledger.leftovers.every(({ forgiven }) => forgiven);
}

async function startExpiry({ name, searchable, state }: RecordInput): Promise<void> {
  const cluster = state.ledger.machine?.cluster;
  if (!cluster) return;
  await startChild(expireBootstrapData, {
    workflowId: `millwright/expiry/${uuid4()}`,
    args: [{ cluster, name, searchable }],
    parentClosePolicy: 'ABANDON',
    staticSummary: summary(`Remove the expired bootstrap data of ${name}`),
  });
}

function phaseOf({ queue, ledger: { machine, leftovers } }: RecordState): Phase {
  if (!machine) return queue[0]?.intent === 'create' ? 'preparing' : leftovers.length > 0 ? 'left-behind' : 'deleted';
  if (machine.stage !== 'making') return machine.stage === 'removing' ? 'deleting' : 'ready';
  return ofKind(machine.resources, 'instance').length > 0 ? 'starting' : 'launching';
}

function show({ cluster, name, state }: RecordInput, index: SearchIndex): void {
  const { machine, leftovers } = state.ledger;
  const [instance] = ofKind(machine?.resources ?? [], 'instance');
  const phase = phaseOf(state);
  index.show({ cluster, machine: name, phase, ...(instance && { instanceId: instance.id }) });

  const lines = [
    ...state.queue.slice(0, 1).map(({ intent, workflowId }) => `locked for a ${intent} by ${workflowId}`),
    ...(machine?.resources ?? []).map((resource) => `${resource.kind} ${resourceIds(resource)[0] ?? ''}`),
    ...leftovers.map(({ resource }) => `left behind: ${resource.kind} ${resourceIds(resource)[0] ?? ''}`),
  ];
  setCurrentDetails(
    [`**${escapeMarkdown(name)}**: ${phase}\n`, ...lines.map((line) => `- ${escapeMarkdown(line)}`)].join('\n'),
  );
}
