import { randomInt, randomUUID } from 'node:crypto';
import { setTimeout as sleep } from 'node:timers/promises';
import { EC2, paginateDescribeInstances } from '@aws-sdk/client-ec2';
import { ElasticLoadBalancing } from '@aws-sdk/client-elastic-load-balancing';
import { ElasticLoadBalancingV2 } from '@aws-sdk/client-elastic-load-balancing-v2';
import { GetObjectCommand, S3 } from '@aws-sdk/client-s3';
import { SecretsManager } from '@aws-sdk/client-secrets-manager';
import { SSM } from '@aws-sdk/client-ssm';
import { STS } from '@aws-sdk/client-sts';
import { getSignedUrl } from '@aws-sdk/s3-request-presigner';
import { afterAll, afterEach, beforeAll, beforeEach, describe, expect, test } from 'vitest';
import { startMoto } from '../../cli/stack/moto.js';
import { findTools } from '../../cli/stack/tools.js';
import { startProxy } from '../support/proxy/index.js';

const ImageId = 'ami-12c6146b';
const FOR_EVER = 3_600_000;

let moto, proxy, account, aws, ec2, subnets;

function clients(endpoint, region = 'us-east-1') {
  const config = { endpoint, region, maxAttempts: 1, credentials: { accessKeyId: 'tester', secretAccessKey: 'none' } };
  return {
    ec2: new EC2(config),
    s3: new S3(config),
    secrets: new SecretsManager(config),
    ssm: new SSM(config),
    elbv2: new ElasticLoadBalancingV2(config),
    elb: new ElasticLoadBalancing(config),
    sts: new STS(config),
  };
}

const outcome = (call) =>
  call.then(
    () => 'ok',
    (error) => error.name,
  );
const tagged = (ResourceType, tags) => ({
  ResourceType,
  Tags: Object.entries(tags).map(([Key, Value]) => ({ Key, Value })),
});
const filter = (Name, ...Values) => ({ Filters: [{ Name, Values }] });
const run = (overrides = {}) =>
  ec2.runInstances({ ImageId, InstanceType: 'm5.large', MinCount: 1, MaxCount: 1, ...overrides });
const launch = async (overrides = {}) => (await run(overrides)).Instances[0].InstanceId;
const terminate = (...InstanceIds) => ec2.terminateInstances({ InstanceIds });
const find = async (query, client = ec2) =>
  (await client.describeInstances(query)).Reservations.flatMap((r) => r.Instances);
const stateOf = async (id, client = ec2) => (await find({ InstanceIds: [id] }, client))[0].State.Name;
const allocateHost = async (overrides = {}) =>
  (await ec2.allocateHosts({ AvailabilityZone: 'us-east-1a', InstanceType: 'm5.large', Quantity: 1, ...overrides }))
    .HostIds[0];

async function newBucket() {
  const Bucket = randomUUID();
  await aws.s3.createBucket({ Bucket });
  return Bucket;
}

beforeAll(async () => {
  moto = await startMoto(await findTools());
}, 600_000);

afterAll(() => moto?.stop());

beforeEach(async () => {
  account = String(randomInt(1e11, 1e12));
  proxy = await startProxy(moto.endpoint, { account });
  aws = clients(proxy.endpoint);
  ec2 = aws.ec2;
  subnets = (await clients(proxy.directEndpoint).ec2.describeSubnets({})).Subnets;
}, 60_000);

afterEach(() => proxy.stop());

describe('the proxy', { timeout: 30_000 }, () => {
  test('logs each call under its service and operation', async () => {
    const early = proxy.waitFor('RunInstances');
    const Bucket = await newBucket();
    await aws.s3.putObject({ Bucket, Key: 'node/a b', Body: 'data' });
    await aws.s3.listObjectVersions({ Bucket });
    await outcome(aws.s3.getBucketTagging({ Bucket }));
    await run({ Placement: { Tenancy: 'dedicated' } });
    await aws.ssm.putParameter({ Name: '/a', Value: 'b', Type: 'String' });
    await aws.elb.describeLoadBalancers({});
    await aws.elbv2.describeLoadBalancers({});

    expect(proxy.calls).toMatchObject([
      { service: 's3', action: 'CreateBucket', write: true, status: 200, region: 'us-east-1', accessKeyId: 'tester' },
      { action: 'PutObject', params: { bucket: Bucket, key: 'node/a b' } },
      { action: 'ListObjectVersions', write: false },
      { action: 'GetBucketTagging', status: 404, code: 'NoSuchTagSet' },
      { service: 'ec2', action: 'RunInstances', params: { 'Placement.Tenancy': 'dedicated' } },
      { service: 'ssm', action: 'PutParameter', params: { Name: '/a' } },
      { service: 'elb' },
      { service: 'elbv2' },
    ]);
    expect(await early).toBe(await proxy.waitFor((call) => call.service === 'ec2'));
    expect(proxy.count('DescribeLoadBalancers')).toBe(2);
  });

  test('keeps accounts apart', async () => {
    const other = await startProxy(moto.endpoint, { account: '000000000001' });
    await Promise.all([launch(), newBucket(), aws.secrets.createSecret({ Name: 'a', SecretString: 'b' })]);
    await aws.ssm.putParameter({ Name: '/a', Value: 'b', Type: 'String' });
    await aws.elbv2.createTargetGroup({ Name: 'api', Protocol: 'TCP', Port: 6443, VpcId: subnets[0].VpcId });
    await aws.elb.createLoadBalancer({
      LoadBalancerName: 'api',
      Subnets: [subnets[0].SubnetId],
      Listeners: [{ Protocol: 'TCP', LoadBalancerPort: 6443, InstancePort: 6443 }],
    });
    const holdings = async ({ ec2, s3, secrets, ssm, elbv2, elb }) =>
      [
        await find({}, ec2),
        (await s3.listBuckets({})).Buckets,
        (await secrets.listSecrets({})).SecretList,
        (await ssm.describeParameters({})).Parameters,
        (await elbv2.describeTargetGroups({})).TargetGroups,
        (await elb.describeLoadBalancers({})).LoadBalancerDescriptions,
      ].map((list) => list?.length ?? 0);

    expect(await holdings(aws)).toEqual([1, 1, 1, 1, 1, 1]);
    expect(await holdings(clients(other.endpoint))).toEqual([0, 0, 0, 0, 0, 0]);
    expect((await aws.sts.getCallerIdentity({})).Account).toBe(account);
    await other.stop();
  });

  test("injects errors in each service's own words", async () => {
    const answers = async (fault) => {
      const injected = proxy.inject({ fault, times: Infinity });
      const calls = [
        ec2.describeSubnets({}),
        aws.s3.listBuckets({}),
        aws.ssm.describeParameters({}),
        aws.sts.getCallerIdentity({}),
      ];
      const names = await Promise.all(calls.map(outcome));
      injected.remove();
      return names.join(' ');
    };
    expect(await answers('500')).toBe('InternalError InternalError InternalServerError InternalFailure');
    expect(await answers('throttle')).toBe('RequestLimitExceeded SlowDown ThrottlingException Throttling');
    expect(await answers('denied')).toBe('UnauthorizedOperation AccessDenied AccessDeniedException AccessDenied');
    expect(await answers('expired')).toBe('RequestExpired ExpiredToken ExpiredTokenException ExpiredToken');
  });

  test('strikes only the calls that were chosen', async () => {
    const injected = proxy.inject({
      action: 'RunInstances',
      skip: 1,
      fault: { error: 'InsufficientInstanceCapacity' },
    });
    await ec2.describeSubnets({});
    expect([await outcome(run()), await outcome(run()), await outcome(run())]).toEqual([
      'ok',
      'InsufficientInstanceCapacity',
      'ok',
    ]);
    expect(await injected.hit).toMatchObject({ status: 500, fault: 'error' });
    expect(injected.hits).toBe(1);
  });

  test('applies a call whose reply is lost, and not one that hangs', async () => {
    proxy.inject({ fault: 'lose-reply' });
    await expect(run()).rejects.toMatchObject({ code: 'ECONNRESET' });
    const { hit } = proxy.inject({ fault: 'hang' });
    const hung = outcome(run());
    await hit;
    expect(await Promise.race([hung, sleep(100, 'unanswered')])).toBe('unanswered');
    await proxy.reset();
    expect(await hung).not.toBe('ok');
    expect(proxy.launches).toHaveLength(1);
    expect(proxy.calls).toEqual([]);
  });

  test('runs hooks before and after a call is applied', async () => {
    const launched = [];
    const note = async () => launched.push(await sleep(20, proxy.launches.length));
    proxy.inject({ fault: { before: note } });
    proxy.inject({ fault: { after: note } });
    await run();
    await run();
    expect(launched).toEqual([0, 2]);
  });

  test('refuses connections while unreachable', async () => {
    await proxy.unreachable(true);
    await expect(run()).rejects.toMatchObject({ code: 'ECONNREFUSED' });
    await proxy.unreachable(false);
    expect(await outcome(run())).toBe('ok');
  });

  test('throttles each region by itself', async () => {
    proxy.configure({ rateLimits: true });
    const burst = await Promise.all(Array.from({ length: 8 }, () => outcome(run())));
    expect(new Set(burst)).toEqual(new Set(['ok', 'RequestLimitExceeded']));
    expect(proxy.launches.length).toBeGreaterThanOrEqual(5);
    const elsewhere = clients(proxy.endpoint, 'eu-west-1').ec2;
    expect(await outcome(elsewhere.runInstances({ ImageId, MinCount: 1, MaxCount: 1 }))).toBe('ok');
    await sleep(500);
    expect(await outcome(run())).toBe('ok');
  });

  test('launches once for a client token in a zone', async () => {
    const request = { ClientToken: 'token', SubnetId: subnets[0].SubnetId };
    const [id, repeat] = await Promise.all([launch(request), launch(request)]);
    expect(repeat).toBe(id);
    expect(await outcome(run({ ...request, UserData: 'eA==' }))).toBe('IdempotentParameterMismatch');
    await launch();
    expect(await find(filter('client-token', 'token'))).toMatchObject([{ InstanceId: id, ClientToken: 'token' }]);
    expect(await launch({ ...request, SubnetId: subnets[1].SubnetId })).not.toBe(id);

    await terminate(id);
    expect(await outcome(run(request))).toBe('IdempotentInstanceTerminated');
    proxy.configure({ replayAfterTermination: 'instance' });
    expect((await run(request)).Instances).toMatchObject([{ InstanceId: id, State: { Name: 'terminated' } }]);
  });

  test('launches with every option that the engine sends', async () => {
    const { GroupId } = await ec2.createSecurityGroup({
      GroupName: 'node',
      Description: 'node',
      VpcId: subnets[0].VpcId,
    });
    const id = await launch({
      NetworkInterfaces: [
        { DeviceIndex: 0, SubnetId: subnets[1].SubnetId, Groups: [GroupId], AssociatePublicIpAddress: true },
      ],
      IamInstanceProfile: { Name: 'nodes' },
      BlockDeviceMappings: [
        { DeviceName: '/dev/sda1', Ebs: { VolumeSize: 120, Encrypted: true, DeleteOnTermination: true } },
      ],
      Placement: { GroupName: 'spread', PartitionNumber: 1, Tenancy: 'dedicated' },
      InstanceMarketOptions: { MarketType: 'spot', SpotOptions: { MaxPrice: '0.1' } },
      CapacityReservationSpecification: { CapacityReservationTarget: { CapacityReservationId: 'cr-1' } },
      CpuOptions: { AmdSevSnp: 'enabled' },
      TagSpecifications: ['instance', 'volume', 'network-interface'].map((type) =>
        tagged(type, { 'a/b': ' <c> & 007' }),
      ),
    });
    const interfaces = async () => (await ec2.describeNetworkInterfaces(filter('tag-key', 'a/b'))).NetworkInterfaces;

    expect(await find({ InstanceIds: [id] })).toMatchObject([
      {
        SubnetId: subnets[1].SubnetId,
        SecurityGroups: [{ GroupId }],
        PublicIpAddress: expect.any(String),
        InstanceLifecycle: 'spot',
        Tags: [{ Key: 'a/b', Value: ' <c> & 007' }],
      },
    ]);
    expect(await interfaces()).toHaveLength(1);
    await terminate(id);
    expect(await stateOf(id)).toBe('terminated');
    expect(await interfaces()).toEqual([]);
  });

  test('refuses the launches that AWS refuses', async () => {
    const manyTags = Object.fromEntries(Array.from({ length: 51 }, (_, index) => [`k${index}`, '']));
    const { SubnetId } = subnets[0];
    const cases = [
      [{ UserData: Buffer.alloc(16_385).toString('base64') }, 'InvalidParameterValue'],
      [{ TagSpecifications: [tagged('volume', manyTags)] }, 'TagLimitExceeded'],
      [
        {
          TagSpecifications: [tagged('instance', { 'a/b': '' })],
          MetadataOptions: { InstanceMetadataTags: 'enabled' },
        },
        'InvalidParameterValue',
      ],
      [
        {
          TagSpecifications: [tagged('network-interface', { a: '' })],
          NetworkInterfaces: [{ NetworkInterfaceId: 'eni-1' }],
        },
        'InvalidParameterValue',
      ],
      [{ ImageId: 'ami-00000000' }, 'InvalidAMIID.NotFound'],
      [{ SubnetId: 'subnet-00000000' }, 'InvalidSubnetID.NotFound'],
      [{ NetworkInterfaces: [{ DeviceIndex: 0, SubnetId, Groups: ['sg-00000000'] }] }, 'InvalidGroup.NotFound'],
      [{ UserData: Buffer.alloc(16_384).toString('base64'), DryRun: true }, 'DryRunOperation'],
    ];
    for (const [overrides, code] of cases) expect(await outcome(run(overrides))).toBe(code);
    expect(await find({})).toEqual([]);
  });

  test('limits secrets and parameters', async () => {
    const secret = (bytes) => outcome(aws.secrets.createSecret({ Name: 'a', SecretBinary: Buffer.alloc(bytes) }));
    const parameter = (bytes) =>
      outcome(aws.ssm.putParameter({ Name: '/a', Type: 'SecureString', Value: 'x'.repeat(bytes) }));
    expect([await secret(65_537), await secret(65_536)]).toEqual(['ValidationException', 'ok']);
    expect([await parameter(4097), await parameter(4096)]).toEqual(['ValidationException', 'ok']);
  });

  test('honours conditional puts and the expiry of presigned URLs', async () => {
    const object = { Bucket: await newBucket(), Key: 'config' };
    const put = (Body) => outcome(aws.s3.putObject({ ...object, Body, IfNoneMatch: '*' }));
    const get = async (signingDate) =>
      fetch(await getSignedUrl(aws.s3, new GetObjectCommand(object), { expiresIn: 60, signingDate }));
    expect([await put('first'), await put('second')]).toEqual(['ok', 'PreconditionFailed']);
    expect((await aws.s3.headObject(object)).ContentLength).toBe(5);
    expect(await (await get(new Date())).text()).toBe('first');
    expect((await get(new Date(Date.now() - 61_000))).status).toBe(403);
  });

  test('finds instances by filter, page by page', async () => {
    const ids = [];
    for (const name of ['a', 'a.b', 'a', 'a']) {
      ids.push(await launch({ TagSpecifications: [tagged('instance', { 'millwright/cluster': name })] }));
    }
    const found = [];
    for await (const page of paginateDescribeInstances(
      { client: ec2, pageSize: 2 },
      filter('tag:millwright/cluster', 'a'),
    )) {
      found.push(page.Reservations.length);
    }
    const strangers = Array.from({ length: 199 }, (_, index) => `i-${index}`);
    expect(found).toEqual([2, 1]);
    expect(await find(filter('instance-id', ...strangers, ids[1]))).toMatchObject([{ InstanceId: ids[1] }]);
    expect(await outcome(find(filter('instance-id', ...strangers, ...ids)))).toBe('FilterLimitExceeded');
  });

  test('fails a whole call for one unknown id', async () => {
    const ids = [await launch(), 'i-00000000'];
    expect(await outcome(find({ InstanceIds: ids }))).toBe('InvalidInstanceID.NotFound');
    expect(await outcome(terminate(...ids))).toBe('InvalidInstanceID.NotFound');
    expect(await outcome(ec2.createTags({ Resources: ids, Tags: [{ Key: 'a', Value: 'b' }] }))).toBe(
      'InvalidInstanceID.NotFound',
    );
    expect(await outcome(ec2.terminateInstances({ InstanceIds: [ids[0]], DryRun: true }))).toBe('DryRunOperation');
    expect(await stateOf(ids[0])).toBe('running');
  });

  test("spares a protected instance's zone and terminates the rest", async () => {
    const guarded = await launch({ SubnetId: subnets[0].SubnetId, DisableApiTermination: true });
    const ids = [
      guarded,
      await launch({ SubnetId: subnets[0].SubnetId }),
      await launch({ SubnetId: subnets[1].SubnetId }),
    ];
    const states = () => Promise.all(ids.map((id) => stateOf(id)));
    expect(await outcome(terminate(...ids))).toBe('OperationNotPermitted');
    expect(await states()).toEqual(['running', 'running', 'terminated']);
    await ec2.modifyInstanceAttribute({ InstanceId: guarded, DisableApiTermination: { Value: false } });
    await terminate(...ids);
    expect(await states()).toEqual(['terminated', 'terminated', 'terminated']);
  });

  test('hides what is new while reads lag', async () => {
    proxy.configure({ lagMs: FOR_EVER });
    const [id, host, { AllocationId }] = await Promise.all([launch(), allocateHost(), ec2.allocateAddress({})]);
    const visible = async () =>
      [await find({}), (await ec2.describeHosts({})).Hosts, (await ec2.describeAddresses({})).Addresses].flat();

    expect(await visible()).toEqual([]);
    expect(await outcome(terminate(id))).toBe('InvalidInstanceID.NotFound');
    expect(await outcome(ec2.releaseAddress({ AllocationId }))).toBe('InvalidAllocationID.NotFound');
    expect((await ec2.releaseHosts({ HostIds: [host] })).Unsuccessful).toHaveLength(1);
    expect(await stateOf(id, clients(proxy.directEndpoint).ec2)).toBe('running');
    proxy.configure({ lagMs: 100 });
    await sleep(110);
    expect(await visible()).toHaveLength(3);
  });

  test('shows a termination late while reads lag', async () => {
    const id = await launch();
    proxy.configure({ lagMs: FOR_EVER });
    await terminate(id);
    expect(await find(filter('instance-state-name', 'running'))).toHaveLength(1);
    expect(proxy.launches[0].terminatedAt).toBeDefined();
    proxy.configure({ lagMs: 0 });
    await expect.poll(() => stateOf(id)).toBe('terminated');
  });

  test('takes an instance slowly through its states, and holds its dependents to them', async () => {
    proxy.configure({ pendingMs: FOR_EVER, shuttingDownMs: FOR_EVER });
    const HostId = await allocateHost();
    const id = await launch({
      Placement: { HostId },
      ClientToken: 'token',
      TagSpecifications: [tagged('instance', { a: 'b' })],
    });
    const { AllocationId } = await ec2.allocateAddress({});
    const { TargetGroups } = await aws.elbv2.createTargetGroup({
      Name: 'api',
      Protocol: 'TCP',
      Port: 6443,
      VpcId: subnets[0].VpcId,
    });
    const target = { TargetGroupArn: TargetGroups[0].TargetGroupArn, Targets: [{ Id: id }] };
    const attach = async () => [
      await stateOf(id),
      await outcome(aws.elbv2.registerTargets(target)),
      await outcome(ec2.associateAddress({ AllocationId, InstanceId: id })),
    ];
    const release = async () => [
      await stateOf(id),
      await outcome(aws.elbv2.deregisterTargets(target)),
      await outcome(ec2.releaseAddress({ AllocationId })),
      (await ec2.releaseHosts({ HostIds: [HostId] })).Unsuccessful[0]?.Error.Code ?? 'ok',
    ];

    expect(await attach()).toEqual(['pending', 'InvalidTargetException', 'IncorrectInstanceState']);
    proxy.configure({ pendingMs: 0 });
    expect(await attach()).toEqual(['running', 'ok', 'ok']);
    await terminate(id);
    expect(await release()).toEqual(['shutting-down', 'ok', 'InvalidIPAddress.InUse', 'Client.InvalidHost.Occupied']);
    expect(proxy.launches).toEqual([
      { instanceId: id, tags: { a: 'b' }, token: 'token', launchedAt: expect.any(Number) },
    ]);
    proxy.configure({ shuttingDownMs: 0 });
    expect((await ec2.describeAddresses({})).Addresses[0].AssociationId).toBeUndefined();
    expect(await release()).toEqual(['terminated', 'ok', 'ok', 'ok']);
    expect(proxy.launches[0].terminatedAt).toBeGreaterThan(proxy.launches[0].launchedAt);
  });

  test('lets the next instance die at launch', async () => {
    proxy.configure({ dieAtLaunch: { code: 'Client.InvalidKMSKey.InvalidState', message: 'The key is disabled' } });
    expect((await run()).Instances[0].State.Name).toBe('pending');
    await run();
    expect(await find({})).toMatchObject([
      { State: { Name: 'terminated' }, StateReason: { Code: 'Client.InvalidKMSKey.InvalidState' } },
      { State: { Name: 'running' } },
    ]);
  });

  test('finds addresses and hosts by tag, and allocates a host once for a token', async () => {
    const tags = { 'millwright/machine': 'a' };
    const request = { ClientToken: 'token', TagSpecifications: [tagged('dedicated-host', tags)] };
    const [HostId, repeat] = await Promise.all([allocateHost(request), allocateHost(request), allocateHost()]);
    await ec2.allocateAddress({ PublicIpv4Pool: 'ipv4pool-ec2-1', TagSpecifications: [tagged('elastic-ip', tags)] });
    await ec2.allocateAddress({});
    const mine = filter('tag:millwright/machine', 'a');

    expect(repeat).toBe(HostId);
    expect((await ec2.describeHosts({ Filter: mine.Filters })).Hosts).toMatchObject([{ HostId }]);
    expect((await ec2.describeAddresses(mine)).Addresses).toMatchObject([{ PublicIpv4Pool: 'ipv4pool-ec2-1' }]);
  });
});
