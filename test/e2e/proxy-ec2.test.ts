import { randomBytes, randomUUID } from 'node:crypto';
import { setTimeout as sleep } from 'node:timers/promises';
import { paginateDescribeInstances } from '@aws-sdk/client-ec2';
import { expect, test } from 'vitest';
import { awsAt } from '../support/account.js';
import {
  aws,
  ec2,
  filter,
  find,
  launch,
  outcome,
  proxy,
  run,
  subnets,
  tagged,
  terminate,
  useProxy,
} from '../support/use-proxy.js';
import { FOR_EVER } from '../support/waiting.js';

useProxy();

const stateOf = async (id, client = ec2) => (await find({ InstanceIds: [id] }, client))[0].State.Name;
const allocateHost = async (overrides = {}) =>
  (await ec2.allocateHosts({ AvailabilityZone: 'us-east-1a', InstanceType: 'm5.large', Quantity: 1, ...overrides }))
    .HostIds[0];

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
    TagSpecifications: ['instance', 'volume', 'network-interface'].map((type) => tagged(type, { 'a/b': ' <c> & 007' })),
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

test("a start moves an instance's launch time, and not its interface's attachment", async () => {
  const InstanceIds = [await launch()];
  const look = async () => (await find(filter('instance-id', InstanceIds[0])))[0];
  const before = await look();
  await ec2.stopInstances({ InstanceIds });
  await ec2.startInstances({ InstanceIds });
  const { LaunchTime, NetworkInterfaces } = await look();
  expect(LaunchTime - before.LaunchTime).toBeGreaterThan(0);
  expect(NetworkInterfaces[0].Attachment.AttachTime).toEqual(before.NetworkInterfaces[0].Attachment.AttachTime);
});

test('an instance is stopping for a while, when it can be stopped again but not started', async () => {
  const InstanceIds = [await launch()];
  const states = async () => [await stateOf(InstanceIds[0]), proxy.launches.at(-1).state];
  proxy.configure({ stoppingMs: FOR_EVER });
  for (const Force of [false, true]) {
    const { StoppingInstances } = await ec2.stopInstances({ InstanceIds, Force });
    expect(StoppingInstances).toMatchObject([{ CurrentState: { Code: 64, Name: 'stopping' } }]);
  }
  expect(await states()).toEqual(['stopping', 'stopping']);
  expect(await outcome(ec2.startInstances({ InstanceIds }))).toBe('IncorrectInstanceState');
  proxy.configure({ stoppingMs: 0 });
  expect(await states()).toEqual(['stopped', 'stopped']);
  await ec2.startInstances({ InstanceIds });
  expect(await states()).toEqual(['running', 'running']);
});

test('refuses the stops that AWS refuses, even by force, and then stops none of the others', async () => {
  const [plain, gone] = [await launch(), await launch()];
  await terminate(gone);
  const spot = await launch({ InstanceMarketOptions: { MarketType: 'spot' } });
  const guarded = await launch({ DisableApiStop: true });
  proxy.configure({ pendingMs: FOR_EVER });
  const ids = [spot, guarded, gone, await launch(), 'i-0123456789abcdef0'];
  const stop = (id) => outcome(ec2.stopInstances({ InstanceIds: [plain, id], Force: true }));
  expect(await Promise.all(ids.map(stop))).toEqual([
    ...['UnsupportedOperation', 'OperationNotPermitted', 'IncorrectInstanceState', 'IncorrectInstanceState'],
    'InvalidInstanceID.NotFound',
  ]);
  expect(await stateOf(plain)).toBe('running');
});

test('an upload in parts passes, under the names that AWS has for its calls', async () => {
  const object = { Bucket: randomUUID(), Key: 'large' };
  const part = randomBytes(5 * 2 ** 20);
  await aws.s3.createBucket(object);
  const upload = { ...object, UploadId: (await aws.s3.createMultipartUpload(object)).UploadId };
  const Parts = [];
  for (const PartNumber of [1, 2])
    Parts.push({ PartNumber, ETag: (await aws.s3.uploadPart({ ...upload, PartNumber, Body: part })).ETag });
  expect((await aws.s3.listMultipartUploads(object)).Uploads).toHaveLength(1);
  await aws.s3.completeMultipartUpload({ ...upload, MultipartUpload: { Parts } });
  const read = await (await aws.s3.getObject(object)).Body.transformToByteArray();
  expect(Buffer.concat([part, part]).equals(read)).toBe(true);
  expect(proxy.calls.map(({ action }) => action).join(' ')).toBe(
    'CreateBucket CreateMultipartUpload UploadPart UploadPart ListMultipartUploads CompleteMultipartUpload GetObject',
  );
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
  expect(await stateOf(id, awsAt(proxy.directEndpoint).ec2)).toBe('running');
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
  expect(proxy.launches).toMatchObject([
    { instanceId: id, tags: { a: 'b' }, token: 'token', launchedAt: expect.any(Number), terminatedAt: undefined },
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
