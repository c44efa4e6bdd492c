import { expect, test } from 'vitest';
import { launchesOf } from '../support/outcomes.js';
import { machine, request } from '../support/requests.js';
import { useRig } from '../support/use-rig.js';
import { failureOf, until } from '../support/waiting.js';

const rig = useRig({ MILLWRIGHT_RATE_LIMITS: '' });

const store = 'ignition-inline';
const machinesNamed = (prefix, count) => Array.from({ length: count }, (_, n) => machine({ name: prefix + n, store }));
const throttled = () => rig.proxy.count(({ code }) => code === 'RequestLimitExceeded');

test("a worker keeps within EC2's launch rate, and shares its describes", async () => {
  rig.proxy.configure({ rateLimits: true, pendingMs: 1000 });
  const cluster = rig.cluster();
  await rig.millwright.createMachines({ cluster, machines: machinesNamed('m', 12) });
  await rig.millwright.deleteCluster({ cluster });

  expect(throttled()).toBeLessThanOrEqual(1);
  const batched = (action, key) => rig.proxy.count((call) => call.action === action && key in call.params);
  expect(batched('DescribeInstances', 'Filter.1.Value.2')).toBeGreaterThan(0);
  expect(batched('TerminateInstances', 'InstanceId.2')).toBeGreaterThan(0);
});

test("when something else uses up the account's limit, launches slow down and none fails", async () => {
  const others = rig.proxy.inject({ action: 'RunInstances', times: 3, fault: 'throttle' });
  const cluster = rig.cluster();
  await rig.millwright.createMachines({ cluster, machines: machinesNamed('m', 2) });

  const times = rig.proxy.calls.filter(({ action }) => action === 'RunInstances').map(({ at }) => at);
  expect(others.hits).toBe(3);
  expect(times.at(-1) - times.at(-2)).toBeGreaterThan(900);
  expect(launchesOf(rig, cluster)).toHaveLength(2);
});

test('a delete does not wait behind a queue of launches', async () => {
  await rig.replaceWorker({ MILLWRIGHT_RATE_LIMITS: 'RunInstances=1/0.001' });
  const cluster = rig.cluster();
  await rig.millwright.createMachine(request(cluster, { store }));
  const queued = await rig.millwright.start('createMachines', { cluster, machines: machinesNamed('q', 4) });
  const members = `TaskQueue = '${rig.taskQueue}' AND WorkflowType = 'createInBatch' AND ExecutionStatus = 'Running'`;
  await until(async () => (await rig.temporal.workflow.count(members)).count === 4);

  await rig.millwright.deleteMachine({ cluster, name: 'm0' });
  expect(await rig.kinds()).toEqual([]);
  await rig.millwright.deleteCluster({ cluster });
  expect(await failureOf(queued.result())).toMatchObject({ type: 'Aborted' });
  expect(launchesOf(rig, cluster)).toHaveLength(1);
});

test("one cluster's queue of launches does not hold up another's", async () => {
  await rig.replaceWorker({ MILLWRIGHT_RATE_LIMITS: 'RunInstances=1/1' });
  const [busy, other] = [rig.cluster(), rig.cluster()];
  const queued = await rig.millwright.start('createMachines', { cluster: busy, machines: machinesNamed('q', 30) });
  await until(() => launchesOf(rig, busy).length >= 3);
  await rig.millwright.createMachine(request(other, { store }));

  expect(launchesOf(rig, busy).length).toBeLessThan(20);
  await rig.millwright.deleteCluster({ cluster: busy });
  expect(await failureOf(queued.result())).toMatchObject({ type: 'Aborted' });
});
