import { formatDuration } from '../../contract/core/duration.js';
import { escapeMarkdown } from '../../contract/core/workflows.js';
import type { Cluster } from '../../contract/schemas/cluster.js';
import type { CleanupReport } from '../../contract/schemas/results.js';
import { reportFor } from '../../model/failure.js';
import {
  halfRolledMessage,
  isEmptyPool,
  memberIds,
  membersAt,
  type PoolLedger,
  type PoolRef,
} from '../../model/pool.js';
import type { RecordInput } from '../../model/record.js';
import { removeExpiredCopies } from '../support/activities.js';
import { attributesFor, childId, startOwnChild } from '../support/children.js';
import { lossTable, table } from '../support/display.js';
import { ProgressTracker } from '../support/progress.js';
import { keepRecord } from './loop.js';

/** One pool's lock and memory. A new request begins a new run. */
export function poolRecord(input: RecordInput<'pool'>): Promise<void> {
  const { name, searchable, state, request } = input;
  const poolRef = (cluster: Cluster): PoolRef => ({ cluster, name, searchable });
  const pool = request && poolRef(state.ledger.settings?.cluster ?? request.cluster);
  const attributes = pool && attributesFor(pool, name);

  async function startExpiry(): Promise<void> {
    const cluster = state.ledger.settings?.cluster ?? request?.cluster;
    if (!cluster) return;
    const words = `Remove the expired bootstrap data of pool ${name} in cluster ${cluster.name}`;
    const options = { workflowId: childId('expiry'), words, attributes, outlivesParent: true };
    await startOwnChild<typeof expirePoolData>('expirePoolData', poolRef(cluster), options);
  }

  return keepRecord('pool', input, {
    hasNothingLeft: isEmptyPool,
    details: ({ ledger }) => detailsOf(name, ledger),
    expiry: { dueAt: ({ copies }) => Math.min(...copies.map(({ expiresAt }) => expiresAt)), start: startExpiry },
  });
}

function detailsOf(name: string, ledger: PoolLedger): string[] {
  const { settings, backoff, losses, outdated } = ledger;
  const [members, successors] = [memberIds(ledger), membersAt(ledger, 'successor')];
  const heals = settings?.heal ? `every ${formatDuration(settings.heal.everyMs)}` : 'no';
  const isShort = members.length < (settings?.replicas ?? 0);
  return [
    table(
      ['Pool', 'Members', 'Replicas', 'Successors', 'Heals'],
      [[name, members.length, settings?.replicas, successors.length, heals]],
    ),
    escapeMarkdown((isShort && backoff?.failure.message) || ''),
    outdated ? escapeMarkdown(halfRolledMessage(name, outdated, members.length)) : '',
    lossTable(losses),
  ];
}

/** Started by a pool's record when its data's ttl is over. The next launch stores the data again. */
export function expirePoolData(input: PoolRef): Promise<CleanupReport> {
  const { cluster, name } = input;
  const progress = new ProgressTracker();
  progress.identify(input);
  return progress.track(async () => reportFor(cluster, await removeExpiredCopies({ cluster, name })));
}
