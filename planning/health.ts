import { hasEnded } from '../contract/core/ec2.js';
import type { Diagnosis } from '../contract/schemas/results.js';
import type { Disruption } from '../model/disruptions.js';
import { describeState, type InstanceView } from '../model/instance.js';
import { balancerName } from '../model/resources.js';

// The one judgement of health. The gate, the guard, plans, healing and a scale-in all ask it here.

/** What is known of one instance. A sign that is left out was not asked for, and does not count. */
export interface Signs {
  /** Absent if EC2 does not show it. */
  instance?: Pick<InstanceView, 'state' | 'stateReason'>;
  /** It is too old for a read to lag, so if EC2 does not show it, it has gone. */
  isGone?: boolean;
  /** `afterKeep` has said that it can no longer serve. */
  isUnfit?: boolean;
  /** Only those that say that it does not work. */
  disruptions?: Disruption[];
  statusChecks?: Diagnosis['statusChecks'];
  targets?: Diagnosis['targets'];
}

/**
 * From worst to best.
 * - `gone`: it has ended.
 * - `down`: it is stopped or unfit, so waiting would not help.
 * - `failing`: a check or a disruption says that it does not work.
 * - `unavailable`: it is pending, or a balancer has dropped it or cannot check it. It may well be working.
 * - `unproven`: it has yet to pass its first checks.
 */
const CONDITIONS = ['gone', 'down', 'failing', 'unavailable', 'unproven', 'healthy'] as const;

export type Condition = (typeof CONDITIONS)[number];

export interface Health {
  condition: Condition;
  /** Completes "it is …", as `stopped` or `unhealthy in api` does. Absent if it is healthy. */
  problem?: string;
}

export interface NamedHealth extends Health {
  name: string;
}

/** The worst that any sign says. */
export function judgeHealth(signs: Signs): Health {
  const { isUnfit, disruptions = [], statusChecks, targets = [] } = signs;
  const all: Health[] = [
    judgeState(signs),
    isUnfit ? { condition: 'down', problem: 'no longer able to serve' } : HEALTHY,
    ...disruptions.map(({ reason }): Health => ({ condition: 'failing', problem: reason })),
    ...(statusChecks ? judgeStatusChecks(statusChecks) : []),
    ...targets.map(judgeTarget),
  ];
  return all.reduce((worst, health) => (isAtBest(worst, health.condition) ? worst : health));
}

export function isDown(health: Health): boolean {
  return isAtBest(health, 'down');
}

/** Only evidence of a failure counts, so that the guard protects whatever may still be serving. */
export function mayBeWorking(health: Health): boolean {
  return !isAtBest(health, 'failing');
}

/** For an instance that has passed its gate, whose checks start again with each boot. */
export function needsMending(health: Health): boolean {
  return isAtBest(health, 'unavailable');
}

function isAtBest({ condition }: Health, limit: Condition): boolean {
  return CONDITIONS.indexOf(condition) <= CONDITIONS.indexOf(limit);
}

const HEALTHY: Health = { condition: 'healthy' };

function judgeState({ instance, isGone }: Signs): Health {
  if (!instance)
    return isGone ? { condition: 'gone', problem: 'gone' } : { condition: 'unproven', problem: 'not running yet' };
  if (instance.state === 'running') return HEALTHY;
  if (instance.state === 'pending') return { condition: 'unavailable', problem: 'not running yet' };
  return { condition: hasEnded(instance.state) ? 'gone' : 'down', problem: describeState(instance) };
}

function judgeStatusChecks(checks: Diagnosis['statusChecks']): Health[] {
  const { instance = 'initializing', system = 'initializing', ebs = 'not-applicable' } = checks;
  // Only Nitro instances have a check for EBS.
  const statuses = Object.entries({ instance, system, ...(ebs !== 'not-applicable' && { ebs }) });
  return statuses.map(([name, status]) => {
    if (status === 'ok') return HEALTHY;
    if (status === 'impaired') return { condition: 'failing', problem: `impaired in its ${name} status check` };
    return { condition: 'unproven', problem: `not ready: its ${name} status check is ${status}` };
  });
}

function judgeTarget({ id, state, reason }: Diagnosis['targets'][number]): Health {
  if (state === 'healthy' || reason === 'Target.HealthCheckDisabled') return HEALTHY;
  const condition = state === 'unhealthy' ? 'failing' : state === 'initial' ? 'unproven' : 'unavailable';
  return { condition, problem: `${state} in ${balancerName(id)}${reason ? `: ${reason}` : ''}` };
}
