import { expect, test } from 'vitest';
import { launchesOf } from '../support/outcomes.js';
import { ignition, machine, noise } from '../support/requests.js';
import { useRig } from '../support/use-rig.js';
import { failureOf, FOR_EVER, until } from '../support/waiting.js';

const rig = useRig();

const named = (...names) => names.map((name) => machine({ name, store: 'ignition-inline' }));
const liveNames = (cluster) =>
  launchesOf(rig, cluster)
    .filter(({ terminatedAt }) => !terminatedAt)
    .map(({ tags }) => tags.Name)
    .sort();
const outcomesIn = ({ details }) => details.machines.map(({ name, outcome }) => `${name} ${outcome}`);
const refuseLaunchOf = (name) =>
  rig.proxy.inject({
    action: 'RunInstances',
    match: ({ params }) => Object.values(params).includes(name),
    fault: { error: 'VcpuLimitExceeded' },
  });
const untilAllStarting = (operation) =>
  until(async () => {
    const { machines } = await operation.progress();
    return machines.length > 0 && machines.every(({ phase }) => phase === 'starting');
  });

test('machines share one config, which no history but the first holds, and their lookups', async () => {
  const cluster = rig.cluster();
  const text = ignition(noise(300_000));
  const machines = ['a', 'b', 'c'].map((name) => ({ ...machine({ name }), bootstrap: undefined }));
  const create = await rig.millwright.start('createMachines', {
    cluster,
    machines,
    bootstrap: { format: 'ignition', text },
  });

  expect((await create.result()).machines.map(({ name, state }) => `${name} ${state}`)).toEqual([
    'a running',
    'b running',
    'c running',
  ]);
  for (const { id } of (await rig.holdings()).filter(({ kind }) => kind === 'object')) {
    const [, Bucket, Key] = /^s3:\/\/([^/]+)\/(.*)/.exec(id);
    expect(await (await rig.aws.s3.getObject({ Bucket, Key })).Body.transformToString()).toBe(text);
  }
  expect(['PutObject', 'DescribeImages', 'DescribeSubnets'].map(rig.proxy.count)).toEqual([
    3,
    1,
    cluster.subnets.length,
  ]);

  const large = [];
  for await (const { workflowId, type } of rig.temporal.workflow.list({ query: `TaskQueue = '${rig.taskQueue}'` })) {
    const { historySize } = await rig.temporal.workflow.getHandle(workflowId).describe();
    if (historySize > 150_000) large.push(type);
  }
  expect(large).toEqual(['createMachines']);
});

test("one machine's bad request or data stops them all before anything is made", async () => {
  const cluster = rig.cluster();
  const problemsOf = async (bad) => {
    const { cause } = await failureOf(
      (await rig.startRaw('createMachines', { cluster, machines: [machine(), bad] })).result(),
    );
    expect(cause.type).toBe('InvalidRequest');
    return cause.details[0].problems.map(({ path }) => path);
  };

  expect(await problemsOf(machine())).toEqual(['machines[1].name']);
  expect(await problemsOf(machine({ name: 'b', bootstrap: { text: 'not JSON' } }))).toEqual(['machines[1].bootstrap']);
  expect(rig.proxy.count(({ write }) => write)).toBe(0);
});

test('what only AWS can refuse fails that machine alone, and is named by its place in the batch', async () => {
  const machines = [...named('a'), machine({ name: 'b', spec: { ami: { id: 'ami-00000000' } } })];
  const error = await failureOf(rig.millwright.createMachines({ cluster: rig.cluster(), machines }));

  expect(error).toMatchObject({ type: 'InvalidRequest', details: { problems: [{ path: 'machines[1].spec.ami.id' }] } });
  expect(outcomesIn(error)).toEqual(['a created', 'b failed']);
});

test('by default the good machines are kept, and running it again makes only the rest', async () => {
  const batch = { cluster: rig.cluster(), machines: named('a', 'b', 'c') };
  refuseLaunchOf('b');

  const error = await failureOf(rig.millwright.createMachines(batch));
  expect(error.type).toBe('QuotaExceeded');
  expect(outcomesIn(error)).toEqual(['a created', 'b failed', 'c created']);

  const { machines } = await rig.millwright.createMachines(batch);
  expect(machines[0]).toEqual(error.details.machines[0].machine);
  expect(launchesOf(rig, batch.cluster)).toHaveLength(3);
});

test('rollback removes the machines that this run made, and no others', async () => {
  const cluster = rig.cluster();
  await rig.millwright.createMachines({ cluster, machines: named('a') });
  refuseLaunchOf('c');

  const batch = { cluster, machines: named('a', 'b', 'c'), onFailure: 'rollback' };
  expect(outcomesIn(await failureOf(rig.millwright.createMachines(batch)))).toEqual([
    'a existing',
    'b rolled-back',
    'c failed',
  ]);
  expect(liveNames(cluster)).toEqual(['a']);
});

test('a cancel undoes the machines that are in flight', async () => {
  rig.proxy.configure({ pendingMs: FOR_EVER });
  const create = await rig.millwright.start('createMachines', { cluster: rig.cluster(), machines: named('a', 'b') });
  await untilAllStarting(create);
  await create.cancel();

  expect(await failureOf(create.result())).toMatchObject({ type: 'Canceled' });
  expect(await rig.kinds()).toEqual([]);
});

test('after a cancel, progress names what the rollback left', async () => {
  rig.proxy.configure({ pendingMs: FOR_EVER });
  rig.proxy.inject({ action: 'DeleteSecret', fault: 'denied' });
  const machines = [machine({ store: 'secrets-manager' })];
  const create = await rig.millwright.start('createMachines', { cluster: rig.cluster(), machines });
  await untilAllStarting(create);
  await create.cancel();

  expect(await failureOf(create.result())).toMatchObject({ type: 'Canceled' });
  const [secret] = await rig.holdings();
  expect((await create.progress()).machines).toMatchObject([{ detail: expect.stringContaining(secret.id) }]);
});

test('deleting one machine of a batch in flight stops that one alone', async () => {
  const cluster = rig.cluster();
  rig.proxy.configure({ pendingMs: FOR_EVER });
  const create = await rig.millwright.start('createMachines', { cluster, machines: named('a', 'b') });
  await rig.millwright.deleteMachine({ cluster, name: 'b' });
  rig.proxy.configure({ pendingMs: 0 });

  const error = await failureOf(create.result());
  expect([error.type, ...outcomesIn(error)]).toEqual(['Aborted', 'a created', 'b failed']);
  expect(liveNames(cluster)).toEqual(['a']);
});

test('deleteCluster stops a batch in flight, with the machines whose turn has not come', async () => {
  const cluster = rig.cluster();
  const machines = named(...Array.from({ length: 16 }, (_, index) => `m${index}`));
  rig.proxy.configure({ pendingMs: FOR_EVER });
  const create = await rig.millwright.start('createMachines', { cluster, machines });
  await rig.proxy.waitFor('RunInstances');

  await rig.millwright.deleteCluster({ cluster });
  expect(await rig.kinds()).toEqual([]);
  expect(await failureOf(create.result())).toMatchObject({ type: 'Aborted' });
  expect(liveNames(cluster)).toEqual([]);
});

test('one protected instance does not fail the termination of those beside it', async () => {
  const cluster = rig.cluster();
  const { machines } = await rig.millwright.createMachines({ cluster, machines: named('a', 'b', 'c', 'd') });
  const InstanceId = machines[1].instanceId;
  await rig.aws.ec2.modifyInstanceAttribute({ InstanceId, DisableApiTermination: { Value: true } });

  const error = await failureOf(rig.millwright.deleteCluster({ cluster }));
  expect(error).toMatchObject({ type: 'CleanupIncomplete', message: expect.stringContaining(InstanceId) });
  expect(liveNames(cluster)).toEqual(['b']);

  await rig.millwright.deleteCluster({ cluster, force: true });
  expect(await rig.kinds()).toEqual([]);
});

test('an empty batch succeeds', async () => {
  expect(await rig.millwright.createMachines({ cluster: rig.cluster(), machines: [] })).toEqual({ machines: [] });
});

test('a group asks Temporal to start only a few machines at a time', async () => {
  const cluster = rig.cluster();
  await rig.millwright.createMachines({ cluster, machines: named(...'abcdefgh') });
  await rig.millwright.deleteMachines({ cluster, names: [...'abcdefgh'] });

  const mostAtOnce = {};
  const query = `WorkflowType IN ('createGroup', 'deleteGroup') AND TaskQueue = '${rig.taskQueue}'`;
  for await (const { workflowId, type } of rig.temporal.workflow.list({ query })) {
    let unconfirmed = 0;
    for (const event of (await rig.temporal.workflow.getHandle(workflowId).fetchHistory()).events) {
      if (event.startChildWorkflowExecutionInitiatedEventAttributes) unconfirmed++;
      if (event.childWorkflowExecutionStartedEventAttributes) unconfirmed--;
      mostAtOnce[type] = Math.max(mostAtOnce[type] ?? 0, unconfirmed);
    }
  }
  expect(mostAtOnce).toEqual({ createGroup: 5, deleteGroup: 5 });
});

test('while AWS is failing, a batch starts no more machines than it prepares at once', async () => {
  const cluster = rig.cluster();
  const machines = Array.from({ length: 14 }, (_, index) => machine({ name: `m${index}`, store: 'ignition-inline' }));
  const match = ({ params }) => Object.values(params).includes('tag:millwright/machine');
  const outage = rig.proxy.inject({ action: 'DescribeInstances', match, times: Infinity, fault: '500' });
  const create = await rig.millwright.start('createMachines', { cluster, machines });

  const waiting = async () => (await create.progress()).machines.filter(({ detail }) => detail?.includes('AWS')).length;
  await until(async () => (await waiting()) >= 12);
  const query = `WorkflowType = 'createInBatch' AND TaskQueue = '${rig.taskQueue}' AND ExecutionStatus = 'Running'`;
  expect((await rig.temporal.workflow.count(query)).count).toBe(12);

  outage.remove();
  expect((await create.result()).machines).toHaveLength(14);
});
