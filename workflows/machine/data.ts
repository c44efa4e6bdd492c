import type { CleanupReport } from '../../contract/schemas/results.js';
import { forgetData, type Incarnation, incarnationsIn, type MachineRef } from '../../model/ledger.js';
import { DEFAULT_CLEANUP } from '../../model/requests.js';
import { DATA_KINDS, isBestEffort, ofKind, resourceIds, type StoredData } from '../../model/resources.js';
import { findBootedData } from '../support/activities.js';
import { dataRemovedSignal, sendSignal } from '../support/children.js';
import { ProgressTracker } from '../support/progress.js';
import { reportOrFail, summarize } from './cleanup.js';
import { loadFromRecordOrTags } from './existing.js';
import { MachineLock } from './lock.js';
import { remains, tearDown } from './teardown.js';

/** Started by a machine's record when the data's ttl is over. */
export function expireBootstrapData(input: MachineRef & { searchable: boolean }): Promise<CleanupReport> {
  const progress = new ProgressTracker({ of: input });
  progress.identify(input);
  return progress.track(() => removeExpiredData(input, progress));
}

/** Stored data that is to be removed, and the way to take it out of the machine's ledger afterwards. */
interface DataToRemove {
  ref: MachineRef;
  data: StoredData[];
  onRemoved: (ids: string[]) => Promise<void>;
}

export async function removeBootedData(machine: MachineRef, progress: ProgressTracker): Promise<CleanupReport> {
  const booted = await findBootedData({ cluster: machine.cluster, name: machine.name });
  const chosen = booted
    ? {
        ref: { cluster: booted.cluster, name: machine.name },
        data: booted.data,
        onRemoved: (ids: string[]) => sendSignal(booted.holderId, dataRemovedSignal, ids),
      }
    : await chooseData(machine, async (lock) =>
        incarnationsIn({ ...lock.ledger, machine: await loadFromRecordOrTags(lock) }),
      );
  return removeData(chosen, progress);
}

async function removeExpiredData(machine: MachineRef, progress: ProgressTracker): Promise<CleanupReport> {
  const isExpired = ({ dataExpiresAt = Infinity }: Incarnation): boolean => dataExpiresAt <= Date.now();
  const expired = ({ ledger }: MachineLock): Promise<Incarnation[]> =>
    Promise.resolve(incarnationsIn(ledger).filter(isExpired));
  return removeData(await chooseData(machine, expired, Date.now()), progress);
}

function chooseData(
  machine: MachineRef,
  choose: (lock: MachineLock) => Promise<Incarnation[]>,
  expiredAt?: number,
): Promise<DataToRemove> {
  return MachineLock.hold(machine, { intent: 'clean' }, async (lock) => {
    const resources = (await choose(lock)).flatMap((incarnation) => incarnation.resources);
    const data = ofKind(resources, ...DATA_KINDS);
    // A launch that was left unsettled would now boot with no config.
    if (data.length > 0) for (const launch of ofKind(resources, 'launch')) launch.usableUntil = 0;
    const onRemoved = (ids: string[]): Promise<void> =>
      MachineLock.hold(lock.ref, { intent: 'clean' }, ({ ledger }) => {
        forgetData(ledger, ids, expiredAt);
        return Promise.resolve();
      });
    return { ref: lock.ref, data, onRemoved };
  });
}

/** The lock is not held while a store is called, so a store that is down cannot hold up a delete. */
async function removeData({ ref, data, onRemoved }: DataToRemove, progress: ProgressTracker): Promise<CleanupReport> {
  progress.enter('removing-data');
  const removed = await tearDown(ref, data, DEFAULT_CLEANUP, progress);
  const goneIds = removed.filter((result) => !remains(result)).flatMap(({ resource }) => resourceIds(resource));
  if (goneIds.length > 0) await onRemoved(goneIds);
  progress.enter(removed.some(remains) ? 'left-behind' : 'data-removed');
  return reportOrFail(summarize(ref, removed, ({ kind }) => isBestEffort(ref.cluster, kind)));
}
