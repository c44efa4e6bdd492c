import type { CompleteBootstrapRequest } from '../contract/schemas/requests.js';
import type { CleanupReport } from '../contract/schemas/results.js';
import type { Incarnation, MachineRef } from '../model/ledger.js';
import { DATA_KINDS, isBestEffort, ofKind, resourceIds } from '../model/resources.js';
import { MachineLock } from './machine/lock.js';
import { DEFAULT_REMOVAL, reportOrFail, summarize } from './machine/removal.js';
import { MachineStatus } from './machine/status.js';
import { recall } from './machine/take-over.js';
import { remains, tearDown } from './machine/teardown.js';
import { acceptRequest } from './support/activities.js';

/** Removes the machine's stored bootstrap data. The machine stays. */
export function completeBootstrap(input: CompleteBootstrapRequest): Promise<CleanupReport> {
  const status = new MachineStatus(input);
  return status.track(async () => {
    const request = await acceptRequest('completeBootstrap', input);
    status.identify(request);
    return removeData(request, status, recall);
  });
}

/** Started by a machine's record when the data's ttl is over. */
export function expireBootstrapData(request: MachineRef & { searchable: boolean }): Promise<CleanupReport> {
  const status = new MachineStatus(request);
  status.identify(request);
  const ifExpired = ({ ledger: { machine } }: MachineLock): Promise<Incarnation | undefined> =>
    Promise.resolve((machine?.dataExpiresAt ?? Infinity) <= Date.now() ? machine : undefined);
  return status.track(() => removeData(request, status, ifExpired));
}

/** The lock is not held while a store is called, so a store that is down cannot hold up a delete. */
async function removeData(
  { cluster, name }: MachineRef,
  status: MachineStatus,
  choose: (lock: MachineLock) => Promise<Incarnation | undefined>,
): Promise<CleanupReport> {
  const ref = { cluster, name };
  const data = await MachineLock.hold(ref, { intent: 'clean' }, async (lock) => {
    const resources = (await choose(lock))?.resources ?? [];
    const stored = ofKind(resources, ...DATA_KINDS);
    // A launch that was left unsettled would now boot with no config.
    if (stored.length > 0) for (const launch of ofKind(resources, 'launch')) launch.usableUntil = 0;
    return stored;
  });

  status.enter('removing-data');
  const removed = await tearDown(ref, data, DEFAULT_REMOVAL, status);
  const goneIds = removed.filter((result) => !remains(result)).flatMap(({ resource }) => resourceIds(resource));
  if (goneIds.length > 0) {
    await MachineLock.hold(ref, { intent: 'clean' }, ({ ledger: { machine } }) => {
      if (machine) noteRemoval(machine, goneIds);
      return Promise.resolve();
    });
  }
  status.enter(removed.some(remains) ? 'left-behind' : 'data-removed');
  return reportOrFail(summarize(ref, removed, ({ kind }) => isBestEffort(cluster, kind)));
}

/** Data that stays is still the machine's, for its ttl and its delete to try again. */
function noteRemoval(machine: Incarnation, goneIds: string[]): void {
  machine.resources = machine.resources.filter(
    (resource) => !resourceIds(resource).every((id) => goneIds.includes(id)),
  );
  if (ofKind(machine.resources, ...DATA_KINDS).length === 0) machine.dataExpiresAt = undefined;
}
