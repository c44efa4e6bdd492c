import { escapeMarkdown } from '../../contract/core/workflows.js';
import { statusOf } from '../../model/cluster-status.js';
import type { ClusterLedger } from '../../model/cluster.js';
import { expiryOf } from '../../model/failure-notes.js';
import type { RecordState } from '../../model/record.js';
import { table } from '../support/display.js';
import type { RecordBehaviour } from './loop.js';

/** What a cluster's record shows in the web UI: first what needs attention, and then what it holds. */
export function clusterDetails(name: string, ledger: ClusterLedger): string[] {
  const { machines, pools, buckets, hooks } = ledger;
  const { entries, versions, isWatched } = statusOf(name, ledger);
  const lines = entries.map(
    ({ kind, name, cause, nextStep }) =>
      `- **${kind} ${escapeMarkdown(name)}**: ${escapeMarkdown(`${cause} ${nextStep}`)}`,
  );
  const watched = isWatched ? 'yes' : 'no';
  return [
    entries.length > 0 ? `**Needs attention**\n\n${lines.join('\n')}` : 'Nothing needs attention.',
    table(
      ['Version', 'Watched', 'Machines', 'Pools', 'Buckets', 'Hooks'],
      [
        [
          versions.join(', '),
          watched,
          Object.keys(machines).length,
          pools.join(', '),
          buckets.join(', '),
          hooks?.taskQueue,
        ],
      ],
    ),
  ];
}

/** A note that nothing mends must not keep its cluster on the list, or its record open, for ever. */
export function expiryOfNotes({ ledger }: RecordState<'cluster'>): RecordBehaviour<'cluster'>['expiry'] {
  return {
    summary: "Until a failure's note lapses",
    dueAt: () => Math.min(...(ledger.failures ?? []).map(expiryOf)),
    start: () => Promise.resolve((ledger.failures &&= ledger.failures.filter((note) => expiryOf(note) > Date.now()))),
  };
}
