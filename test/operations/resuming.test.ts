import { join } from 'node:path';
import { expect, test } from 'vitest';
import { folderWith, runCommand, startProgram } from '../support/command.js';
import { balancedCluster, bare, idsOf, liveOf, masters, pool } from '../support/fleets.js';
import { launchesOf } from '../support/outcomes.js';
import { machine, request } from '../support/requests.js';
import { useRig } from '../support/use-rig.js';
import { failureOf, FOR_EVER, until, untilProgress } from '../support/waiting.js';

const rig = useRig();

const FOUR = ['a', 'b', 'c']
  .map((name) => machine({ name }))
  .concat(machine({ name: 'd', spec: { instanceType: 'm5.xlarge' } }));

test('a key joins its run, returns its result for good, and is a Conflict with any other request', async () => {
  const cluster = rig.cluster();
  const key = `${cluster.name}/create`;
  rig.proxy.configure({ pendingMs: FOR_EVER });
  const [first, second] = await Promise.all(
    [1, 2].map((n) => rig.millwright.start('createMachine', { ...request(cluster), by: `try ${n}` }, { key })),
  );
  expect([second.workflowId, second.runId]).toEqual([`key/${key}`, first.runId]);
  rig.proxy.configure({ pendingMs: 0 });
  const made = await second.result();

  await rig.millwright.deleteMachine({ cluster, name: 'm0' });
  expect(await rig.millwright.createMachine(request(cluster), { key })).toEqual(made);
  const others = [
    rig.millwright.createMachine(request(cluster, { marker: 'other' }), { key }),
    rig.millwright.createMachine(request(cluster, { spec: { instanceType: 'm5.xlarge' } }), { key }),
    rig.millwright.deleteCluster({ cluster }, { key }),
    rig.millwright.deleteCluster({ cluster }, { key: '' }),
  ];
  expect((await Promise.all(others.map(failureOf))).map(({ type, message }) => `${type}: ${message}`)).toEqual([
    expect.stringMatching(/^Conflict.*differs in bootstrap/),
    expect.stringMatching(/^Conflict.*differs in spec/),
    expect.stringMatching(/^Conflict.*a createMachine/),
    expect.stringMatching(/^InvalidRequest: key/),
  ]);
  expect(launchesOf(rig, cluster)).toHaveLength(1);
});

test.each(['fails', 'is canceled'])(
  'a batch that is sent again under its key leaves nothing when it %s',
  async (ending) => {
    const cluster = rig.cluster();
    rig.faults.noCapacity({ instanceType: 'm5.xlarge' });
    const machines = FOUR.map((one) => ({ ...one, timeouts: { capacity: ending === 'fails' ? '4s' : '10m' } }));
    const send = () =>
      rig.millwright.start('createMachines', { cluster, machines, onFailure: 'rollback' }, { key: cluster.name });
    await send();
    await until(() => liveOf(rig, cluster).length === 3);
    const retry = await send();
    if (ending !== 'fails') await retry.cancel();
    expect((await failureOf(retry.result())).type).toBe(ending === 'fails' ? 'NoCapacity' : 'Canceled');
    expect(liveOf(rig, cluster)).toEqual([]);
  },
);

test('with no key, a retry says which create it is waiting for', async () => {
  const cluster = rig.cluster();
  rig.proxy.configure({ pendingMs: FOR_EVER });
  const send = () => rig.millwright.start('createMachines', { cluster, machines: FOUR.slice(0, 2) });
  await untilProgress(await send(), /^starting/);
  const retry = await send();
  await untilProgress(retry, /^queued: waiting for another create/);
  rig.proxy.configure({ pendingMs: 0 });
  expect((await retry.result()).machines).toHaveLength(2);
});

test('--key resumes a create, an apply and a delete, and asks nothing the second time', async () => {
  const cluster = rig.cluster();
  const files = { cluster, machines: [machine()], pools: [pool({ replicas: 1 })] };
  const run = (words, input = files) =>
    runCommand(`${words} -f - --json --key ${cluster.name}-${words.split(' ')[0]}`, rig.settings, input);
  const grown = { ...files, pools: [pool({ replicas: 2 })] };
  const firsts = [await run('create'), await run('apply --yes', grown), await run('delete --yes')];
  const seconds = [await run('create'), await run('apply', grown), await run('delete')];
  expect(seconds.map(({ code, stdout }) => [code, stdout])).toEqual(firsts.map(({ stdout }) => [0, stdout]));
  expect([launchesOf(rig, cluster).length, liveOf(rig, cluster)]).toEqual([3, []]);
  expect(JSON.parse((await run('apply --yes')).stdout).error.type).toBe('Conflict');
});

test('installer.js can be killed at each of its steps, and run again', async () => {
  const network = join(folderWith({ 'network.json': { cluster: rig.network } }), 'network.json');
  const start = () => startProgram([process.execPath, 'installer.js', 'openshift', network], rig.settings);
  const killedAt = [
    /Following/,
    'RunInstances',
    /is running/,
    'DescribeTargetHealth',
    /is healthy/,
    'TerminateInstances',
    /instance i-/,
    'DeleteBucket',
  ];
  const seen = Object.fromEntries(
    killedAt.map((point) => [point, typeof point === 'string' && rig.proxy.waitFor(point)]),
  );
  for (const point of killedAt) {
    const installer = start();
    await Promise.race([seen[point] || installer.untilPrinted(point).catch(() => undefined), installer.ended]);
    installer.child.kill('SIGKILL');
    expect((await installer.ended).stderr).toBe('');
  }
  expect(await start().ended).toMatchObject({ code: 0, stderr: '' });
  expect(launchesOf(rig, { name: 'example' })).toHaveLength(4);
  expect(await rig.kinds()).toEqual([...Array(3).fill('instance'), ...Array(6).fill('target')]);
  await runCommand(`delete-cluster -f openshift ${network} --yes`, rig.settings);
});

test('awaitHealthy waits for status checks, balancers and pools, and says what it still waits for', async () => {
  const cluster = balancedCluster(rig);
  rig.proxy.configure({ newInstances: { targetHealth: 'Target.FailedHealthChecks', console: 'no etcd' } });
  await rig.millwright.applyCluster({ cluster, machines: masters({}, ['m0']), pools: [pool({ replicas: 1 })] });
  const [master, member] = idsOf(rig, cluster);
  const failure = await failureOf(rig.millwright.awaitHealthy({ cluster: bare(cluster), timeout: '1s' }));
  expect(failure).toMatchObject({ type: 'Timeout', message: expect.stringMatching(/m0 is unhealthy in /) });
  expect(await rig.millwright.openConsole(failure.details.console)).toBe('no etcd');
  expect((await rig.millwright.awaitHealthy({ cluster, names: ['workers'] })).machines).toMatchObject([
    { instanceId: member },
  ]);

  rig.proxy.setCondition(member, { instanceStatus: 'impaired' });
  const waiting = await rig.millwright.start('awaitHealthy', { cluster });
  rig.proxy.setCondition(master, { targetHealth: undefined });
  await until(async () => /^workers-\w+ is impaired/.test((await waiting.progress()).detail));
  rig.proxy.setCondition(member, { instanceStatus: 'ok' });
  expect((await waiting.result()).machines).toHaveLength(2);
  expect((await runCommand(`await-healthy m0 --cluster ${cluster.name}`, rig.settings)).code).toBe(0);

  await rig.aws.ec2.stopInstances({ InstanceIds: [master] });
  const hopeless = [{ cluster }, { cluster, names: ['typo'] }, { cluster: rig.cluster() }];
  const failures = await Promise.all(hopeless.map((one) => failureOf(rig.millwright.awaitHealthy(one))));
  expect(failures.map(({ type }) => type)).toEqual(['Conflict', 'InvalidRequest', 'InvalidRequest']);
});

test.each(['createMachines', 'applyCluster'])(
  '%s names the machines that were made with other data',
  async (workflow) => {
    const cluster = rig.cluster();
    const namedBy = async (machines) =>
      JSON.stringify(await rig.millwright[workflow]({ cluster, machines })).match(
        /\w+(?= was made with other bootstrap data)/g,
      );
    await namedBy(masters({}, ['m0', 'm1']));
    expect(await namedBy(masters({ marker: 'new-authority' }))).toEqual(['m0', 'm1']);
    expect(
      await namedBy([...masters({}, ['m0', 'm1']), ...masters({ marker: 'new-authority' }, ['m2', 'm3'])]),
    ).toBeNull();
  },
);

test('a batch that will roll back stops the others at once, and reports on all', async () => {
  const cluster = rig.cluster();
  const existing = await rig.millwright.createMachine(request(cluster, { name: 'a' }));
  rig.proxy.configure({ pendingMs: FOR_EVER, newInstances: { console: 'stuck in the initramfs' } });
  const machines = FOUR.map((one) => ({ ...one, timeouts: { ready: one.name === 'd' ? '3s' : '1h' } }));
  const batch = await rig.millwright.start('createMachines', { cluster, machines, onFailure: 'rollback' });
  const { type, message, details } = await failureOf(batch.result());

  expect([type, message]).toEqual(['Timeout', expect.stringMatching(/^Machine d failed/)]);
  expect(details.machines.map(({ outcome }) => outcome)).toEqual(['existing', 'rolled-back', 'rolled-back', 'failed']);
  const terminated = details.cleanup.resources.filter(({ kind }) => kind === 'instance');
  expect(terminated.map(({ machine, outcome }) => `${machine} ${outcome}`).sort()).toEqual([
    'b deleted',
    'c deleted',
    'd deleted',
  ]);
  expect(idsOf(rig, cluster)).toEqual([existing.instanceId]);

  expect(JSON.stringify(details)).not.toContain('initramfs');
  expect((await runCommand(['attach', batch.workflowId], rig.settings)).stderr).toMatch(/^(?!.*initramfs).*--console/s);
  expect((await runCommand(['attach', batch.workflowId, '--console'], rig.settings)).stderr).toContain(
    'stuck in the initramfs',
  );
});

test('the test kit refuses a fault for a call that does not exist', () => {
  expect(() => rig.faults.deny('ec2:RunInstance')).toThrow(/such as ec2:RunInstances/);
  expect(() => rig.faults.throttle('s3:Terminate*')).toThrow(/matches no AWS call/);
  expect(() => rig.proxy.inject({ action: 'RunInstance', fault: 'denied' })).toThrow(/matches no AWS call/);
});
