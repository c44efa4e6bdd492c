import { namesOf } from '../contract/core/lists.js';
import { atLeastOneOf } from '../contract/core/pools.js';
import type { Role } from '../contract/schemas/requests.js';
import { type AttentionEntry, timeOf } from '../model/attention.js';
import type { Repairs } from '../model/cluster.js';
import type { Disruption, HealSettings } from '../model/disruptions.js';
import { dueAt, isEstablished, isFailure } from './disruptions.js';

// Which named machines healing replaces now, and what a person is told of the others.

export interface WatchedMachine {
  name: string;
  role: Role;
  heal?: HealSettings;
  /** Of its current instance. */
  disruptions: Disruption[];
  /** A workflow holds its lock. */
  isBusy: boolean;
  /** A create, replacement or delete of it has not ended. */
  isUnfinished: boolean;
  /** Why healing could not launch its successor, as a next step. */
  obstacle?: string;
}

export interface Circumstances {
  now: number;
  repairs: Repairs;
  /** Why no named machine is healed now, as a next step. */
  hold?: string;
  /** A `beforeDelete` would take a master out of etcd. */
  isEtcdLookedAfter: boolean;
}

export type Trouble = Omit<AttentionEntry, 'since'>;

export interface MachineVerdicts {
  toHeal: { name: string; reason: string }[];
  attention: Trouble[];
}

const TRIES_IN_A_ROW = 3;

/** A machine that has been well for this long starts a new count. */
const IN_A_ROW_MS = 60 * 60_000;

export function judgeMachines(machines: WatchedMachine[], circumstances: Circumstances): MachineVerdicts {
  const { now } = circumstances;
  const verdicts: MachineVerdicts = { toHeal: [], attention: [] };
  const busy = new Set(machines.filter(({ isBusy }) => isBusy));
  for (const machine of machines) {
    const { name, heal, isUnfinished } = machine;
    const due = heal && machine.disruptions.find((one) => dueAt(one, heal) <= now);
    const disruption = due ?? machine.disruptions.find((one) => isEstablished(one, heal, now));
    const note = (cause: string, nextStep: string): void =>
      void verdicts.attention.push({ kind: 'machine', name, cause, nextStep });

    if (!disruption) {
      if (isUnfinished && !busy.has(machine))
        note(`Work on machine ${name} was cut short.`, 'Send that request again, or apply the files.');
      continue;
    }
    const reason = `${name} is ${disruption.reason}`;
    const hold = whyNotHealed(machine, disruption, { ...circumstances, machines, busy });
    note(`Machine ${reason}.`, hold ?? UNDER_WAY);
    if (hold) continue;
    verdicts.toHeal.push({ name, reason });
    busy.add(machine);
  }
  return verdicts;
}

const UNDER_WAY = 'It is being worked on.';

interface Situation extends Circumstances {
  machines: WatchedMachine[];
  busy: Set<WatchedMachine>;
}

function whyNotHealed(machine: WatchedMachine, disruption: Disruption, situation: Situation): string | undefined {
  const { name, role, heal, obstacle } = machine;
  const { now, repairs, hold, busy } = situation;
  const byHand = `\`millwright replace ${name} -f FILES\``;
  if (busy.has(machine)) return UNDER_WAY;
  if (role === 'control-plane' && hasLostQuorum(situation))
    return 'Too few masters work for a quorum, so none is replaced. Start those that are stopped, or run `millwright restore`.';
  if (!heal || dueAt(disruption, heal) === Infinity)
    return isFailure(disruption) && disruption.source !== 'gone' ? `Mend it, or run ${byHand}.` : `Run ${byHand}.`;

  const { count = 0, at = 0 } = repairs[name] ?? {};
  if (count >= TRIES_IN_A_ROW)
    return `Healing has tried ${count} times in a row, and has stopped. See \`millwright history\`, and run ${byHand}.`;
  const peers = role === 'node' ? whyNodeWaits(heal, situation) : whyMasterWaits(machine, situation, byHand);
  const from = Math.max(dueAt(disruption, heal), at + heal.everyMs * 2 ** count);
  const later = now < from ? `Healing replaces it at ${timeOf(from)}, if it is still so.` : undefined;
  return obstacle ?? hold ?? peers ?? later;
}

function mastersIn({ machines }: Situation): WatchedMachine[] {
  return machines.filter(({ role }) => role === 'control-plane');
}

/** By EC2 alone: etcd may well run on a master whose Node is not Ready. */
function hasLostQuorum(situation: Situation): boolean {
  const masters = mastersIn(situation);
  const down = masters.filter(({ disruptions }) => disruptions.some((one) => isFailure(one) && one.source !== 'node'));
  return down.length * 2 >= masters.length;
}

function whyMasterWaits(master: WatchedMachine, situation: Situation, byHand: string): string | undefined {
  const others = mastersIn(situation).filter((other) => other !== master);
  const unwell = others.filter(({ disruptions }) => disruptions.some(isFailure));
  const changing = others.filter((other) => other.isUnfinished || situation.busy.has(other));
  if (others.length < 2) return `Healing needs three masters or more. Run ${byHand}.`;
  if (!situation.isEtcdLookedAfter)
    return `No hook would take it out of etcd, so it is not healed. Serve \`millwright hooks\`, or run ${byHand}.`;
  if (unwell.length > 0) return `Healing leaves it alone while ${namesOf(unwell)} is unhealthy too. Mend one by hand.`;
  return changing.length > 0 ? `Healing waits for the work on ${namesOf(changing)} to end.` : undefined;
}

/** The named nodes that heal count as one pool, in which `maxUnhealthy` also bounds how many are replaced at once. */
function whyNodeWaits({ maxUnhealthy }: HealSettings, { machines, busy }: Situation): string | undefined {
  const nodes = machines.filter(({ role, heal }) => role === 'node' && heal);
  const most = atLeastOneOf(maxUnhealthy, nodes.length);
  const unhealthy = nodes.filter(({ disruptions }) =>
    disruptions.some((one) => isFailure(one) && one.source !== 'gone'),
  );
  if (unhealthy.length > most)
    return 'More nodes are unhealthy than heal.maxUnhealthy allows, so none is replaced. Find what they share.';
  return nodes.filter((node) => busy.has(node)).length >= Math.max(1, most) ? 'It waits for its turn.' : undefined;
}

/** The counts to keep: those of machines that are still in trouble, or were healed lately. */
export function repairsInARow(repairs: Repairs, machines: WatchedMachine[], now: number): Repairs {
  const counts = Object.entries(repairs).filter(([name, { at = 0 } = {}]) => {
    const machine = machines.find((one) => one.name === name);
    return machine && (machine.disruptions.length > 0 || now - at < IN_A_ROW_MS);
  });
  return Object.fromEntries(counts);
}
