import { firstThatFit, jsonBytes } from '../contract/core/lists.js';
import type { DrainTimeouts } from '../contract/schemas/requests.js';
import type { Change, FieldChange } from '../contract/schemas/results.js';
import type { MachineSpec } from '../contract/schemas/spec.js';
import { type Applied, fieldChanges, type InstanceSettings } from '../model/fields.js';
import { describeState, type InstanceView } from '../model/instance.js';
import { type Incarnation, instanceOf } from '../model/ledger.js';
import { digestOf, specDigest } from './digest.js';
import { typeDrift, unexplained, withEffect } from './drift.js';
import { type Differences, differencesOf, type Observed, type RecordedRequest } from './launch-form.js';

/** What a request asks of one machine. */
export interface WantedMachine extends RecordedRequest {
  name: string;
  spec: MachineSpec;
  launchDigest?: string;
  failureDomain?: string;
  drainTimeouts?: DrainTimeouts;
}

/** What the record and EC2 show of one machine. */
export interface CurrentMachine extends Pick<Observed, 'shown' | 'isAdopted' | 'account'> {
  incarnation: Incarnation;
  /** Absent if only a digest is known, and no spec could be found that matches it. */
  applied?: Applied;
  /** What the engine would set on the instance for this request. */
  wanted: InstanceSettings;
  instance?: InstanceView;
  isGone: boolean;
  isStopped?: boolean;
  /** A removal that was called off has left its instance unable to serve. */
  isUnfit?: boolean;
  hasSuccessor?: boolean;
  /** The machine has no open record. */
  isUnrecorded?: boolean;
  /** The ids of what earlier instances of the name have left, and best effort does not excuse. */
  leftovers?: string[];
  drift: FieldChange[];
  /** Says that its Elastic IP no longer exists. */
  releasedAddress?: string;
  /** Set if it is to leave its subnet. */
  move?: FieldChange;
  /** Set if it is too old to stay. */
  overdue?: FieldChange;
  /** What differs in the request that healing launches from. */
  standing?: FieldChange[];
}

export function isToBeMade(current: CurrentMachine | undefined): boolean {
  return !current || (current.incarnation.stage !== 'established' && !current.hasSuccessor);
}

/** The change that a request makes to a machine that exists. */
export function planMachine(wanted: WantedMachine, current: CurrentMachine): Change {
  const { incarnation, instance, isGone, hasSuccessor, isUnfit, isUnrecorded, drift, move, overdue } = current;
  const row = (action: Change['action'], fields: FieldChange[]): Change =>
    changeOf('machine', wanted.name, action, fields, incarnation.id);

  const { inPlace, caughtUp, replacing } = requestedOf(wanted, current);
  const requested = inOrder([...inPlace, ...caughtUp, ...replacing]);
  const zone = instance?.zone ?? incarnation.ready?.machine.availabilityZone;
  const from = instanceOf(incarnation)?.id ?? 'it';
  const reasons = [
    ...(instance ? typeDrift(wanted.fields, instance, incarnation) : []),
    ...(zone ? fieldChanges({ failureDomain: zone }, { failureDomain: wanted.failureDomain ?? zone }) : []),
    ...(move ? [move] : []),
    ...(overdue ? [overdue] : []),
    ...(isGone ? [{ path: 'instance', from: `${from} is ${describeState(instance)}` }] : []),
    ...(hasSuccessor ? [{ path: 'instance', from: `${from} is half replaced` }] : []),
    ...(isUnfit && !isGone && !hasSuccessor ? [{ path: 'instance', from: `${from} can no longer serve` }] : []),
  ];
  if (reasons.length + replacing.length > 0) {
    const unsaid = requested.filter(({ path }) => !reasons.some((reason) => reason.path === path));
    return {
      ...row('replace', [...unsaid, ...reasons]),
      ...(sharesInterfaces(wanted.spec, instance) && { deletesFirst: true }),
      ...destroyedWith([instance]),
    };
  }

  const fields = [...requested, ...unexplained(drift, requested)];
  for (const timeout of fieldChanges(incarnation.drainTimeouts ?? {}, wanted.drainTimeouts ?? {}))
    if (!isUnrecorded) fields.push({ ...timeout, path: `timeouts.${timeout.path}` });
  if (!isUnrecorded)
    fields.push(...(current.standing ?? []).filter(({ path }) => !fields.some((one) => one.path === path)));
  if (incarnation.isHalfUpdated) fields.push({ path: 'instance', from: `${from} is half updated` });
  if (current.leftovers?.length) fields.push({ path: 'leftovers', from: current.leftovers });
  return row(fields.length > 0 ? 'update' : isUnrecorded ? 'recover' : 'none', fields);
}

function requestedOf(wanted: WantedMachine, current: CurrentMachine): Differences {
  const { incarnation, applied, instance } = current;
  if (!applied) return { inPlace: [], caughtUp: [], replacing: visibleChanges(wanted, current) };

  const tagged = instance?.facts?.launchDigest;
  // Tags do not say which defaults came from the cluster. The launch digest covers those.
  const cluster = incarnation.applied ? incarnation.cluster : wanted.cluster;
  const isSameLaunch = tagged !== undefined && tagged === wanted.launchDigest;
  const { inPlace, caughtUp, replacing } = differencesOf({ fields: applied.fields, cluster }, wanted, {
    ...current,
    // The tag may be ahead of a record whose update was cut short.
    isSameLaunch: isSameLaunch && !incarnation.isHalfUpdated,
  });
  if (!incarnation.applied && tagged && !isSameLaunch && caughtUp.length + replacing.length === 0)
    replacing.push({ path: 'spec', from: tagged, to: wanted.launchDigest });
  return { inPlace: withEffect(inPlace, applied.settings, current.wanted), caughtUp, replacing };
}

function inOrder(changes: FieldChange[]): FieldChange[] {
  return changes.toSorted((a, b) => (a.path < b.path ? -1 : 1));
}

export function destroyedWith(instances: (InstanceView | undefined)[]): Pick<Change, 'destroys'> {
  const destroys = instances.flatMap((instance) => instance?.dataVolumes ?? []);
  return destroys.length > 0 ? { destroys } : {};
}

/** An interface is on one instance at a time. */
export function sharesInterfaces({ networkInterfaces = [] }: MachineSpec, instance?: InstanceView): boolean {
  return instance?.interfaces.some(({ id }) => networkInterfaces.includes(id)) ?? false;
}

/** With no applied spec to compare, EC2 may still show what differs. */
function visibleChanges({ spec, fields }: WantedMachine, { incarnation, instance }: CurrentMachine): FieldChange[] {
  const shown = {
    role: incarnation.role,
    kubernetesVersion: instance?.facts?.kubernetesVersion,
    'spec.instanceType': instance?.instanceType,
    'spec.ami.id': instance?.imageId,
    'spec.subnet.id': instance?.subnetId,
  };
  const visible = fieldChanges(shown, fields).filter(({ from, to }) => from !== undefined && to !== undefined);
  return visible.length > 0
    ? visible
    : [{ path: 'spec', from: incarnation.digest, to: specDigest(incarnation.role, spec) }];
}

export interface CurrentPool {
  /** Absent when only the members' tags tell of the pool. */
  replicas?: number;
  members: number;
  outdated: number;
  requested: Differences;
  drift: FieldChange[];
  isUnrecorded?: boolean;
}

/** The change that a request makes to a pool that exists. `identity` goes into the change's id, and is not shown. */
export function planPool(name: string, replicas: number, current: CurrentPool, identity?: unknown): Change {
  const { members, outdated, drift, isUnrecorded } = current;
  const { inPlace, caughtUp, replacing } = current.requested;
  const requested = inOrder([...inPlace, ...caughtUp, ...replacing]);
  const scaled = fieldChanges({ replicas: current.replicas ?? members }, { replicas });
  const missed = scaled.length === 0 && outdated === 0 ? fieldChanges({ members }, { members: replicas }) : [];
  const unfinished = outdated > 0 && replacing.length === 0 ? [{ path: 'outdatedMembers', from: outdated, to: 0 }] : [];
  const all = [...scaled, ...missed, ...requested, ...unfinished, ...unexplained(drift, requested)];

  const actions: [unknown, Change['action']][] = [
    [outdated, 'replace'],
    [scaled.length + missed.length, 'scale'],
    [all.length, 'update'],
    [isUnrecorded, 'recover'],
  ];
  const [, action = 'none'] = actions.find(([isSo]) => isSo) ?? [];
  return { ...changeOf('pool', name, action, all, identity), ...(outdated > 0 && { replaces: outdated }) };
}

/** Builds a change. Its id covers what it does and `identity`, such as the incarnation that it is done to. */
export function changeOf(
  kind: Change['kind'],
  name: string,
  action: Change['action'],
  fields: FieldChange[],
  identity?: unknown,
): Change {
  const change = { kind, name, action, fields };
  return action === 'none'
    ? change
    : { ...change, id: digestOf([change, action !== 'create' && identity]).slice(0, 16) };
}

/** A plan that is too large for one payload keeps every row, and the fields of the first. */
export function fitChanges(changes: Change[], bytes: number): Change[] {
  const bare = changes.map(({ destroys, ...change }) => ({ ...change, fields: [] }));
  const whole = firstThatFit(
    changes.map(({ fields, destroys }) => [fields, destroys]),
    bytes - jsonBytes(bare),
  ).length;
  return [...changes.slice(0, whole), ...bare.slice(whole)];
}

const REPAIR = /^(tags|securityGroups|metadataOptions|balancers|elasticIp)\b/;

const REMAINDER = /^(instance|leftovers|members|outdatedMembers)$/;

/** Whether a change goes against what is on record, and does not only repair or finish that. */
export function overrulesRecord({ action, fields }: Change): boolean {
  return action === 'delete' || fields.some(({ path }) => !REPAIR.test(path) && !REMAINDER.test(path));
}

/** The kinds of repair that a change makes. Fields are left out, so that thousands of steps fit in one payload. */
export function repairsIn({ action, fields }: Change): string[] {
  const kinds = fields.flatMap(({ path }) => REPAIR.exec(path)?.[1] ?? []);
  return [...new Set(kinds), ...(action === 'replace' ? [action] : [])];
}
