import { createHash } from 'node:crypto';
import { describe, expect, test } from 'vitest';
import { describeInstance, tagsOf, userDataOf } from '../support/account.js';
import { launchesOf, outcomesOf, recordOf } from '../support/outcomes.js';
import { ignition, noise, request, STORES } from '../support/requests.js';
import { useRig } from '../support/use-rig.js';
import { failureOf, FOR_EVER, until, untilProgress } from '../support/waiting.js';

const rig = useRig();

test.each(Object.entries(STORES))(
  'with %s, a machine is made and nothing of it outlives its delete',
  async (store, { stores }) => {
    const cluster = rig.cluster();
    const bucket = stores === 'object' ? ['bucket'] : [];

    const made = await rig.millwright.createMachine(request(cluster, { store }));
    expect(made).toMatchObject({ name: 'm0', state: 'running', instanceType: 'm5.large' });
    expect(made.warnings).toEqual([]);
    expect(made.providerID).toBe(`aws:///us-east-1a/${made.instanceId}`);
    expect(await rig.kinds()).toEqual([...bucket, 'instance', ...(stores ? [stores] : [])]);

    const report = await rig.millwright.deleteMachine({ cluster, name: 'm0' });
    expect(outcomesOf(report)).toEqual(['instance deleted', ...(stores ? [`${stores} deleted`] : [])]);
    expect(await rig.kinds()).toEqual(bucket);
    await recordOf(rig, cluster).result();
  },
);

test('a 300 KB Ignition config can be fetched through the user data', async () => {
  const text = ignition(noise(300_000));
  const { instanceId } = await rig.millwright.createMachine(request(rig.cluster(), { bootstrap: { text } }));

  const [{ source, verification }] = JSON.parse(await userDataOf(rig.aws, instanceId)).ignition.config.merge;
  expect(await (await fetch(source)).text()).toBe(text);
  expect(verification.hash).toBe(`sha512-${createHash('sha512').update(text).digest('hex')}`);
});

test("the launch tags the instance and its volumes, with the machine's tags over the cluster's", async () => {
  const cluster = rig.cluster({ additionalTags: { team: 'infra', tier: 'any' } });
  const spec = { additionalTags: { tier: 'gold', Name: 'my own' } };
  const { instanceId } = await rig.millwright.createMachine(request(cluster, { spec, store: 'secrets-manager' }));

  const instance = await describeInstance(rig.aws, instanceId);
  const VolumeIds = instance.BlockDeviceMappings.map(({ Ebs }) => Ebs.VolumeId);
  expect(tagsOf(instance)).toEqual({
    Name: 'my own',
    team: 'infra',
    tier: 'gold',
    [`kubernetes.io/cluster/${cluster.name}`]: 'owned',
    [`sigs.k8s.io/cluster-api-provider-aws/cluster/${cluster.name}`]: 'owned',
    'sigs.k8s.io/cluster-api-provider-aws/role': 'node',
    'millwright/cluster': cluster.name,
    'millwright/machine': 'm0',
    'millwright/token': instance.ClientToken || launchesOf(rig, cluster)[0].token,
    'millwright/digest': expect.stringMatching(/^v1:[0-9a-f]{32}$/),
    'millwright/store': 'secrets-manager:1',
    'millwright/record':
      'v=1 role=node ttl=3600000 extras= type=m5.large launch=v2:f20b5bfa721e7ca13eede18925193771 ns=37a8eec1:default',
  });
  expect((await rig.aws.ec2.describeVolumes({ VolumeIds })).Volumes.map(tagsOf)).toEqual([tagsOf(instance)]);
  expect(rig.proxy.count('CreateTags')).toBe(0);
});

test('a create returns only when the instance runs, and a delete only when it is terminated', async () => {
  const cluster = rig.cluster();
  rig.proxy.configure({ pendingMs: FOR_EVER, shuttingDownMs: FOR_EVER });
  const lookTwiceMore = async () => {
    const looks = rig.proxy.count('DescribeInstances');
    await until(() => rig.proxy.count('DescribeInstances') > looks + 2);
  };

  const create = await rig.millwright.start('createMachine', request(cluster));
  await untilProgress(create, /^starting/);
  await lookTwiceMore();
  expect((await create.progress()).machines[0].phase).toBe('starting');
  rig.proxy.configure({ pendingMs: 0 });
  const { instanceId } = await create.result();

  const remove = await rig.millwright.start('deleteMachine', { cluster, name: 'm0' });
  await rig.proxy.waitFor('TerminateInstances');
  await lookTwiceMore();
  expect((await remove.progress()).machines[0].phase).toBe('deleting');
  rig.proxy.configure({ shuttingDownMs: 0 });
  await remove.result();
  expect((await describeInstance(rig.aws, instanceId)).State.Name).toBe('terminated');
});

test('deleting a machine that never existed succeeds, and writes nothing', async () => {
  expect(await rig.millwright.deleteMachine({ cluster: rig.cluster(), name: 'm0' })).toEqual({
    resources: [],
    warnings: [],
  });
  expect(rig.proxy.count(({ write }) => write)).toBe(0);
});

test('a machine that is not ready in time is rolled back', async () => {
  rig.proxy.configure({ pendingMs: FOR_EVER });
  const error = await failureOf(rig.millwright.createMachine(request(rig.cluster(), { timeouts: { ready: '500ms' } })));

  expect(error).toMatchObject({ type: 'Timeout', message: expect.stringContaining('timeouts.ready') });
  expect(await rig.kinds()).toEqual(['bucket']);
});

test('an instance that dies right after launch fails with its reason, and is not launched again', async () => {
  const cluster = rig.cluster();
  const dieAtLaunch = { code: 'Client.InvalidKMSKey.InvalidState', message: 'The KMS key is disabled' };
  rig.proxy.configure({ dieAtLaunch });
  const error = await failureOf(rig.millwright.createMachine(request(cluster)));

  expect(error).toMatchObject({ type: 'LaunchFailed', details: { awsCode: dieAtLaunch.code } });
  expect(error.message).toContain(dieAtLaunch.message);
  expect(launchesOf(rig, cluster)).toHaveLength(1);
  expect(await rig.kinds()).toEqual(['bucket']);
});

test('a failed create keeps its own type when its rollback leaves something', async () => {
  rig.proxy.inject({ action: 'RunInstances', fault: { error: 'VcpuLimitExceeded' } });
  rig.proxy.inject({ action: 'DeleteObject', fault: 'denied' });
  const cluster = rig.cluster();
  const error = await failureOf(rig.millwright.createMachine(request(cluster)));

  expect(error.type).toBe('QuotaExceeded');
  expect(outcomesOf(error.details.cleanup)).toEqual(['object left-behind']);
  expect(outcomesOf(await rig.millwright.deleteMachine({ cluster, name: 'm0' }))).toEqual(['object deleted']);
  expect(await rig.kinds()).toEqual(['bucket']);
});

describe('a malformed request fails at once as InvalidRequest', () => {
  const valid = () => request(rig.cluster());
  const refusal = async (workflow, input) => {
    const { cause } = await failureOf((await rig.startRaw(workflow, input)).result());
    expect(cause).toMatchObject({ type: 'InvalidRequest', nonRetryable: true });
    return cause.details[0].problems.map(({ path }) => path);
  };

  test.each([
    ['a name in capitals', () => ({ ...valid(), name: 'Master_0' }), ['name']],
    ['a misspelt field', () => request(rig.cluster(), { spec: { instanceTyp: 'm5.large' } }), ['spec.instanceTyp']],
    ['several faults', () => ({ ...valid(), role: 'boss', timeouts: { ready: '5' } }), ['role', 'timeouts.ready']],
    ['a string', () => 'm0', ['']],
  ])('createMachine with %s', async (_, input, paths) => {
    expect(await refusal('createMachine', input())).toEqual(paths);
    expect(rig.proxy.calls).toEqual([]);
  });

  test.each([
    'createMachine',
    'deleteMachine',
    'completeBootstrap',
    'createMachines',
    'deleteBootstrapBucket',
    'deleteCluster',
    'auditCluster',
    'listMachines',
  ])('%s with null', async (workflow) => {
    expect(await refusal(workflow, null)).toEqual(['']);
  });

  test.each([
    ['spec.ami.id', { ami: { id: 'ami-00000000' } }],
    ['spec.subnet.id', { subnet: { id: 'subnet-00000000' } }],
  ])('a missing %s, before any write', async (path, spec) => {
    expect(await refusal('createMachine', request(rig.cluster(), { spec }))).toEqual([path]);
    expect(rig.proxy.count(({ write }) => write)).toBe(0);
  });
});
