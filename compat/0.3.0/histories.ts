// What is needed in order to read the histories of releases up to 0.3.0.

const RENAMED = new Map([
  ['awaitVerdict', 'awaitPreflight'],
  ['checkBootstrapData', 'admitBatch'],
  ['createMember', 'createInBatch'],
  ['deleteMember', 'deleteInBatch'],
  ['findClusterMachines', 'fenceAndListMachines'],
  ['reviewReplacement', 'planReplacement'],
]);

/** Today's name for an activity or a child workflow that the migration looks for. */
export function todaysNameOf(recorded: string): string {
  return RENAMED.get(recorded) ?? recorded;
}
