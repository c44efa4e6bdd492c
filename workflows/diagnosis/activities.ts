import { activity, reads, writes } from '../support/activities.js';

export const inspectAccount = activity('inspectAccount', reads, 'Look at the account');
export const probeStores = activity('probeStores', writes, 'Write a probe to each store, and remove it');
export const testRunningInstance = activity('testRunningInstance', writes, (_, id) => `Try EC2's promises on ${id}`);
export const testTerminatedInstance = activity(
  'testTerminatedInstance',
  writes,
  (_, id) => `Try EC2's promises now that ${id} is terminated`,
);
export const terminateTwins = activity('terminateTwins', writes, 'Terminate any instance that a replay made');
export const diagnoseMachine = activity('diagnoseMachine', reads, ({ name }) => `Ask AWS how ${name} is`);
