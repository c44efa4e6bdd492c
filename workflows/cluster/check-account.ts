import { CancellationScope, executeChild, isCancellation, uuid4, workflowInfo } from '@temporalio/workflow';
import type { MachineRequest, RequestOf } from '../../contract/schemas/requests.js';
import type { Check, Machine, ResultOf } from '../../contract/schemas/results.js';
import { summary } from '../../model/display.js';
import { STAMP } from '../../model/migration.js';
import { describeLeftBehind, leftBehind } from '../../model/reports.js';
import { createMachine } from '../machine/create.js';
import { deleteMachine } from '../machine/delete.js';
import { activity, reads, writes } from '../support/activities.js';
import { isCancelled, publicFailure, throwIfCancelled } from '../support/failures.js';
import { ProgressTracker } from '../support/progress.js';
import { runRequest } from '../support/request.js';

const inspectAccount = activity('inspectAccount', reads, 'Look at the account');
const probeStores = activity('probeStores', writes, 'Write a probe to each store, and remove it');
const testRunningInstance = activity('testRunningInstance', writes, (_, id) => `Try EC2's promises on ${id}`);
const testTerminatedInstance = activity(
  'testTerminatedInstance',
  writes,
  (_, id) => `Try EC2's promises now that ${id} is terminated`,
);
const terminateTwins = activity('terminateTwins', writes, 'Terminate any instance that a replay made');

/** Reports what would stop this request in this account. A failed check does not fail the workflow. */
export function checkAccount(input: RequestOf<'checkAccount'>): Promise<ResultOf<'checkAccount'>> {
  return runRequest('checkAccount', input, async (request, progress) => {
    const throwaway = { cluster: request.cluster, name: `millwright-doctor-${uuid4().slice(0, 8)}` };

    progress.announce('looking at the account');
    const { account, checks, probes, trial } = await inspectAccount(throwaway);
    if (probes?.stores.length) {
      progress.announce('writing a probe to each store');
      checks.push(...(await CancellationScope.nonCancellable(() => probeStores(throwaway, probes))));
      throwIfCancelled();
    }
    return { account, checks: input.launch ? await withTrialLaunch(checks, trial, progress) : checks };
  });
}

/** A create waits through an outage for ever, so the trial sets its own limit. */
const LONGEST_CREATE = '10 minutes';

/** Creates one real machine, tests EC2 with it and deletes it. Returns `earlier` with those results added. */
async function withTrialLaunch(
  earlier: Check[],
  trial: MachineRequest | undefined,
  progress: ProgressTracker,
): Promise<Check[]> {
  const couldNotDelete = earlier.some(({ name, outcome }) => name === 'terminate-permission' && outcome === 'failed');
  if (!trial || couldNotDelete) {
    const detail = trial
      ? 'the worker could not delete the machine again'
      : 'it copies a machine or pool of the request that has passed launch-permission, and none has';
    return [...earlier, { name: 'trial-launch', outcome: 'skipped', detail }];
  }

  progress.announce(`launching ${trial.name}`);
  const { check, machine } = await launch(trial);
  const wasCancelled = isCancelled();
  const tested = await CancellationScope.nonCancellable(() =>
    testAndDelete(trial, wasCancelled ? undefined : machine?.instanceId, progress),
  );
  throwIfCancelled();
  // Drops the checks that were skipped for lack of an instance, and that the trial has now run.
  const isAnswered = ({ name, outcome }: Check): boolean =>
    outcome === 'skipped' && tested.some((later) => later.name === name);
  return [...earlier.filter((one) => !isAnswered(one)), check, ...tested];
}

async function launch(trial: MachineRequest): Promise<{ check: Check; machine?: Machine }> {
  const name = 'trial-launch';
  try {
    const machine = await CancellationScope.withTimeout(LONGEST_CREATE, () =>
      executeChild<typeof createMachine>('createMachine', {
        workflowId: `millwright/doctor/${workflowInfo().runId}/create`,
        staticSummary: summary(`Create trial machine ${trial.name} of cluster ${trial.cluster.name}`),
        args: [trial],
        memo: STAMP,
        parentClosePolicy: 'REQUEST_CANCEL',
      }),
    );
    const { instanceId, instanceType, availabilityZone } = machine;
    const detail = `${trial.name} ran as ${instanceId}, ${instanceType} in ${availabilityZone}`;
    return { check: { name, outcome: 'ok', detail }, machine };
  } catch (error) {
    const detail = isCancellation(error) ? `${trial.name} was not running after ${LONGEST_CREATE}` : messageOf(error);
    return { check: { name, outcome: 'failed', detail } };
  }
}

/** Without an instance `id`, this skips the tests and still deletes, since a failed create may have left something. */
async function testAndDelete(
  trial: MachineRequest,
  id: string | undefined,
  progress: ProgressTracker,
): Promise<Check[]> {
  const ref = { cluster: trial.cluster, name: trial.name };
  progress.announce(`testing EC2 with ${trial.name}`);
  const running = id ? await testRunningInstance(trial, id) : undefined;

  progress.announce(`deleting ${trial.name}`);
  const problem = await executeChild<typeof deleteMachine>('deleteMachine', {
    workflowId: `millwright/doctor/${workflowInfo().runId}/delete`,
    staticSummary: summary(`Delete trial machine ${trial.name} of cluster ${trial.cluster.name}`),
    args: [{ ...ref, rollout: { hooks: false } }],
    memo: STAMP,
    parentClosePolicy: 'ABANDON',
  }).then(() => undefined, messageOf);

  const ended = id && !problem ? await testTerminatedInstance(ref, id, running?.launch) : undefined;
  const tests = [running ?? [], ended ?? []].flat();
  const known = tests.flatMap(({ twins }) => twins);
  const twins = id ? await terminateTwins(ref, id, known) : [];
  const stuck = leftBehind(twins);
  const problems = [problem ?? [], stuck.length > 0 ? `Terminate ${describeLeftBehind(stuck)}.` : []].flat();
  const gone = [trial.name, ...twins.map((twin) => `its twin ${twin.id}`)].join(' and ');
  return [
    ...tests.flatMap(({ checks }) => checks),
    problems.length > 0
      ? { name: 'trial-cleanup', outcome: 'failed', detail: `${trial.name} still costs money. ${problems.join(' ')}` }
      : { name: 'trial-cleanup', outcome: 'ok', detail: `deleted ${gone}` },
  ];
}

function messageOf(error: unknown): string {
  return (publicFailure(error) as Error).message;
}
