import { sleep } from '@temporalio/workflow';
import { formatDuration } from '../../contract/duration.js';
import { escapeMarkdown } from '../../contract/workflows.js';
import { RELEASE } from '../../model/messages.js';
import { halfRolledMessage, isEmptyPool, type PoolLedger } from '../../model/pool.js';
import type { RecordInput } from '../../model/record.js';
import { type About, attributesFor, childId, startOwnChild } from '../support/children.js';
import { lossTable, table } from '../support/details.js';
import { keepRecord } from '../support/record.js';
import type { expirePoolData } from './expire-pool-data.js';
import type { healPool } from './heal-pool.js';

/** One pool's lock and memory. A new request begins a new run, and with it a new `healPool`. */
export function poolRecord(input: RecordInput<'pool'>): Promise<void> {
  const { name, searchable, state, request } = input;
  const pool = request && {
    cluster: state.ledger.settings?.cluster ?? request.cluster,
    name,
    searchable,
    release: RELEASE,
  };
  const about = (path: string, words: string): About => ({
    workflowId: childId(path),
    words,
    attributes: pool && attributesFor(pool, name),
  });

  /** The child opens this record again if an operator terminates it, and this does the same for the child. */
  async function keepHealing(): Promise<void> {
    while (pool && state.ledger.settings?.heal) {
      const { everyMs } = state.ledger.settings.heal;
      const child = await startOwnChild<typeof healPool>(
        'healPool',
        { ...pool, everyMs },
        about('heal', `Heal pool ${name}`),
      );
      await child.result().catch(() => undefined);
      await sleep(everyMs);
    }
  }

  async function startExpiry(): Promise<void> {
    const cluster = state.ledger.settings?.cluster ?? request?.cluster;
    if (!cluster) return;
    await startOwnChild<typeof expirePoolData>(
      'expirePoolData',
      { cluster, name, searchable, release: RELEASE },
      { ...about('expiry', `Remove the expired bootstrap data of pool ${name}`), outlivesParent: true },
    );
  }

  keepHealing().catch(() => undefined);
  return keepRecord('pool', input, {
    hasNothingLeft: isEmptyPool,
    details: ({ ledger }) => detailsOf(name, ledger),
    expiry: { dueAt: ({ copies }) => Math.min(...copies.map(({ expiresAt }) => expiresAt)), start: startExpiry },
  });
}

function detailsOf(name: string, { settings, members, successors, setback, losses, outdated }: PoolLedger): string[] {
  const heals = settings?.heal ? `every ${formatDuration(settings.heal.everyMs)}` : 'no';
  const isShort = members.length < (settings?.replicas ?? 0);
  return [
    table(
      ['Pool', 'Members', 'Replicas', 'Successors', 'Heals'],
      [[name, members.length, settings?.replicas, successors.length, heals]],
    ),
    escapeMarkdown((isShort && setback?.failure.message) || ''),
    outdated ? escapeMarkdown(halfRolledMessage(name, outdated, members.length)) : '',
    lossTable(losses),
  ];
}
