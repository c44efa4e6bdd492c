import { defineSearchAttributeKey, type SearchAttributePair, type TypedSearchAttributes } from '@temporalio/common';
import { escapeMarkdown, type Phase, SEARCH_ATTRIBUTES } from '../contract/core/workflows.js';
import { statusOf } from './cluster-status.js';
import { instanceOf } from './ledger.js';
import { memberIds, membersAt } from './pool.js';
import { memoOf, type RecordInput, type RecordKind, type RecordState } from './record.js';

const MAX_SUMMARY_LENGTH = 160;

/** One line for the web UI. Temporal refuses a summary of more than 400 bytes. */
export function summary(text: string): string {
  return escapeMarkdown(text.length > MAX_SUMMARY_LENGTH ? `${text.slice(0, MAX_SUMMARY_LENGTH)}…` : text);
}

export type Attributes = Partial<Record<keyof typeof SEARCH_ATTRIBUTES, string>>;

export function attributeKey(name: keyof Attributes): ReturnType<typeof defineSearchAttributeKey<'KEYWORD'>> {
  return defineSearchAttributeKey(SEARCH_ATTRIBUTES[name], 'KEYWORD');
}

/** Search attributes for a workflow's start, where they cost no billed action. */
export function searchAttributes(attributes: Attributes): SearchAttributePair[] {
  return (Object.entries(attributes) as [keyof Attributes, string | undefined][]).flatMap(([name, value]) =>
    value ? [{ key: attributeKey(name), value }] : [],
  );
}

/** The options with which a record's run starts. */
export function displayOf(
  kind: RecordKind,
  input: RecordInput,
  title: string,
): { memo: Record<string, unknown>; typedSearchAttributes: SearchAttributePair[]; staticSummary: string } {
  return {
    memo: memoOf(input.name, input.state),
    typedSearchAttributes: searchAttributes(input.searchable ? attributesOf(kind, input) : {}),
    staticSummary: summary(title),
  };
}

/** What a record shows of itself in the web UI's list. */
export function attributesOf(kind: RecordKind, { cluster, name, state }: RecordInput): Attributes {
  if (kind === 'pool') return { cluster, machine: name, phase: phaseOfPool(state as RecordState<'pool'>) };
  if (kind === 'cluster') return { cluster, phase: phaseOfCluster(cluster, state as RecordState<'cluster'>) };
  if (kind !== 'machine') return { cluster };
  const record = state as RecordState<'machine'>;
  const instanceId = instanceOf(record.ledger.machine)?.id;
  return { cluster, machine: name, phase: shownPhaseOf(record), ...(instanceId && { instanceId }) };
}

function phaseOfCluster(name: string, { ledger }: RecordState<'cluster'>): string | undefined {
  return statusOf(name, ledger).entries.length > 0 ? 'needs-attention' : undefined;
}

/** The web UI does not call a machine ready while the watch sees something wrong with it. */
export function shownPhaseOf(state: RecordState<'machine'>): Phase | 'unhealthy' {
  const phase = phaseOf(state);
  return phase === 'ready' && state.disruptions?.length ? 'unhealthy' : phase;
}

export function phaseOf({ queue, ledger: { machine, successor, leftovers } }: RecordState<'machine'>): Phase {
  if (!machine) return queue[0]?.intent === 'create' ? 'preparing' : leftovers.length > 0 ? 'left-behind' : 'deleted';
  if (successor) return 'replacing';
  if (machine.stage !== 'making') return machine.stage === 'removing' ? 'deleting' : 'ready';
  return instanceOf(machine) ? 'starting' : 'launching';
}

function phaseOfPool({ queue, ledger }: RecordState<'pool'>): string {
  const { settings, backoff, outdated } = ledger;
  const { length: size } = memberIds(ledger);
  if (!settings) return size > 0 ? 'preparing' : 'deleted';
  if (outdated && queue.length === 0) return 'waiting';
  if (size < settings.replicas) return backoff ? 'waiting' : 'launching';
  return membersAt(ledger, 'successor').length > 0 ? 'replacing' : 'ready';
}

/** The cluster of a listed workflow, from its search attribute, or else from an ID that the library made. */
export function clusterOf({ type, workflowId, typedSearchAttributes }: Listed): string | undefined {
  const [first, second] = workflowId.split('/');
  return typedSearchAttributes.get(attributeKey('cluster')) ?? (first === type ? second : undefined);
}

interface Listed {
  type: string;
  workflowId: string;
  typedSearchAttributes: TypedSearchAttributes;
}
