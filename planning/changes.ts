import { firstThatFit, jsonBytes, someOf } from '../contract/lists.js';
import type { Desired } from '../contract/schemas/requests.js';
import type { Change, FieldChange } from '../contract/schemas/results.js';
import type { MachineSpec } from '../contract/schemas/spec.js';
import { type Applied, fieldChanges, type Fields, isInPlace, pathsOf } from '../model/fields.js';
import { describeState, type InstanceView } from '../model/instance.js';
import { type Incarnation, instanceOf } from '../model/ledger.js';
import type { PoolSettings } from '../model/pool.js';
import { digestOf, specDigest } from './digest.js';
import { unexplained } from './drift.js';

/** What a request asks of one machine. */
export interface WantedMachine {
  name: string;
  spec: MachineSpec;
  digest: string;
  fields: Fields;
  failureDomain?: string;
}

/** What the record and EC2 say of one. */
export interface CurrentMachine {
  incarnation: Incarnation;
  /** Absent when nothing but a digest is known, and that is of some other spec. */
  applied?: Applied;
  instance?: InstanceView;
  isGone: boolean;
  hasSuccessor: boolean;
  drift: FieldChange[];
}

export function planMachine(wanted: WantedMachine, current?: CurrentMachine): Change {
  const row = (action: Change['action'], fields: FieldChange[]): Change =>
    changeOf('machine', wanted.name, action, fields, current?.incarnation.id);
  if (!current || (current.incarnation.stage !== 'established' && !current.hasSuccessor))
    return row('create', fieldChanges({}, wanted.fields));

  const { incarnation, applied, instance, isGone, hasSuccessor, drift } = current;
  const requested = applied ? fieldChanges(applied.fields, wanted.fields) : visibleChanges(wanted, current);
  const zone = instance?.zone ?? incarnation.ready?.machine.availabilityZone;
  const from = instanceOf(incarnation)?.id;
  const reasons = [
    ...(zone ? fieldChanges({ failureDomain: zone }, { failureDomain: wanted.failureDomain ?? zone }) : []),
    ...(isGone ? [{ path: 'instance', from: `${from ?? 'it'} is ${describeState(instance)}` }] : []),
    ...(hasSuccessor ? [{ path: 'instance', from: `${from ?? 'it'} is half replaced` }] : []),
  ];
  if (reasons.length > 0 || !requested.every(isInPlace)) {
    return {
      ...row('replace', [...requested, ...reasons]),
      ...(sharesInterfaces(wanted.spec, instance) && { deletesFirst: true }),
    };
  }
  const fields = [...requested, ...unexplained(drift, requested)];
  if (incarnation.isHalfUpdated) fields.push({ path: 'instance', from: `${from ?? 'it'} is half updated` });
  return row(fields.length > 0 ? 'update' : 'none', fields);
}

/** An interface is on one instance at a time. */
export function sharesInterfaces({ networkInterfaces = [] }: MachineSpec, instance?: InstanceView): boolean {
  return instance?.interfaces.some(({ id }) => networkInterfaces.includes(id)) ?? false;
}

/** With no applied spec to compare, EC2 may still show what differs. */
function visibleChanges({ spec, fields }: WantedMachine, { incarnation, instance }: CurrentMachine): FieldChange[] {
  const shown = {
    role: incarnation.role,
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
  settings?: PoolSettings;
  members: number;
  outdated: number;
  drift: FieldChange[];
}

export function planPool(
  { name, replicas, fields }: { name: string; replicas: number; fields: Fields },
  current?: CurrentPool,
): Change {
  if (!current) return changeOf('pool', name, 'create', fieldChanges({}, { replicas, ...fields }));
  const { settings, members, outdated, drift } = current;
  const requested = fieldChanges(settings?.applied.fields ?? fields, fields);
  const scaled = fieldChanges({ replicas: settings?.replicas ?? members }, { replicas });
  const missed = scaled.length === 0 && outdated === 0 ? fieldChanges({ members }, { members: replicas }) : [];
  const unfinished =
    outdated > 0 && requested.every(isInPlace) ? [{ path: 'outdatedMembers', from: outdated, to: 0 }] : [];
  const all = [...scaled, ...missed, ...requested, ...unfinished, ...unexplained(drift, requested)];
  const isScaled = scaled.length + missed.length > 0;
  return changeOf(
    'pool',
    name,
    outdated > 0 ? 'replace' : isScaled ? 'scale' : all.length > 0 ? 'update' : 'none',
    all,
  );
}

/** Its id differs whenever what it would do does, or the incarnation that it would do it to. */
export function changeOf(
  kind: Change['kind'],
  name: string,
  action: Change['action'],
  fields: FieldChange[],
  incarnation?: string,
): Change {
  const change = { kind, name, action, fields };
  return action === 'none'
    ? change
    : { ...change, id: digestOf([change, action !== 'create' && incarnation]).slice(0, 16) };
}

/** Why an apply must not begin, if there is a reason. */
export function objectionTo(changes: Change[], { allowReplace, approved, machines = [] }: Desired): string | undefined {
  const replaced = changes.filter(({ action }) => action === 'replace');
  const withFields = (some: Change[]): string =>
    someOf(
      some.map(({ kind, name, fields }) => `${kind} ${name} (${pathsOf(fields.filter((field) => !isInPlace(field)))})`),
      10,
    );
  const adopted = replaced.filter(
    ({ kind, name }) => kind === 'machine' && machines.some((machine) => machine.name === name && machine.adopt),
  );
  const unapproved = changes.filter(({ id }) => id && approved && !approved.includes(id));
  if (replaced.length > 0 && !allowReplace)
    return `This would replace ${withFields(replaced)}. Set allowReplace if that is meant.`;
  if (adopted.length > 0)
    return `This would replace ${withFields(adopted)}, which needs bootstrap data in place of adopt.`;
  if (unapproved.length === 0) return undefined;
  const steps = someOf(
    unapproved.map(({ action, kind, name }) => `${action} ${kind} ${name}`),
    10,
  );
  return `The cluster has changed since its plan was approved, and this would now ${steps}. Plan again.`;
}

/** A plan that is too large for one payload keeps every row, and the fields of the first. */
export function fitChanges(changes: Change[], bytes: number): Change[] {
  const bare = changes.map((change) => ({ ...change, fields: [] }));
  const whole = firstThatFit(
    changes.map(({ fields }) => fields),
    bytes - jsonBytes(bare),
  ).length;
  return [...changes.slice(0, whole), ...bare.slice(whole)];
}

const REPAIR = /^(tags|securityGroups|metadataOptions|balancers)\b/;

/** By kind and not by field, so that thousands of steps fit in one payload. */
export function repairsIn({ action, fields }: Change): string[] {
  const kinds = fields.flatMap(({ path }) => REPAIR.exec(path)?.[1] ?? []);
  return [...new Set(kinds), ...(action === 'replace' ? [action] : [])];
}
