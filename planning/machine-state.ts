import type { Cluster } from '../contract/schemas/cluster.js';
import { type InstanceView, isEnding } from '../model/instance.js';
import { liveIncarnations, type TaggedMachine } from '../model/inventory.js';
import { type Incarnation, instanceOf, isOnRecord } from '../model/ledger.js';
import type { Claimant, RecordState } from '../model/record.js';
import { type Resource, storedData } from '../model/resources.js';
import { clientToken, type MachineFacts } from '../model/tags.js';

// The one answer to "what state is this machine in?". Lists, plans, audits, describes and healing all ask it here.

export interface Clock {
  now: number;
  /** How long a read may lag a write. */
  lagWindowMs: number;
}

/** `starting` includes an instance that is too new for reads to show. `gone` includes one that was never launched. */
export type InstanceState = 'starting' | 'running' | 'stopped' | 'gone';

/** The state of a machine's or a member's instance. `knownAt` is when the engine last saw for itself that it existed. */
export function instanceState(
  instance: InstanceView | undefined,
  knownAt: number | undefined,
  { now, lagWindowMs }: Clock,
): InstanceState {
  if (!instance) return knownAt !== undefined && now - knownAt < lagWindowMs ? 'starting' : 'gone';
  if (isEnding(instance)) return 'gone';
  if (instance.state.startsWith('stop')) return 'stopped';
  return instance.state === 'pending' ? 'starting' : 'running';
}

export function instanceStateOf(
  incarnation: Incarnation | undefined,
  instance: InstanceView | undefined,
  clock: Clock,
): InstanceState {
  const recorded = instanceOf(incarnation);
  return instanceState(instance, recorded && (incarnation?.ready?.at ?? recorded.launchedAt), clock);
}

/** What the record and EC2 each show for one machine name. */
export interface SeenMachine {
  record: RecordState<'machine'> & { isOpen: boolean };
  instances: InstanceView[];
}

export interface MachineState {
  life: 'absent' | 'creating' | 'established' | 'replacing' | 'deleting';
  /** From the record or, if that has none, from the instances' tags. */
  current?: Incarnation;
  successor?: Incarnation;
  /** The current incarnation's instance, if EC2 shows it. */
  instance?: InstanceView;
  instanceState: InstanceState;
  /** The create has just seen the instance running, and reads do not show that yet. */
  isReadLagging: boolean;
  /** Live instances that have the machine's tags, and that no open record lists. */
  unrecorded: InstanceView[];
  lockedFor?: Claimant['intent'];
}

const LIFE_BY_STAGE = { making: 'creating', established: 'established', removing: 'deleting' } as const;

export function machineState(cluster: Cluster, { record, instances }: SeenMachine, clock: Clock): MachineState {
  const { ledger, queue, isOpen } = record;
  const { machine: current, successor } = ledger.machine
    ? ledger
    : liveIncarnations(taggedMachines(cluster, instances), ledger);
  const instance = instances.find(({ id }) => id === instanceOf(current)?.id);
  const state = instanceStateOf(current, instance, clock);
  const isListed = ({ id, facts }: InstanceView): boolean => isOpen && isOnRecord(ledger, id, facts?.token);
  return {
    life: successor ? 'replacing' : current ? LIFE_BY_STAGE[current.stage] : 'absent',
    current,
    successor,
    instance,
    instanceState: state,
    isReadLagging: state === 'starting' && clock.now - (current?.ready?.at ?? -Infinity) < clock.lagWindowMs,
    unrecorded: instances.filter((one) => !isEnding(one) && !isListed(one)),
    lockedFor: queue[0]?.intent,
  };
}

/** Rebuilds incarnations from instances' tags, newest first. Two live ones are a replacement that was under way. */
export function taggedMachines(cluster: Cluster, instances: InstanceView[]): TaggedMachine[] {
  const tagged = instances
    .flatMap((instance) => (instance.facts ? [taggedMachine(cluster, instance, instance.facts)] : []))
    .sort((a, b) => (a.incarnation.id < b.incarnation.id ? 1 : -1));
  const [newest, older] = tagged.filter(({ isEnding }) => !isEnding);
  if (newest && older && older.incarnation.id !== newest.incarnation.id) newest.isSuccessor = true;
  return tagged;
}

function taggedMachine(cluster: Cluster, instance: InstanceView, facts: MachineFacts): TaggedMachine {
  const { incarnation: id, role, digest, ttlMs, data, extras, token } = facts;
  const resources: Resource[] = [
    { kind: 'instance', id: instance.id, incarnation: id, launchedAt: instance.launchedAt },
    ...(data ? [storedData(data, role, facts)] : []),
    ...extras.map((kind) => ({ kind, token: kind === 'host' ? token : clientToken(id, kind) })),
  ];
  const dataExpiresAt = data && instance.launchedAt + ttlMs;
  return {
    incarnation: { id, role, digest, cluster, stage: 'established', resources, ttlMs, dataExpiresAt, warnings: [] },
    instanceId: instance.id,
    token,
    isEnding: isEnding(instance),
  };
}
