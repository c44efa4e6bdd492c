import { startChild } from '@temporalio/workflow';
import { escapeMarkdown } from '../../contract/core/workflows.js';
import { timeOf } from '../../model/attention.js';
import { displayOf, shownPhaseOf } from '../../model/display.js';
import { hasNothingLeft, incarnationsIn, type Ledger } from '../../model/ledger.js';
import { type Opening, type RecordInput, type RecordState, recordWorkflow } from '../../model/record.js';
import { DATA_KINDS, ofKind, type Resource, resourceIds } from '../../model/resources.js';
import type { expireBootstrapData } from '../machine/data.js';
import { attributesFor, childId, startOwnChild } from '../support/children.js';
import { clusterDetails, expiryOfNotes } from './cluster-details.js';
import { keepWatching } from '../watch/watch.js';
import { keepRecord } from './loop.js';

/** One machine's lock and memory. */
export function machineRecord(input: RecordInput<'machine'>): Promise<void> {
  const { name, searchable, state } = input;

  async function startExpiry(): Promise<void> {
    const cluster = state.ledger.machine?.cluster;
    if (!cluster) return;
    const ref = { cluster, name, searchable };
    await startOwnChild<typeof expireBootstrapData>('expireBootstrapData', ref, {
      workflowId: childId('expiry'),
      words: `Remove the expired bootstrap data of machine ${name} of cluster ${cluster.name}`,
      attributes: attributesFor(ref, name),
      outlivesParent: true,
    });
  }

  return keepRecord('machine', input, {
    hasNothingLeft,
    details: () => detailsOf(name, state),
    expiry: { dueAt, start: startExpiry },
  });
}

function dueAt(ledger: Ledger): number {
  const withData = incarnationsIn(ledger).filter(({ resources }) => ofKind(resources, ...DATA_KINDS).length > 0);
  return Math.min(...withData.map(({ dataExpiresAt }) => dataExpiresAt || Infinity));
}

function detailsOf(name: string, state: RecordState<'machine'>): string[] {
  const { machine, successor, leftovers } = state.ledger;
  const lines = (prefix: string, resources: Resource[] = []): string[] =>
    resources.map((resource) => `- ${escapeMarkdown(`${prefix}${resource.kind} ${resourceIds(resource)[0] ?? ''}`)}`);
  const left = leftovers.map(({ resource }) => resource);
  const held = [
    ...lines('', machine?.resources),
    ...lines('successor: ', successor?.resources),
    ...lines('left behind: ', left),
  ];
  const seen = (state.disruptions ?? []).map(({ instanceId, reason, since, deadline }) =>
    escapeMarkdown(
      `Since ${timeOf(since)}, ${instanceId} is ${reason}.${deadline ? ` It ends at ${timeOf(deadline)}.` : ''}`,
    ),
  );
  return [`**${escapeMarkdown(name)}**: ${shownPhaseOf(state)}`, ...seen, held.join('\n')];
}

/** Lists a cluster's machines and pools, and holds the fence that its delete raises. Its lock is the control plane's. */
export function clusterRecord(input: RecordInput<'cluster'>): Promise<void> {
  keepWatching(input.name, input.searchable, () => input.state.ledger).catch(() => undefined);
  return keepRecord('cluster', input, {
    hasNothingLeft: ({ machines, pools, buckets, hooks, keys, failures = [] }) =>
      !hooks && !keys && Object.keys(machines).length + pools.length + buckets.length + failures.length === 0,
    details: ({ ledger }) => clusterDetails(input.name, ledger),
    expiry: expiryOfNotes(input.state),
  });
}

/** The lock on a bucket, or on an instance that is being adopted. Its note stays in the memo once it has closed. */
export function lockRecord(input: RecordInput<'lock'>): Promise<void> {
  return keepRecord('lock', input, { hasNothingLeft: () => true });
}

/**
 * Starts the run that follows a record's closed run. This workflow's id names the closed run and can be used only once,
 * so two callers that read the same state cannot both reopen the record from it.
 */
export async function reopenRecord({ kind, id, input, title }: Opening): Promise<void> {
  await startChild(recordWorkflow(kind), {
    workflowId: id,
    args: [input],
    ...displayOf(kind, input, title),
    parentClosePolicy: 'ABANDON',
  });
}
