import { ApplicationFailure, CancellationScope, sleep } from '@temporalio/workflow';
import { formatDuration } from '../../contract/core/duration.js';
import type { CleanupOutcome, CleanupTerms, Removable } from '../../model/removal.js';
import type { MachineRef } from '../../model/ledger.js';
import { NOT_FOUND } from '../../model/messages.js';
import { leftBehind } from '../../model/reports.js';
import type { CleanupOptions } from '../../model/requests.js';
import {
  DATA_KINDS,
  entriesFor,
  type FrozenLaunch,
  type InstanceResource,
  ofKind,
  REGISTRATION_KINDS,
  type Resource,
} from '../../model/resources.js';
import { incarnationOf } from '../../model/tags.js';
import { deleteBootstrapData, removeResource, settleLaunch, terminateInstance } from '../support/activities.js';
import { causeOf } from '../support/failures.js';
import { ProgressTracker } from '../support/progress.js';

export interface Removed<R extends Resource = Resource> extends CleanupOutcome {
  resource: R;
}

export function remains({ entries }: CleanupOutcome): boolean {
  return leftBehind(entries).length > 0;
}

/** Removes resources, for a rollback, a delete or an expiry. It tries every one, cannot be canceled and does not fail. */
export function tearDown(
  machine: MachineRef,
  resources: Resource[],
  options: CleanupOptions,
  progress: ProgressTracker,
): Promise<Removed[]> {
  return CancellationScope.nonCancellable(async () => {
    const [compute, data] = await Promise.all([
      removeCompute(machine, resources, options, progress),
      removeAll(machine, ofKind(resources, ...DATA_KINDS, 'tags'), options),
    ]);
    return [...compute, ...data];
  });
}

async function removeCompute(
  machine: MachineRef,
  resources: Resource[],
  options: CleanupOptions,
  progress: ProgressTracker,
): Promise<Removed[]> {
  const registrations = await removeAll(machine, ofKind(resources, ...REGISTRATION_KINDS), {
    ...options,
    briefly: true,
  });
  if (options.drainMs > 0 && registrations.some(({ entries }) => entries[0]?.outcome === 'deleted')) {
    await drainConnections(progress, options.drainMs);
    progress.enter('deleting');
  }

  const instances = (
    await Promise.all([
      removeAll(machine, ofKind(resources, 'instance'), options),
      ...ofKind(resources, 'launch').map((launch) => removeWhatItLaunched(machine, launch, options)),
    ])
  ).flat();

  const surviving = instances.filter(remains).map(({ resource }) => ownerOf(resource));
  const allocations = ofKind(resources, 'address', 'host');
  for (const allocation of allocations) if (allocation.unsettled) allocation.allocatedAt ??= Date.now();
  const inUse = allocations.filter((allocation) => surviving.includes(ownerOf(allocation)));
  const free = allocations.filter((allocation) => !inUse.includes(allocation));
  const held = inUse.map((resource) => ({
    resource,
    entries: entriesFor(resource, 'left-behind', 'its instance is not terminated'),
  }));
  // A deregistration that failed was not allowed to hold up the termination. It gets its full time now.
  const stillRegistered = registrations.filter(remains).map(({ resource }) => resource);
  const last = await removeAll(machine, [...stillRegistered, ...free], options);
  return [...registrations.filter((registration) => !remains(registration)), ...instances, ...held, ...last];
}

export async function drainConnections(progress: ProgressTracker, drainMs: number): Promise<void> {
  progress.enter('draining', `waiting ${formatDuration(drainMs)} for connections to end`);
  await sleep(drainMs, { summary: 'Until connections have ended' });
}

function ownerOf(resource: Resource): string | undefined {
  if ('token' in resource) return incarnationOf(resource.token);
  return 'incarnation' in resource ? resource.incarnation : undefined;
}

export function launchedInstance({ token }: FrozenLaunch, id: string): InstanceResource {
  return { kind: 'instance', id, incarnation: incarnationOf(token), launchedAt: Date.now() };
}

async function removeWhatItLaunched(
  machine: MachineRef,
  launch: FrozenLaunch,
  terms: CleanupTerms,
): Promise<Removed[]> {
  const { instanceId, doubt, doubtSince } = await settleLaunch(machine, launch, terms.cleanupMs);
  launch.doubtSince = doubtSince;
  if (doubt) return [{ resource: launch, entries: entriesFor(launch, 'left-behind', doubt) }];
  return instanceId ? removeAll(machine, [launchedInstance(launch, instanceId)], terms) : [];
}

function removeAll<R extends Removable>(
  machine: MachineRef,
  resources: R[],
  terms: CleanupTerms,
): Promise<Removed<R>[]> {
  return Promise.all(resources.map((resource) => remove(machine, resource, terms)));
}

async function remove<R extends Removable>(machine: MachineRef, resource: R, terms: CleanupTerms): Promise<Removed<R>> {
  const isData = ofKind([resource], ...DATA_KINDS).length > 0;
  const activity = resource.kind === 'instance' ? terminateInstance : isData ? deleteBootstrapData : removeResource;
  try {
    return { resource, ...(await activity(machine, resource, terms)) };
  } catch (error) {
    const cause = causeOf(error);
    if (!(cause instanceof ApplicationFailure && cause.type === NOT_FOUND)) throw error;
    return { resource, entries: entriesFor(resource, 'already-gone') };
  }
}
