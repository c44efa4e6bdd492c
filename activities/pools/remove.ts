import { groupBy } from '../../contract/core/lists.js';
import { memberName, parseMemberName } from '../../contract/core/pools.js';
import type { Cluster } from '../../contract/schemas/cluster.js';
import type { CleanupEntry, Machine, PoolSummary } from '../../contract/schemas/results.js';
import { failure } from '../../model/failure.js';
import type { ClusterRef, MachineRef } from '../../model/ledger.js';
import { isEmptyPool, markMembers, memberIds } from '../../model/pool.js';
import type { CleanupTerms } from '../../model/removal.js';
import { abridge } from '../../model/reports.js';
import { entriesFor, type InstanceResource, isBestEffort, keptVolumeEntries } from '../../model/resources.js';
import { copyWarnings } from '../../planning/ownership.js';
import { dropMembers } from '../../planning/pool-state.js';
import { summaryOf } from '../../planning/pool-summary.js';
import { resized } from '../../planning/revisions.js';
import { AwsError } from '../aws/errors.js';
import { tryToRemove } from '../cleanup/remove.js';
import { describeInstance } from '../ec2/instances.js';
import type { Engine } from '../engine.js';
import { Unsettled } from '../runtime/send-once.js';
import { keepTrying } from '../runtime/waiting.js';
import { asMachine } from '../surveys/listing.js';
import { removeCopies } from './copies.js';
import { HeldPool } from './held-pool.js';
import { settleLaunches } from './launch.js';

/**
 * Terminates members, and returns once each has ended or the terms have run out.
 * With `owesAfterDelete` they are noted as lost, so that the hook hears of them once it is served again.
 */
export async function removeMembers(
  pool: HeldPool,
  ids: string[],
  terms: CleanupTerms,
  owesAfterDelete = false,
): Promise<CleanupEntry[]> {
  const { ledger } = pool;
  const owed = ids
    .filter((id) => owesAfterDelete && id in ledger.members)
    .map((id) => ({ id, address: ledger.members[id]?.address }));
  const entries = await terminateMembers(pool, ids, terms);
  ledger.lost.push(...owed.filter(({ id }) => id in ledger.gone));
  await pool.save();
  return abridge(entries);
}

async function terminateMembers(pool: HeldPool, ids: string[], terms: CleanupTerms): Promise<CleanupEntry[]> {
  if (ids.length === 0) return [];
  const { engine, ref, ledger } = pool;
  // Written ahead. Otherwise, after a crash, a lagging read would make the planner pick more members to remove.
  markMembers(ledger, ids, { isLeaving: true });
  await pool.save();

  const launchedAt = new Map(ledger.launches.flatMap(({ ids: launched, at }) => launched.map((id) => [id, at])));
  const asResource = (id: string): InstanceResource => ({
    kind: 'instance',
    id,
    incarnation: id,
    launchedAt: launchedAt.get(id) ?? 0,
  });
  const outcomes = await Promise.all(ids.map((id) => tryToRemove(engine, ref.cluster, asResource(id), terms)));
  const entries = outcomes
    .flatMap((outcome) => outcome.entries)
    .map((entry) => ({ ...entry, machine: memberName(ref.name, entry.id) }));
  const ended = entries.filter(({ outcome }) => outcome !== 'left-behind');
  const seenKept = new Map(ids.map((id, index) => [id, outcomes[index]?.keptVolumeIds]));
  const volumes = ended.flatMap(({ id, machine }) =>
    keptVolumeEntries(seenKept.get(id) ?? ledger.members[id]?.keptVolumeIds).map((entry) => ({ ...entry, machine })),
  );
  const endedIds = ended.map(({ id }) => id);
  dropMembers(ledger, endedIds, Date.now());
  const untouched = ids.filter((_, index) => outcomes[index]?.isUntouched);
  markMembers(ledger, untouched, { isLeaving: undefined });
  await pool.save();
  return [...entries, ...volumes];
}

/** Describes members for a hook's argument. */
export async function describeMembers(engine: Engine, ref: MachineRef, ids: string[]): Promise<Machine[]> {
  const aws = await engine.aws.open(ref.cluster);
  return Promise.all(
    ids.map(async (id) =>
      asMachine(ref.name, { id, instance: await describeInstance(aws, id), zone: '', subnetId: '' }),
    ),
  );
}

/** A search that fails must not hold up the termination of the members on record. */
const SEARCH_TIMEOUT_WITH_A_RECORD_MS = 3000;

/** Adds the members that only tags show to the ledger, and returns the instances that the pool's delete has to terminate. */
export async function syncMembers(
  pool: HeldPool,
  cleanupMs: number,
): Promise<{ ids: string[]; warnings: string[]; summary?: PoolSummary }> {
  const { engine, ref } = pool;
  const warnings: string[] = [];
  const isRecorded = !isEmptyPool(pool.ledger);
  const deadline = Date.now() + (isRecorded ? Math.min(cleanupMs, SEARCH_TIMEOUT_WITH_A_RECORD_MS) : cleanupMs);
  const recorded = memberIds(pool.ledger);
  const state = await keepTrying(engine, { deadline, outlastThrottling: true }, () => pool.syncWithEc2()).catch(
    (error: unknown) => {
      if (!(error instanceof AwsError)) throw error;
      if (!isRecorded)
        throw failure('CleanupIncomplete', `Could not search EC2 for pool ${ref.name}: ${error.message}. Try again.`, {
          awsCode: error.code,
        });
      warnings.push(`only what is on record was removed: ${error.message}`);
    },
  );
  const copied = state?.copiedInstances ?? [];
  return {
    ids: [...new Set([...recorded, ...memberIds(pool.ledger)])].filter((id) => !copied.some((copy) => copy.id === id)),
    warnings: [...warnings, ...copyWarnings(copied)],
    summary: state ? summaryOf(ref.name, state, Date.now()) : undefined,
  };
}

/** Ends the pool, so that it heals no more whatever becomes of its members. Returns the cluster as it was remembered. */
export async function endPool(pool: HeldPool, requestedAt: number): Promise<Cluster> {
  const { ledger } = pool;
  ledger.rollbackTo = undefined;
  ledger.deletedAt = Math.max(ledger.deletedAt ?? 0, requestedAt);
  if (ledger.settings) Object.assign(ledger.settings, { replicas: 0, heal: undefined });
  await pool.save();
  return pool.ref.cluster;
}

/** Removes the pool's stored data, and forgets the pool unless something of it may still be running. */
export async function closePool(pool: HeldPool, terms: CleanupTerms): Promise<CleanupEntry[]> {
  const stragglers = await removeStragglers(pool, terms);
  const { ledger } = pool;
  const entries = await removeCopies(pool, ledger.copies, terms);
  ledger.copies = ledger.copies.filter(({ resource }) => !isBestEffort(pool.ref.cluster, resource.kind));
  const doubts = ledger.launches.flatMap(({ unsettled }) =>
    unsettled ? entriesFor(unsettled, 'left-behind', 'its reply was lost, so instances may yet appear') : [],
  );
  const volumes = ledger.losses.flatMap(({ name, keptVolumeIds }) =>
    keptVolumeEntries(keptVolumeIds).map((entry) => ({ ...entry, machine: name })),
  );
  if (memberIds(ledger).length + doubts.length === 0)
    Object.assign(ledger, { settings: undefined, backoff: undefined, losses: [], lost: [] });
  await pool.save();
  return [...stragglers, ...volumes, ...[...entries, ...doubts].map((entry) => ({ ...entry, machine: pool.ref.name }))];
}

/** Terminates what launches with lost replies have made. That can take the whole lag window, so it comes after the members. */
async function removeStragglers(pool: HeldPool, terms: CleanupTerms): Promise<CleanupEntry[]> {
  const unsettled = pool.ledger.launches.flatMap((launch) => launch.unsettled ?? []);
  if (unsettled.length === 0) return [];
  const tried = new Set(memberIds(pool.ledger));
  // An instance that a replay makes is terminated at once, so its user data need not work.
  for (const launch of unsettled) launch.usableUntil = undefined;
  try {
    await settleLaunches(pool, { deadline: Date.now() + terms.cleanupMs });
    await pool.syncWithEc2();
  } catch (error) {
    if (!(error instanceof AwsError || error instanceof Unsettled)) throw error;
  }
  const stragglers = memberIds(pool.ledger).filter((id) => !tried.has(id));
  return terminateMembers(pool, stragglers, terms);
}

/** Terminates those of the names that are members of a pool, and makes each pool smaller by as many, down to its `min`. */
export async function shrinkPools(
  engine: Engine,
  { cluster }: ClusterRef,
  names: string[],
  terms: CleanupTerms,
  requestedAt: number,
): Promise<CleanupEntry[]> {
  const members = names.flatMap((name) => parseMemberName(name) ?? []);
  const entries: CleanupEntry[] = [];
  for (const [name, ofPool] of groupBy(members, ({ pool }) => pool)) {
    const ids = ofPool.map(({ instanceId }) => instanceId);
    entries.push(
      ...(await HeldPool.hold(engine, { cluster, name }, 'clean', (pool) => shrink(pool, ids, terms, requestedAt))),
    );
  }
  return abridge(entries);
}

async function shrink(
  pool: HeldPool,
  named: string[],
  terms: CleanupTerms,
  requestedAt: number,
): Promise<CleanupEntry[]> {
  const { ledger } = pool;
  const { settings, members } = ledger;
  const ids = named.filter((id) => id in members);
  const uncounted = ids.filter((id) => !members[id]?.isCountedOut);
  if (settings && uncounted.length > 0) {
    const { replicas: bounds } = await pool.request();
    const replicas = Math.max(typeof bounds === 'number' ? 0 : bounds.min, settings.replicas - uncounted.length);
    Object.assign(settings, resized(settings, replicas, requestedAt));
    markMembers(ledger, uncounted, { isCountedOut: true });
  }
  return terminateMembers(pool, ids, terms);
}
