import { groupBy } from '../contract/core/lists.js';
import { memberName } from '../contract/core/pools.js';
import { deadlineIn, type Disruption, type Source } from '../model/disruptions.js';
import { describeState, diedAtLaunch, type InstanceView, isEnding, privateIpOf } from '../model/instance.js';
import { dataOwnerOf, memberIds, type PoolLaunch, type PoolLedger, type PoolSettings } from '../model/pool.js';
import { storedData } from '../model/resources.js';
import { incarnationOf } from '../model/tags.js';
import { isUnseenInState } from './disruptions.js';
import { typeDrift } from './drift.js';
import { type Clock, type InstanceState, instanceState } from './machine-state.js';
import { addMembers, noteReclaim, refuse } from './pool-launches.js';

export interface Member {
  id: string;
  subnetId: string;
  zone: string;
  launchedAt: number;
  revision?: string;
  isOutdated: boolean;
  state: Exclude<InstanceState, 'gone'>;
  stoppedSince?: number;
  /** Those that its state does not show. */
  disruptions: Disruption[];
  instance?: InstanceView;
}

export interface PoolState {
  ledger: PoolLedger;
  members: Member[];
  /** Instances that are no longer members, and not yet terminated. */
  ending: number;
  /** Instances that have the pool's tags, and that the pool did not launch. */
  copiedInstances: InstanceView[];
}

export interface PoolObservation extends Clock {
  pool: string;
  instances: InstanceView[];
  disruptions?: Disruption[];
}

const LOSSES_TO_REMEMBER = 10;
/** These two limits keep a large pool's ledger small. Past them, hooks get no address, and only the latest losses. */
const ADDRESSES_TO_REMEMBER = 1000;
const LOST_TO_REPORT = 500;
const YOUNG_MEMBER_MS = 5 * 60_000;

/** Capacity comes back, so a refused option is tried again after this long. */
const REFUSAL_HOLDS_MS = 5 * 60_000;

/** A pool's members as EC2 shows them, with a copy of its ledger that is brought up to date. */
export function poolState(before: PoolLedger, observation: PoolObservation): PoolState {
  const { instances, disruptions = [], now, lagWindowMs } = observation;
  const ledger = structuredClone(before);
  dropMembers(ledger, copiesOnRecord(ledger, instances), now);
  addUnrecordedMembers(ledger, observation);
  const shown = new Map(instances.map((instance) => [instance.id, instance]));
  const launchOf = new Map(ledger.launches.flatMap((launch) => launch.ids.map((id) => [id, launch])));
  const disruptionsOf = groupBy(disruptions, ({ instanceId }) => instanceId);

  const members = Object.entries(ledger.members).flatMap(([id, entry]): Member[] => {
    const [instance, launch] = [shown.get(id), launchOf.get(id)];
    const state = instanceState(instance, launch?.at, observation);
    const place = instance ?? (launch && { ...launch, launchedAt: launch.at });
    const own = disruptionsOf.get(id) ?? [];
    const from = (source: Source): Disruption | undefined => own.find((one) => one.source === source);
    const isReclaimed = from('spot') ?? instance?.stateReason?.code.startsWith('Server.SpotInstance');
    const isChurn = isReclaimed && place && noteReclaim(ledger, id, place.zone, from('spot')?.since ?? now);
    const isExpected = isReclaimed || deadlineIn(own) !== undefined;
    if (!place || state === 'gone') {
      if (!entry.isLeaving && !from('delete')) {
        noteLoss(ledger, observation, id, instance);
        if (!isExpected || isChurn) noteDeath(ledger, id, instance, launch, now);
      }
      dropMembers(ledger, [id], now);
      return [];
    }
    const { subnetId, zone, launchedAt } = place;
    const revision = instance?.member?.revision ?? launch?.revision;
    if (state === 'stopped' && !entry.stoppedSince && !isExpected) noteDeath(ledger, id, instance, launch, now);
    entry.stoppedSince = state === 'stopped' ? (entry.stoppedSince ?? from('stopped')?.since ?? now) : undefined;
    // It could never pass its gate, and that is no fault of the launch.
    if (isExpected && entry.stage) entry.stage = 'withdrawn';
    const seen = { instance, state, stoppedSince: entry.stoppedSince, disruptions: own.filter(isUnseenInState) };
    const isOld = isOutdated(ledger.settings, { revision, subnetId, instance });
    return [{ id, subnetId, zone, launchedAt, revision, isOutdated: isOld, ...seen }];
  });
  rememberMembers(ledger, members);

  ledger.refused = Object.fromEntries(Object.entries(ledger.refused).filter(([, at]) => now - at < REFUSAL_HOLDS_MS));
  ledger.gone = Object.fromEntries(Object.entries(ledger.gone).filter(([, at]) => now - at <= lagWindowMs));
  const keptMs = Math.max(lagWindowMs, YOUNG_MEMBER_MS);
  ledger.launches = ledger.launches.filter(({ unsettled, at }) => unsettled ?? now - at < keptMs);
  // Bare metal can go on shutting down for an hour, in which it is not billed and takes no member's place.
  const ending = instances.filter(({ id, state }) => state === 'shutting-down' && id in ledger.gone).length;
  const copiedInstances = instances.filter(({ id, copyOf }) => copyOf && !(id in ledger.members));
  return { ledger, members, ending, copiedInstances };
}

/** Copies into the ledger what the engine will need after EC2 has stopped showing it, and drops what it needs no more. */
function rememberMembers(ledger: PoolLedger, members: Member[]): void {
  for (const [index, { id, instance }] of members.entries()) {
    const entry = ledger.members[id];
    if (!entry || !instance) continue;
    entry.address = index < ADDRESSES_TO_REMEMBER ? (privateIpOf(instance) ?? entry.address) : undefined;
    entry.keptVolumeIds = instance.keptVolumeIds;
    if (members.length <= (ledger.settings?.replicas ?? 0)) entry.isSpare = undefined;
  }
  const ofOldSpec = members.filter(
    ({ id, revision, subnetId }) =>
      ledger.settings &&
      ledger.members[id]?.stage !== 'withdrawn' &&
      isOutdated(ledger.settings, { revision, subnetId }),
  );
  ledger.outdated = ofOldSpec.length || undefined;
}

export function isOutdated(
  settings:
    Pick<PoolSettings, 'revision' | 'equivalentRevisions' | 'options' | 'formerSubnets' | 'applied'> | undefined,
  { revision = '', subnetId, instance }: Pick<Member, 'revision' | 'subnetId' | 'instance'>,
): boolean {
  if (!settings || (revision !== settings.revision && !settings.equivalentRevisions?.includes(revision))) return true;
  if (instance && typeDrift(settings.applied.fields, instance).length > 0) return true;
  return !settings.options.some((option) => option.subnetId === subnetId) && !settings.formerSubnets.includes(subnetId);
}

export function dropMembers(ledger: PoolLedger, ids: string[], now: number): void {
  for (const id of ids) {
    ledger.gone[id] = now;
    Reflect.deleteProperty(ledger.members, id);
  }
}

function noteLoss(ledger: PoolLedger, { pool, now }: PoolObservation, id: string, instance?: InstanceView): void {
  const { keptVolumeIds } = ledger.members[id] ?? {};
  const loss = {
    name: memberName(pool, id),
    at: new Date(now).toISOString(),
    reason: describeState(instance),
    ...(keptVolumeIds && { keptVolumeIds }),
  };
  ledger.losses = [...ledger.losses, loss].slice(-LOSSES_TO_REMEMBER);
  const lost = { id, zone: instance?.zone, address: ledger.members[id]?.address, launchedAt: instance?.launchedAt };
  ledger.lost = [...ledger.lost, lost].slice(-LOST_TO_REPORT);
}

/** Backs off if a new member has ended or stopped. A member from before the last pause is no new failure. */
function noteDeath(
  ledger: PoolLedger,
  id: string,
  instance: InstanceView | undefined,
  launch: PoolLaunch | undefined,
  now: number,
): void {
  if (!launch || launch.at < (ledger.backoff?.until ?? 0)) return;
  // A member that no read ever showed counts however old it is, since its loss is known only after the lag window.
  if (!instance || now - launch.at < YOUNG_MEMBER_MS) refuse(ledger, launch, diedAtLaunch(id, instance), now);
}

/**
 * Up to 0.3.0 a pool took a copy of a member for one of its own. If no member is shown to be genuine, none is dropped:
 * on an endpoint that shows no client tokens, the pool would launch without end.
 */
function copiesOnRecord({ members }: PoolLedger, instances: InstanceView[]): string[] {
  if (!instances.some(({ member }) => member)) return [];
  return instances.filter(({ id, copyOf }) => copyOf && id in members).map(({ id }) => id);
}

/** Adds members that only their tags show. Once Temporal's database is lost, that is all of them. */
function addUnrecordedMembers(ledger: PoolLedger, { pool, instances }: PoolObservation): void {
  const known = new Set([...memberIds(ledger), ...Object.keys(ledger.gone)]);
  for (const { id, member, subnetId, zone, launchedAt } of instances.filter((instance) => !isEnding(instance))) {
    if (!member || known.has(id)) continue;
    const { token, revision, cluster, data, ttlMs } = member;
    let launch = ledger.launches.find((each) => each.token === token);
    if (launch?.unsettled) continue;
    if (!launch)
      ledger.launches.push(
        (launch = { token, revision, subnetId, zone, candidate: 0, count: 0, at: launchedAt, ids: [] }),
      );
    addMembers(ledger, launch, [id]);

    const incarnation = incarnationOf(token);
    if (!data || ledger.copies.some((copy) => copy.incarnation === incarnation)) continue;
    const resource = storedData(data, 'node', { cluster, machine: dataOwnerOf(pool), incarnation });
    const lastLaunchAt = Math.max(
      ...instances.filter((other) => other.member?.token.startsWith(incarnation)).map((other) => other.launchedAt),
    );
    ledger.copies.push({ incarnation, resource, expiresAt: lastLaunchAt + ttlMs });
  }
}
