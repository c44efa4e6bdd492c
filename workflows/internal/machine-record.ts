import { escapeMarkdown } from '../../contract/workflows.js';
import { phaseOf } from '../../model/display.js';
import { hasNothingLeft, incarnationsIn, type Ledger } from '../../model/ledger.js';
import { RELEASE } from '../../model/messages.js';
import type { RecordInput, RecordState } from '../../model/record.js';
import { DATA_KINDS, ofKind, type Resource, resourceIds } from '../../model/resources.js';
import { attributesFor, childId, startOwnChild } from '../support/children.js';
import { keepRecord } from '../support/record.js';
import type { expireBootstrapData } from './expire-bootstrap-data.js';

/** One machine's lock and memory. */
export function machineRecord(input: RecordInput<'machine'>): Promise<void> {
  const { name, searchable, state } = input;

  async function startExpiry(): Promise<void> {
    const cluster = state.ledger.machine?.cluster;
    if (!cluster) return;
    await startOwnChild<typeof expireBootstrapData>(
      'expireBootstrapData',
      { cluster, name, searchable, release: RELEASE },
      {
        workflowId: childId('expiry'),
        words: `Remove the expired bootstrap data of ${name}`,
        attributes: attributesFor({ cluster, searchable }, name),
        outlivesParent: true,
      },
    );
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
  const held = [
    ...lines('', machine?.resources),
    ...lines('successor: ', successor?.resources),
    ...lines(
      'left behind: ',
      leftovers.map(({ resource }) => resource),
    ),
  ];
  return [`**${escapeMarkdown(name)}**: ${phaseOf(state)}`, held.join('\n')];
}
