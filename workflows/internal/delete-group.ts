import type { CleanupReport } from '../../contract/schemas/results.js';
import { RELEASE } from '../../model/messages.js';
import type { Group, MachineResult } from '../cluster/groups.js';
import { aboutMachine, runGroup } from '../cluster/run-group.js';
import { type MachineToRemove, phasesOf, type SharedCleanup } from '../machine/delete.js';
import { attributesFor, startOwnChild } from '../support/children.js';
import type { deleteInBatch } from './delete-in-batch.js';

const DELETING_AT_ONCE = 300;

/** Deletes up to a hundred machines side by side. */
export function deleteGroup({
  members: machines,
  groups,
  ...shared
}: Group<MachineToRemove> & SharedCleanup): Promise<MachineResult<CleanupReport>[]> {
  return runGroup(machines, { atOnce: DELETING_AT_ONCE, groups, ...phasesOf(machines[0]) }, (machine) =>
    startOwnChild<typeof deleteInBatch>(
      'deleteMember',
      { ...shared, ...machine, release: RELEASE },
      aboutMachine('delete', machine.name, attributesFor(shared)),
    ),
  );
}
