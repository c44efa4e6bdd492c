import { incarnationsIn } from '../../model/ledger.js';
import type { MemberEntry, PoolLedger } from '../../model/pool.js';
import type { RecordKind, RecordState } from '../../model/record.js';

// What is needed in order to read the records that releases up to 0.3.0 stored.

/** They kept each fact about a pool's members in a collection of its own, by instance id. */
interface MemberLists {
  members: string[];
  successors?: string[];
  unchecked?: string[];
  withdrawn?: string[];
  leaving?: string[];
  shrunk?: string[];
  impaired?: string[];
  unhealthySince?: Record<string, number>;
  addresses?: Record<string, string>;
  keptVolumes?: Record<string, string[]>;
}

/** Gives a record's state today's shapes. One that has them stays as it is. */
export function inTodaysShapes<State extends RecordState>(kind: RecordKind, state: State): State {
  if (kind === 'machine')
    for (const incarnation of incarnationsIn(state.ledger)) rename(incarnation, { edition: 'generation' });
  if (kind !== 'pool' || !Array.isArray((state.ledger as PoolLedger).members)) return state;

  const { ledger, disruptions } = withMemberEntries(state.ledger as MemberLists & Omit<PoolLedger, 'members'>);
  rename(ledger, { lastProven: 'rollbackTo', setback: 'backoff' });
  for (const launch of ledger.launches) rename(launch, { isUnchecked: 'awaitsAfterCreate' });
  for (const settings of [ledger.settings, ledger.rollbackTo?.settings])
    if (settings) rename(settings, { edition: 'generation', alike: 'equivalentRevisions' });
  return { ...state, ledger, disruptions };
}

function withMemberEntries({
  members,
  successors = [],
  unchecked = [],
  withdrawn = [],
  leaving = [],
  shrunk = [],
  impaired = [],
  unhealthySince = {},
  addresses = {},
  keptVolumes = {},
  ...rest
}: MemberLists & Omit<PoolLedger, 'members'>): Omit<RecordState<'pool'>, 'queue'> {
  const stages = new Map<string, MemberEntry['stage']>([
    ...successors.map((id) => [id, 'successor'] as const),
    ...unchecked.map((id) => [id, 'joining'] as const),
    ...withdrawn.map((id) => [id, 'withdrawn'] as const),
  ]);
  const entryOf = (id: string): MemberEntry => ({
    stage: stages.get(id),
    isLeaving: leaving.includes(id) || undefined,
    isCountedOut: shrunk.includes(id) || undefined,
    stoppedSince: impaired.includes(id) ? undefined : unhealthySince[id],
    address: addresses[id],
    keptVolumeIds: keptVolumes[id],
  });
  return {
    ledger: { ...rest, members: Object.fromEntries(members.map((id) => [id, entryOf(id)])) },
    disruptions: impaired.map((id) => ({
      instanceId: id,
      source: 'status',
      reason: 'impaired',
      since: unhealthySince[id] ?? Date.now(),
    })),
  };
}

function rename(stored: object, names: Record<string, string>): void {
  for (const [former, today] of Object.entries(names).filter(([name]) => name in stored)) {
    Reflect.set(stored, today, Reflect.get(stored, former));
    Reflect.deleteProperty(stored, former);
  }
}
