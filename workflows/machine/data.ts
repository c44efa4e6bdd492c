import type { CleanupReport } from '../../contract/schemas/results.js';
import { forget, type Incarnation, incarnationsIn, type MachineRef } from '../../model/ledger.js';
import { DEFAULT_CLEANUP } from '../../model/requests.js';
import { DATA_KINDS, isBestEffort, ofKind, resourceIds } from '../../model/resources.js';
import { ProgressTracker } from '../support/progress.js';
import { reportOrFail, summarize } from './cleanup.js';
import { MachineLock } from './lock.js';
import { recall } from './take-over.js';
import { remains, tearDown } from './teardown.js';

/**
 * Removes the stored data of the incarnations that `choose` picks. The lock is not held while a store is called, so
 * a store that is down cannot hold up a delete.
 */
async function removeData(
  machine: MachineRef,
  progress: ProgressTracker,
  choose: (lock: MachineLock) => Promise<Incarnation[]>,
  expiredAt?: number,
): Promise<CleanupReport> {
  const { ref, data } = await MachineLock.hold(machine, { intent: 'clean' }, async (lock) => {
    const resources = (await choose(lock)).flatMap((incarnation) => incarnation.resources);
    const stored = ofKind(resources, ...DATA_KINDS);
    // A launch that was left unsettled would now boot with no config.
    if (stored.length > 0) for (const launch of ofKind(resources, 'launch')) launch.usableUntil = 0;
    return { ref: lock.ref, data: stored };
  });

  progress.enter('removing-data');
  const removed = await tearDown(ref, data, DEFAULT_CLEANUP, progress);
  const goneIds = removed.filter((result) => !remains(result)).flatMap(({ resource }) => resourceIds(resource));
  if (goneIds.length > 0) {
    await MachineLock.hold(ref, { intent: 'clean' }, ({ ledger }) => {
      for (const incarnation of incarnationsIn(ledger)) noteGone(incarnation, goneIds, expiredAt);
      return Promise.resolve();
    });
  }
  progress.enter(removed.some(remains) ? 'left-behind' : 'data-removed');
  return reportOrFail(summarize(ref, removed, ({ kind }) => isBestEffort(ref.cluster, kind)));
}

/** Data that stays is still the machine's, for its ttl and its delete to try again. */
function noteGone(incarnation: Incarnation, goneIds: string[], dataExpiredAt?: number): void {
  const gone = ofKind(incarnation.resources, ...DATA_KINDS).filter((data) =>
    resourceIds(data).every((id) => goneIds.includes(id)),
  );
  for (const data of gone) forget(incarnation, data);
  if (gone.length > 0) Object.assign(incarnation, { dataExpiresAt: undefined, dataExpiredAt });
}

export function removeBootedData(machine: MachineRef, progress: ProgressTracker): Promise<CleanupReport> {
  return removeData(machine, progress, async (lock) => incarnationsIn({ ...lock.ledger, machine: await recall(lock) }));
}

export function removeExpiredData(machine: MachineRef, progress: ProgressTracker): Promise<CleanupReport> {
  const isExpired = ({ dataExpiresAt = Infinity }: Incarnation): boolean => dataExpiresAt <= Date.now();
  return removeData(
    machine,
    progress,
    ({ ledger }) => Promise.resolve(incarnationsIn(ledger).filter(isExpired)),
    Date.now(),
  );
}
