import type { CleanupReport, Machine } from '../../contract/schemas/results.js';
import type { Gate } from '../../model/inventory.js';
import type { Arrival, PreparedLaunch } from '../../model/launch.js';
import { type Incarnation, instanceOf } from '../../model/ledger.js';
import type { Removal } from '../../model/removal.js';
import { ofKind, REGISTRATION_KINDS } from '../../model/resources.js';
import { type Course, removeGuarded } from '../cluster/guard.js';
import { planLaunch, waitUntilHealthy } from '../support/activities.js';
import { runHook } from '../support/hooks.js';
import { predatesGuard } from '../support/release.js';
import type { Running } from './bring-up.js';
import type { Creation } from './creation.js';
import { MachineLock } from './lock.js';

// The one way in for a machine: choose its data, `beforeLaunch`, launch, gate, and withdraw it if that fails.

/** A launch that has its data, and all its lookups. */
export interface ReadyToLaunch {
  creation: Creation;
  prepared: PreparedLaunch;
}

/** `makeWay` runs before the hook, with the instance that is to be replaced. */
export async function prepareArrival(
  creation: Creation,
  arrival: Arrival,
  makeWay?: (predecessor: Machine) => Promise<void>,
): Promise<ReadyToLaunch> {
  const { lock, request } = creation;
  let prepared = await planLaunch(request, arrival);
  const { predecessor, hookLaunch: launch } = prepared;
  if (predecessor) await makeWay?.(predecessor);
  if (launch && arrival.rollout) {
    const hookResult = await runHook('beforeLaunch', lock.ref, arrival.rollout, {
      machines: predecessor ? [predecessor] : [],
      launch,
    });
    // A presigned URL has aged while the hook ran, so the launch is planned again whatever the hook returned.
    prepared = await planLaunch(request, { ...arrival, joins: true, hookResult: hookResult ?? null });
  }
  return { creation: { ...creation, request: { ...request, ...prepared.chosen } }, prepared };
}

export async function passGate(course: Course, { incarnation, instance }: Running, machine: Machine): Promise<void> {
  const deadline = instance.launchedAt + course.rollout.healthyMs;
  course.progress.enter('verifying', 'waiting for the new instance to be healthy');
  await waitUntilHealthy({ cluster: course.cluster }, { ...gateOf(incarnation), deadline });
  await runHook('afterCreate', course, course.rollout, { machines: [machine], gateDeadline: deadline });
}

export function gateOf({ resources }: Incarnation): Omit<Gate, 'deadline'> {
  return {
    ids: ofKind(resources, 'instance').map(({ id }) => id),
    registrations: ofKind(resources, ...REGISTRATION_KINDS),
  };
}

/** Removes an incarnation that has not passed its gate. It may have joined the cluster, so the hooks see it go. */
export async function withdraw(
  course: Course,
  lock: MachineLock,
  incarnation: Incarnation,
  terminate: () => Promise<CleanupReport>,
): Promise<CleanupReport> {
  const instanceId = instanceOf(incarnation)?.id;
  if (!instanceId || !course.rollout.hooks || predatesGuard()) return terminate();
  await lock.save();
  const removal: Removal = { reason: 'withdrawn', leaving: [{ name: lock.ref.name, instanceId }] };
  return removeGuarded({ ...course, rollout: { ...course.rollout, drainMs: 0 } }, removal, terminate);
}
