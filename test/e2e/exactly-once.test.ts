import { describe, expect, test } from 'vitest';
import { launchesOf, outcomesOf } from '../support/outcomes.js';
import { request } from '../support/requests.js';
import { useRig } from '../support/use-rig.js';
import { failureOf, FOR_EVER, until, untilProgress } from '../support/waiting.js';

const rig = useRig();

const idsOf = (cluster) => launchesOf(rig, cluster).map(({ instanceId }) => instanceId);
const start = (cluster, options?) => rig.millwright.start('createMachine', request(cluster, options));

describe('a launch whose reply is lost', () => {
  test('ends with one instance, though reads lag', async () => {
    const cluster = rig.cluster();
    rig.proxy.configure({ lagMs: 1000 });
    rig.proxy.inject({ action: 'RunInstances', times: 2, fault: 'lose-reply' });

    const { instanceId } = await rig.millwright.createMachine(request(cluster));
    expect(idsOf(cluster)).toEqual([instanceId]);
  });

  test('does not move to a fallback when the replay is refused for capacity', async () => {
    const cluster = rig.cluster();
    rig.proxy.configure({ lagMs: 1000 });
    rig.proxy.inject({ action: 'RunInstances', fault: 'lose-reply' });
    const refusal = { error: 'InsufficientInstanceCapacity', status: 500 };
    rig.proxy.inject({
      action: 'RunInstances',
      match: ({ params }) => params.InstanceType === 'm5.large',
      times: Infinity,
      fault: refusal,
    });

    const fallbacks = [{ instanceType: 'm5.xlarge', subnet: rig.network.subnets[1] }];
    const made = await rig.millwright.createMachine(request(cluster, { fallbacks }));
    expect(made.instanceType).toBe('m5.large');
    expect(idsOf(cluster)).toEqual([made.instanceId]);
  });

  test('is found and terminated by a delete that comes before any read shows it', async () => {
    const cluster = rig.cluster();
    rig.proxy.configure({ lagMs: 1500 });
    const lost = rig.proxy.inject({ action: 'RunInstances', times: Infinity, fault: 'lose-reply' });
    const create = await start(cluster);
    await lost.hit;

    await rig.millwright.deleteMachine({ cluster, name: 'm0' });
    expect(await rig.kinds()).toEqual(['bucket']);
    expect(await failureOf(create.result())).toMatchObject({ type: 'Aborted' });
    expect(idsOf(cluster)).toHaveLength(1);
  });

  test('keeps a delete from reporting success while it cannot be settled', async () => {
    const cluster = rig.cluster();
    const lost = rig.proxy.inject({ action: 'RunInstances', times: Infinity, fault: 'lose-reply' });
    rig.proxy.configure({ lagMs: FOR_EVER });
    await start(cluster);
    await lost.hit;

    const error = await failureOf(
      rig.millwright.deleteMachine({ cluster, name: 'm0', timeouts: { cleanup: '300ms' } }),
    );
    expect(error.type).toBe('CleanupIncomplete');
    expect(outcomesOf(error.details.cleanup)).toEqual(['launch left-behind']);

    await rig.proxy.reset();
    expect(outcomesOf(await rig.millwright.deleteMachine({ cluster, name: 'm0' }))).toEqual(['instance deleted']);
    expect(await rig.kinds()).toEqual(['bucket']);
  });
});

test('a worker killed just after launch leaves one instance, which the next worker returns', async () => {
  const cluster = rig.cluster();
  rig.proxy.configure({ lagMs: 1000 });
  const crash = rig.proxy.inject({ action: 'RunInstances', fault: { after: () => rig.worker.kill() } });
  const create = await rig.millwright.start('createMachine', request(cluster));
  await crash.hit;
  await rig.worker.exited;

  await rig.addWorker();
  expect([(await create.result()).instanceId]).toEqual(idsOf(cluster));
});

describe('a repeated create', () => {
  test('returns the same machine and writes nothing, whatever its bootstrap data and spelt-out defaults', async () => {
    const cluster = rig.cluster();
    const first = await rig.millwright.createMachine(request(cluster));
    await rig.proxy.reset();

    const spec = { tenancy: 'default', instanceMetadataOptions: { httpTokens: 'required' } };
    expect(await rig.millwright.createMachine(request(cluster, { marker: 'other', spec }))).toEqual({
      ...first,
      warnings: [expect.stringContaining('other bootstrap data')],
    });
    expect(rig.proxy.count(({ write }) => write)).toBe(0);
  });

  test('is a Conflict if the spec or role differs, and the machine stays', async () => {
    const cluster = rig.cluster();
    await rig.millwright.createMachine(request(cluster));

    for (const change of [{ spec: { instanceType: 'm5.xlarge' } }, { role: 'control-plane' }]) {
      expect(await failureOf(rig.millwright.createMachine(request(cluster, change)))).toMatchObject({
        type: 'Conflict',
      });
    }
    expect(await rig.kinds()).toEqual(['bucket', 'instance', 'object']);
  });

  test.each(['stopInstances', 'terminateInstances'])(
    'is a Conflict after %s, until the machine is deleted',
    async (call) => {
      const cluster = rig.cluster();
      const { instanceId } = await rig.millwright.createMachine(request(cluster));
      await rig.aws.ec2[call]({ InstanceIds: [instanceId] });

      const error = await failureOf(rig.millwright.createMachine(request(cluster)));
      expect(error).toMatchObject({ type: 'Conflict', message: expect.stringContaining('Delete the machine first') });
      expect(idsOf(cluster)).toEqual([instanceId]);

      await rig.millwright.deleteMachine({ cluster, name: 'm0' });
      await rig.millwright.createMachine(request(cluster));
      expect(await rig.kinds()).toEqual(['bucket', 'instance', 'object']);
    },
  );
});

test('concurrent creates share one instance', async () => {
  const cluster = rig.cluster();
  rig.proxy.configure({ lagMs: 500 });

  const machines = await Promise.all([1, 2, 3, 4].map(() => rig.millwright.createMachine(request(cluster))));
  expect(new Set(machines.map(({ instanceId }) => instanceId))).toEqual(new Set(idsOf(cluster)));
  expect(await rig.kinds()).toEqual(['bucket', 'instance', 'object']);
});

test('the same name in another cluster or region is another machine', async () => {
  const cluster = rig.cluster();
  const other = { ...cluster, name: `${cluster.name}-2` };
  const store = 'ignition-inline';
  await Promise.all([cluster, other].map((each) => rig.millwright.createMachine(request(each, { store }))));

  expect(
    await rig.millwright.deleteMachine({ cluster: { ...cluster, region: 'eu-west-1' }, name: 'm0' }),
  ).toMatchObject({ resources: [] });
  await rig.millwright.deleteMachine({ cluster, name: 'm0' });
  expect(await rig.holdings()).toEqual([{ kind: 'instance', id: idsOf(other)[0] }]);
});

test('a name is free straight after its delete, and its data has a new name', async () => {
  const cluster = rig.cluster();
  rig.proxy.configure({ lagMs: 500 });
  const store = 'secrets-manager';
  await rig.millwright.createMachine(request(cluster, { store }));
  const before = await rig.holdings();
  await rig.millwright.deleteMachine({ cluster, name: 'm0' });

  await rig.millwright.createMachine(request(cluster, { store }));
  const after = await rig.holdings();
  expect(after.map(({ kind }) => kind)).toEqual(['instance', 'secret']);
  expect(after.filter(({ id }) => before.some((earlier) => earlier.id === id))).toEqual([]);
});

test('the longest name works', async () => {
  const cluster = rig.cluster();
  const name = `${'n'.repeat(250)}.00`;
  await rig.millwright.createMachine(request(cluster, { name, store: 'secrets-manager' }));
  expect((await rig.millwright.listMachines({ cluster })).machines).toMatchObject([{ name }]);
  await rig.millwright.deleteCluster({ cluster });
  expect(await rig.kinds()).toEqual([]);
});

describe('a create in flight', () => {
  test('is stopped by a delete, which leaves nothing', async () => {
    const cluster = rig.cluster();
    rig.proxy.configure({ pendingMs: FOR_EVER });
    const create = await start(cluster);
    await untilProgress(create, /^starting/);

    await rig.millwright.deleteMachine({ cluster, name: 'm0' });
    expect(await rig.kinds()).toEqual(['bucket']);
    expect(await failureOf(create.result())).toMatchObject({ type: 'Aborted' });
  });

  test('is stopped by a delete that follows it at once', async () => {
    const cluster = rig.cluster();
    rig.proxy.configure({ pendingMs: FOR_EVER });
    const create = await start(cluster, { store: 'secrets-manager' });
    await rig.millwright.deleteMachine({ cluster, name: 'm0' });

    expect(await failureOf(create.result())).toMatchObject({ type: 'Aborted' });
    expect(await rig.kinds()).toEqual([]);
  });

  test('is stopped by a delete that overtakes it on the way to the lock', async () => {
    const cluster = rig.cluster();
    const identity = { roleArn: `arn:aws:iam::${rig.account}:role/slow` };
    const held = rig.proxy.inject({
      action: 'AssumeRole',
      fault: { before: () => rig.millwright.deleteMachine({ cluster, name: 'm0' }) },
    });

    expect(await failureOf(rig.millwright.createMachine(request({ ...cluster, identity })))).toMatchObject({
      type: 'Aborted',
    });
    expect(held.hits).toBe(1);
    expect(await rig.kinds()).toEqual([]);
  });

  test('undoes its work when canceled', async () => {
    const cluster = rig.cluster();
    rig.proxy.configure({ pendingMs: FOR_EVER, lagMs: 1000 });
    const create = await start(cluster);
    await untilProgress(create, /^starting/);
    await create.cancel();

    expect(await failureOf(create.result())).toMatchObject({ type: 'Canceled' });
    expect((await rig.temporal.workflow.getHandle(create.workflowId).describe()).status.name).toBe('CANCELLED');
    expect(await rig.kinds()).toEqual(['bucket']);
  });

  test('carries on when one that only joined it is canceled', async () => {
    const cluster = rig.cluster();
    rig.proxy.configure({ pendingMs: FOR_EVER });
    const owner = await start(cluster);
    await untilProgress(owner, /^starting/);
    const joiner = await start(cluster);
    await untilProgress(joiner, /waiting for another create/);

    await joiner.cancel();
    expect(await failureOf(joiner.result())).toMatchObject({ type: 'Canceled' });
    rig.proxy.configure({ pendingMs: 0 });
    expect(idsOf(cluster)).toEqual([(await owner.result()).instanceId]);
    expect(await rig.kinds()).toEqual(['bucket', 'instance', 'object']);
  });
});

test('a create that comes during a delete waits for the termination, and then makes a new machine', async () => {
  const cluster = rig.cluster();
  const old = await rig.millwright.createMachine(request(cluster));
  rig.proxy.configure({ shuttingDownMs: FOR_EVER });
  const remove = await rig.millwright.start('deleteMachine', { cluster, name: 'm0' });
  await until(() => rig.proxy.count('TerminateInstances'));
  const create = await start(cluster);
  await untilProgress(create, /waiting for another delete/);
  expect(idsOf(cluster)).toEqual([old.instanceId]);

  rig.proxy.configure({ shuttingDownMs: 0 });
  await remove.result();
  const fresh = await create.result();
  expect(idsOf(cluster)).toEqual([old.instanceId, fresh.instanceId]);
});
