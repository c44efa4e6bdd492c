import { randomUUID } from 'node:crypto';
import { beforeAll, describe, expect, inject, test } from 'vitest';
import { awsAt } from '../support/account.js';
import { machine, unsealed } from '../support/requests.js';
import { useRig } from '../support/use-rig.js';
import { spawnWorker } from '../support/worker.js';

const rig = useRig();

const newCluster = (changes = {}) => rig.cluster({ securityGroups: rig.network.securityGroups, ...changes });
const pool = ({ name, spec, bootstrap }, replicas = 3) => ({ name, replicas, spec, bootstrap });
const check = async (request) => (await rig.millwright.checkAccount(request)).checks;
const named = (outcome, checks) => [
  ...new Set(checks.filter((one) => one.outcome === outcome).map(({ name }) => name)),
];
const detailOf = (name, checks) =>
  checks
    .filter((one) => one.name === name)
    .map(({ detail }) => detail)
    .join('\n');
const deny = (action, more = {}) => rig.proxy.inject({ action, times: Infinity, fault: 'denied', ...more });
const isReal = ({ params }) => params.DryRun !== 'true';

async function makeProfile({ iam }, InstanceProfileName, RoleName) {
  await iam.createInstanceProfile({ InstanceProfileName });
  if (!RoleName) return;
  await iam.createRole({ RoleName, AssumeRolePolicyDocument: '{}' });
  await iam.addRoleToInstanceProfile({ InstanceProfileName, RoleName });
}

beforeAll(async () => {
  await makeProfile(rig.aws, 'nodes', 'node-role');
  await makeProfile(rig.aws, 'empty');
});

test('a sound request passes, and every store is probed and left as it was', async () => {
  const cluster = newCluster({ controlPlaneTargetGroups: rig.network.controlPlaneTargetGroups });
  const { account, checks } = await rig.millwright.checkAccount({
    cluster,
    machines: [machine({ role: 'control-plane', marker: '5ecre7' }), machine({ name: 'm1', store: 'parameter-store' })],
    pools: [pool(machine({ name: 'p', store: 'secrets-manager' }))],
  });

  expect(account).toBe(rig.account);
  expect(checks.filter(({ outcome }) => outcome === 'failed')).toEqual([]);
  expect(named('skipped', checks)).toEqual(['terminate-permission', 'update-permission', 'diagnosis-permission']);
  expect(named('ok', checks)).toEqual(
    expect.arrayContaining(['credentials', 'seal-key', 'image', 'subnet', 'security-group', 'instance-type', 'store']),
  );
  expect(detailOf('instance-profile', checks)).toContain('role/node-role');
  expect(detailOf('launch-permission', checks).split('\n')).toHaveLength(5);
  expect(['PutObject', 'GetObject', 'CreateSecret', 'PutParameter'].map((call) => rig.proxy.count(call))).toEqual([
    1, 1, 1, 1,
  ]);
  expect(await rig.holdings()).toEqual([]);
  expect(JSON.stringify(checks)).not.toMatch(/5ecre7|X-Amz/);
});

test('one run reports every problem', async () => {
  const { ec2 } = rig.aws;
  const { VpcId } = (await ec2.createVpc({ CidrBlock: '10.9.0.0/16' })).Vpc;
  const { SubnetId } = (await ec2.createSubnet({ VpcId, CidrBlock: '10.9.0.0/28', AvailabilityZone: 'us-east-1a' }))
    .Subnet;
  const arn = `arn:aws:elasticloadbalancing:us-east-1:${rig.account}:targetgroup/none/0123456789abcdef`;
  const spec = {
    ami: { id: 'ami-00000000' },
    instanceType: 'm5.huge',
    subnet: { id: 'subnet-00000000' },
    additionalSecurityGroups: [{ id: 'sg-00000000' }],
    iamInstanceProfile: 'absent',
    sshKeyName: 'absent',
  };
  deny('CreateSecret');
  const handle = await rig.startRaw('checkAccount', {
    cluster: newCluster({ controlPlaneTargetGroups: [{ arn }], controlPlaneClassicLoadBalancers: ['none'] }),
    machines: [
      machine({ spec, bootstrap: { text: 'not Ignition' } }),
      machine({ name: 'm1', spec: { instanceType: 'm6g.large', iamInstanceProfile: 'empty' } }),
      { name: 'm2', role: 'node', adopt: true, spec: { instanceID: 'i-00000000000000000' } },
    ],
    pools: [{ ...pool(machine({ name: 'p', store: 'secrets-manager' }), 50), subnets: [{ id: SubnetId }] }],
    keyId: '0000000000000000',
  });
  const { checks } = await handle.result();

  const failures = checks.filter(({ outcome }) => outcome === 'failed').map(({ name, detail }) => `${name} ${detail}`);
  const expected = [
    /^seal-key .*MILLWRIGHT_SEAL_KEYS/,
    /^image .*ami-00000000/,
    /^architecture .*x86_64.*arm64/,
    /^subnet .*subnet-00000000/,
    /^subnet .*11 free addresses, and 50 are needed/,
    /^security-group sg-00000000/,
    new RegExp(`^security-group .*the subnet is in ${VpcId}`),
    /^instance-profile absent.*no such profile/,
    /^instance-profile empty.*no role/,
    /^key-pair absent/,
    /^instance-type m5.huge/,
    /^load-balancer .*no such target group/,
    /^load-balancer none/,
    /^bootstrap-data m0/,
    /^adoption m2/,
    /^store secrets-manager.*CreateSecret.*iam-policy/,
  ];
  expect(expected.filter((pattern) => !failures.some((failure) => pattern.test(failure)))).toEqual([]);
  expect(await rig.holdings()).toEqual([]);
});

test('a check that may not look is skipped, even if it passed a moment ago', async () => {
  const request = { cluster: newCluster(), machines: [machine({ store: 'ignition-inline' })] };
  await check(request);
  for (const action of ['GetInstanceProfile', 'DescribeInstanceTypeOfferings', 'DescribeImages']) deny(action);
  const checks = await check(request);
  const unseen = ['image', 'instance-profile', 'instance-type', 'launch-permission'];
  expect(named('skipped', checks)).toEqual(expect.arrayContaining(unseen));
  expect(named('ok', checks).filter((name) => unseen.includes(name))).toEqual([]);
  expect(named('failed', checks)).toEqual(['read-permission']);
});

test('a cluster alone, and a machine with no data, can be checked', async () => {
  expect(named('failed', await check({ cluster: newCluster() }))).toEqual([]);
  const checks = await check({ cluster: newCluster(), machines: [{ ...machine(), bootstrap: undefined }] });
  expect(named('failed', checks)).toEqual([]);
  expect(named('skipped', checks)).toContain('bootstrap-data');
  expect(await rig.holdings()).toEqual([]);
});

test.each([
  [
    'a key or region that AWS refuses',
    () => rig.proxy.inject({ times: Infinity, fault: 'unknown-key' }),
    /not enabled/,
  ],
  [
    'credentials that have expired',
    () => rig.proxy.inject({ times: Infinity, fault: { error: 'ExpiredToken' } }),
    /renew/,
  ],
  ['no answer from AWS', () => rig.proxy.unreachable(true), /did not answer/],
])('%s is a report, and no wait', async (_, misbehave, advice) => {
  await misbehave();
  const { account, checks } = await rig.millwright.checkAccount({
    cluster: newCluster(),
    machines: [machine()],
    launch: true,
  });
  expect([account, named('failed', checks), named('skipped', checks)]).toEqual([
    '',
    ['credentials'],
    ['aws', 'trial-launch'],
  ]);
  expect(detailOf('credentials', checks)).toMatch(advice);
});

test("the calls of updates are asked about on one of the cluster's instances, which stays as it was", async () => {
  const request = { cluster: newCluster(), machines: [machine({ store: 'ignition-inline' })] };
  await rig.millwright.createMachines(request);
  deny('ModifyInstanceMetadataOptions');
  const checks = await check(request);
  expect(named('warning', checks)).toContain('update-permission');
  expect(detailOf('update-permission', checks)).toContain('for want of ec2:ModifyInstanceMetadataOptions.');
  expect(named('ok', checks)).toContain('terminate-permission');
  expect(await rig.kinds()).toEqual(['instance']);
});

describe('probes', () => {
  test('are not written where they could not be deleted', async () => {
    deny('DeleteSecret');
    const checks = await check({ cluster: newCluster(), machines: [machine({ store: 'secrets-manager' })] });
    expect(named('failed', checks)).toEqual(['store']);
    expect(await rig.holdings()).toEqual([]);
  });

  test('leave a bucket that was there', async () => {
    const cluster = newCluster();
    await rig.aws.s3.createBucket({ Bucket: cluster.s3Bucket.name });
    await check({ cluster, machines: [machine()] });
    expect([rig.proxy.count('PutObject'), await rig.kinds()]).toEqual([1, ['bucket']]);
  });

  test('are removed after a lost reply and a cancel', async () => {
    rig.proxy.inject({ action: 'CreateSecret', fault: 'lose-reply' });
    rig.proxy.inject({ action: 'PutObject', fault: { after: async () => (await started).cancel() } });
    const machines = [machine(), machine({ name: 'm1', store: 'secrets-manager' })];
    const started = rig.startRaw('checkAccount', { cluster: newCluster(), machines });
    await expect((await started).result()).rejects.toThrow(/cancel/i);
    expect(await rig.holdings()).toEqual([]);
  });
});

describe('with launch', () => {
  const requestIn = (cluster) => ({
    cluster,
    launch: true,
    machines: [machine({ role: 'control-plane', marker: '5ecre7' })],
  });

  test("one machine is made with none of the cluster's data, tested and deleted", async () => {
    const before = rig.proxy.launches.length;
    const checks = await check(
      requestIn(newCluster({ controlPlaneTargetGroups: rig.network.controlPlaneTargetGroups })),
    );
    expect(checks.filter(({ outcome }) => outcome === 'failed' || outcome === 'skipped')).toEqual([]);
    expect(named('ok', checks)).toEqual(
      expect.arrayContaining([
        'trial-launch',
        'client-token',
        'token-after-termination',
        'update-permission',
        'trial-cleanup',
      ]),
    );
    expect(detailOf('token-with-other-parameters', checks)).toContain('IdempotentParameterMismatch');
    expect([rig.proxy.launches.length - before, rig.proxy.count('RegisterTargets')]).toEqual([1, 0]);
    const sent = rig.proxy.calls.flatMap(({ params }) => params.UserData ?? []).map(atob);
    expect(sent.join()).not.toMatch(/5ecre7|X-Amz/);
    expect(await rig.holdings()).toEqual([]);
  });

  test('a launch that fails is a check that failed', async () => {
    rig.proxy.inject({ action: 'RunInstances', match: isReal, fault: { error: 'VcpuLimitExceeded' } });
    const checks = await check(requestIn(newCluster()));
    expect(named('failed', checks)).toEqual(['trial-launch']);
    expect(detailOf('trial-launch', checks)).toContain('Service Quotas');
  });

  test.each([
    ['it launches', 0],
    ['it is tested', 1],
  ])('a cancel while %s still deletes the machine', async (_, skip) => {
    rig.proxy.inject({
      action: 'RunInstances',
      match: isReal,
      skip,
      fault: { after: async () => (await started).cancel() },
    });
    const started = rig.startRaw('checkAccount', requestIn(newCluster()));
    await expect((await started).result()).rejects.toThrow(/cancel/i);
    expect(await rig.holdings()).toEqual([]);
  });

  test('workers that die in a probe and in a replay leave nothing', async () => {
    const crash = { after: () => rig.replaceWorker() };
    const faults = [
      rig.proxy.inject({ action: 'PutObject', fault: crash }),
      rig.proxy.inject({ action: 'RunInstances', match: isReal, skip: 1, fault: crash }),
    ];
    const checks = await check(requestIn(newCluster()));
    expect([faults.map(({ hits }) => hits), named('failed', checks)]).toEqual([[1, 1], []]);
    expect(await rig.holdings()).toEqual([]);
  });

  test('a machine that cannot be deleted is named', async () => {
    deny('TerminateInstances', { match: isReal });
    const checks = await check(requestIn(newCluster()));
    const [{ id }] = await rig.holdings();
    expect(named('failed', checks)).toEqual(['trial-cleanup']);
    expect(detailOf('trial-cleanup', checks)).toContain(id);
  });

  test('against bare moto, which ignores client tokens, that check fails and the twin is terminated', async () => {
    const { motoEndpoint } = inject('servers');
    const taskQueue = `${rig.taskQueue}-bare`;
    const worker = spawnWorker({ ...rig.settings, AWS_ENDPOINT_URL: motoEndpoint, MILLWRIGHT_TASK_QUEUE: taskQueue });
    try {
      const { ec2 } = awsAt(motoEndpoint);
      const [{ SubnetId }] = (await ec2.describeSubnets({})).Subnets;
      const cluster = rig.cluster({ subnets: [{ id: SubnetId }], securityGroups: undefined });
      const machines = [machine({ store: 'ignition-inline', spec: { iamInstanceProfile: undefined } })];
      const args = [unsealed({ cluster, machines, launch: true })];
      const { checks } = await rig.temporal.workflow.execute('checkAccount', {
        taskQueue,
        workflowId: taskQueue,
        args,
      });

      expect(checks.filter(({ outcome }) => outcome === 'failed')).toEqual([
        { name: 'client-token', outcome: 'failed', detail: expect.stringContaining('made a second instance') },
      ]);
      const Filters = [{ Name: 'tag:millwright/cluster', Values: [cluster.name] }];
      const { Reservations } = await ec2.describeInstances({ Filters });
      expect(Reservations.map(({ Instances }) => Instances[0].State.Name)).toEqual(['terminated', 'terminated']);
    } finally {
      await worker.kill();
    }
  });
});

describe('the place for snapshots', () => {
  async function withBucket() {
    const Bucket = randomUUID();
    await rig.aws.s3.createBucket({ Bucket });
    await rig.aws.s3.putBucketVersioning({ Bucket, VersioningConfiguration: { Status: 'Enabled' } });
    const snapshots = { s3Uri: `s3://${Bucket}/etcd`, kmsKeyId: 'alias/snapshots' };
    const { s3Bucket, ...cluster } = newCluster({ snapshots });
    const left = async () => {
      const { Versions = [], DeleteMarkers = [] } = await rig.aws.s3.listObjectVersions({ Bucket });
      return Versions.length + DeleteMarkers.length;
    };
    return { Bucket, cluster, left };
  }
  const problemsOf = async (cluster) =>
    (await check({ cluster })).filter(({ name, outcome }) => name === 'snapshots' && outcome !== 'ok');

  test('is probed with its key and left empty, and the right to stop is tried on an instance', async () => {
    const { cluster, left } = await withBucket();
    await rig.millwright.createMachine({
      cluster: { ...cluster, snapshots: undefined },
      ...machine({ store: 'ignition-inline' }),
    });
    deny('StopInstances');
    const checks = await check({ cluster });
    expect(named('ok', checks)).toContain('snapshots');
    expect(named('failed', checks)).toEqual(['stop-permission']);
    const { params } = rig.proxy.calls.find(({ action }) => action === 'PutObject');
    expect(params.headers['x-amz-server-side-encryption-aws-kms-key-id']).toBe('alias/snapshots');
    expect(await left()).toBe(0);
  });

  test.each([
    ['ListObjectsV2', { error: 'NoSuchBucket', status: 404 }, 'failed', 'does not exist', 0],
    ['ListObjectsV2', { error: 'PermanentRedirect', status: 301 }, 'failed', "in the cluster's region", 0],
    ['PutObject', 'denied', 'failed', 'no snapshot could be saved', 0],
    ['GetObject', 'denied', 'failed', 'HTTP 403', 0],
    ['DeleteObject', 'denied', 'warning', 'stays', 1],
  ])('where %s gets %j is reported', async (action, fault, outcome, words, objects) => {
    const { cluster, left } = await withBucket();
    deny(action, { fault });
    expect(await problemsOf(cluster)).toMatchObject([{ outcome, detail: expect.stringContaining(words) }]);
    expect(await left()).toBe(objects);
  });

  test('that anyone may read gets a warning', async () => {
    const { Bucket, cluster } = await withBucket();
    const Statement = [
      { Effect: 'Allow', Principal: '*', Action: 's3:GetObject', Resource: `arn:aws:s3:::${Bucket}/*` },
    ];
    await rig.aws.s3.putBucketPolicy({ Bucket, Policy: JSON.stringify({ Version: '2012-10-17', Statement }) });
    expect(await problemsOf(cluster)).toMatchObject([
      { outcome: 'warning', detail: expect.stringContaining('anyone') },
    ]);
  });
});
