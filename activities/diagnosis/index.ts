import { diagnoseMachine } from './describe-machine.js';
import { inspectAccount } from './inspect-account.js';
import { probeStores } from './store-probes.js';
import { terminateTwins, testRunningInstance, testTerminatedInstance } from './trial.js';

export const diagnosisActivities = {
  inspectAccount,
  probeStores,
  testRunningInstance,
  testTerminatedInstance,
  terminateTwins,
  diagnoseMachine,
};
