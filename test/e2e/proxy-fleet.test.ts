import { expect, test } from 'vitest';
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

const idsOf = ({ Instances }) => Instances.map(({ InstanceId }) => InstanceId);
const one = async (id) => (await find({ InstanceIds: [id] }))[0];

test('launches up to MaxCount under one token, and replays them all', async () => {
  const request = {
    MaxCount: 3,
    ClientToken: 'token',
    IamInstanceProfile: { Name: 'nodes' },
    InstanceMarketOptions: { MarketType: 'spot' },
    TagSpecifications: [tagged('instance', { pool: 'a' })],
  };
  const ids = idsOf(await run(request));
  expect(idsOf(await run(request))).toEqual(ids);
  expect(await find(filter('tag:pool', 'a'))).toMatchObject(
    [0, 1, 2].map((AmiLaunchIndex) => ({
      AmiLaunchIndex,
      ClientToken: 'token',
      InstanceLifecycle: 'spot',
      IamInstanceProfile: { Arn: expect.stringMatching(/nodes$/) },
    })),
  );
  expect(proxy.launches).toMatchObject(
    ids.map((instanceId, launchIndex) => ({ instanceId, launchIndex, market: 'spot' })),
  );
});

test('launches as many as there is room for', async () => {
  const { SubnetId, AvailabilityZone: zone } = subnets[1];
  proxy.configure({ capacity: [{ instanceType: 'm5.large', zone, market: 'on-demand', instances: 2 }] });
  expect(await outcome(run({ SubnetId, MinCount: 3, MaxCount: 5 }))).toBe('InsufficientInstanceCapacity');
  expect(idsOf(await run({ SubnetId, MaxCount: 5 }))).toHaveLength(2);
  const attempts = [
    { SubnetId, ClientToken: 'token' },
    { SubnetId, ClientToken: 'token', InstanceType: 'm6i.large' },
    { SubnetId, InstanceType: 'm6i.large' },
    { SubnetId, InstanceMarketOptions: { MarketType: 'spot' } },
    { SubnetId: subnets[0].SubnetId },
  ];
  const outcomes = [];
  for (const attempt of attempts) outcomes.push(await outcome(run(attempt)));
  expect(outcomes).toEqual(['InsufficientInstanceCapacity', 'IdempotentParameterMismatch', 'ok', 'ok', 'ok']);
});

test('counts instances as well as calls against the rate limits', async () => {
  proxy.configure({ rateLimits: true, capacity: [{ instances: 1 }] });
  expect(await outcome(run({ MaxCount: 900 }))).toBe('ok');
  expect(await outcome(run({ MaxCount: 900 }))).toBe('RequestLimitExceeded');
});

test('lets whole launches die, and interrupts running instances', async () => {
  proxy.configure({ dieAtLaunch: { code: 'Server.InternalError', message: 'Failed', launches: 2 } });
  await run({ MaxCount: 2 });
  await run();
  const [ended, stopped] = idsOf(await run({ MaxCount: 2, DisableApiTermination: true }));
  await proxy.interrupt(ended);
  await proxy.interrupt(stopped, { state: 'stopped' });
  expect((await find({})).map(({ State, StateReason }) => `${State.Name} ${StateReason.Code}`)).toEqual([
    ...Array(3).fill('terminated Server.InternalError'),
    'terminated Server.SpotInstanceTermination',
    'stopped Server.SpotInstanceShutdown',
  ]);
  expect((await one(ended)).PrivateIpAddress).toBeUndefined();
  await ec2.startInstances({ InstanceIds: [stopped] });
  expect((await one(stopped)).State.Name).toBe('running');
});

test('gives status checks, events and the console', async () => {
  proxy.configure({ initializingMs: FOR_EVER });
  const [well, ill, gone] = idsOf(await run({ MaxCount: 3 }));
  const statuses = async (query = {}) =>
    (await ec2.describeInstanceStatus(query)).InstanceStatuses.map(({ InstanceStatus }) => InstanceStatus.Status);
  await terminate(gone);
  expect(await statuses()).toEqual(['initializing', 'initializing']);

  proxy.configure({ initializingMs: 0 });
  proxy.setCondition(ill, { instanceStatus: 'impaired', events: [{ code: 'instance-retirement' }], console: 'panic' });
  expect(await statuses({ IncludeAllInstances: true })).toEqual(['ok', 'impaired', 'not-applicable']);
  expect(
    (await ec2.describeInstanceStatus(filter('instance-status.status', 'impaired'))).InstanceStatuses,
  ).toMatchObject([
    {
      InstanceId: ill,
      Events: [{ Code: 'instance-retirement' }],
      InstanceStatus: { Details: [{ Status: 'failed', ImpairedSince: expect.any(Date) }] },
      SystemStatus: { Status: 'ok' },
    },
  ]);
  expect(await outcome(statuses(filter('tag:pool', 'a')))).toBe('InvalidParameterValue');
  expect(atob((await ec2.getConsoleOutput({ InstanceId: ill })).Output)).toBe('panic');
  expect((await ec2.getConsoleOutput({ InstanceId: well })).Output).toBeUndefined();
});

test('takes a target through its states, in a group and in a classic balancer', async () => {
  const { VpcId, SubnetId } = subnets[0];
  const [{ TargetGroupArn }] = (await aws.elbv2.createTargetGroup({ Name: 'a', Protocol: 'TCP', Port: 1, VpcId }))
    .TargetGroups;
  const Listeners = [{ Protocol: 'TCP', LoadBalancerPort: 6443, InstancePort: 6443 }];
  await aws.elb.createLoadBalancer({ LoadBalancerName: 'api', Subnets: [SubnetId], Listeners });
  proxy.configure({
    targetInitialMs: FOR_EVER,
    drainingMs: FOR_EVER,
    newInstances: { targetHealth: 'Target.Timeout' },
  });
  const id = await launch();
  const target = { TargetGroupArn, Targets: [{ Id: id, Port: 6443 }] };
  const classic = { LoadBalancerName: 'api', Instances: [{ InstanceId: id }] };
  async function health() {
    const [{ TargetHealth }] = (await aws.elbv2.describeTargetHealth(target)).TargetHealthDescriptions;
    const [{ State, ReasonCode }] = (await aws.elb.describeInstanceHealth(classic)).InstanceStates;
    return [TargetHealth.State, TargetHealth.Reason, State, ReasonCode].join(' ');
  }

  expect(await health()).toBe('unused Target.NotRegistered OutOfService N/A');
  await Promise.all([aws.elbv2.registerTargets(target), aws.elb.registerInstancesWithLoadBalancer(classic)]);
  expect(await health()).toBe('initial Elb.InitialHealthChecking OutOfService ELB');
  proxy.configure({ targetInitialMs: 0 });
  expect(await health()).toBe('unhealthy Target.Timeout OutOfService Instance');
  proxy.setCondition(id, { targetHealth: undefined });
  expect(await health()).toBe('healthy  InService N/A');
  await Promise.all([aws.elbv2.deregisterTargets(target), aws.elb.deregisterInstancesFromLoadBalancer(classic)]);
  expect(await health()).toBe('draining Target.DeregistrationInProgress OutOfService N/A');
  proxy.configure({ drainingMs: 0 });
  expect((await aws.elbv2.describeTargetHealth({ TargetGroupArn })).TargetHealthDescriptions).toEqual([]);
});

test('shows groups, metadata options and tags that are changed in place', async () => {
  const { VpcId, SubnetId } = subnets[0];
  const group = async (GroupName) => (await ec2.createSecurityGroup({ GroupName, Description: 'a', VpcId })).GroupId;
  const [before, after] = [await group('before'), await group('after')];
  const InstanceId = await launch({
    NetworkInterfaces: [{ DeviceIndex: 0, SubnetId, Groups: [before] }],
    MetadataOptions: { HttpPutResponseHopLimit: 2 },
    TagSpecifications: ['instance', 'volume'].map((type) => tagged(type, { old: '1', kept: '2' })),
  });
  const { NetworkInterfaces, BlockDeviceMappings } = await one(InstanceId);
  const [{ NetworkInterfaceId }] = NetworkInterfaces;
  const { AllocationId } = await ec2.allocateAddress({ TagSpecifications: [tagged('elastic-ip', { kept: '2' })] });
  const Resources = [InstanceId, BlockDeviceMappings[0].Ebs.VolumeId, AllocationId];

  await ec2.modifyInstanceMetadataOptions({ InstanceId, HttpTokens: 'required' });
  await ec2.modifyNetworkInterfaceAttribute({ NetworkInterfaceId, Groups: [after] });
  await ec2.createTags({ Resources, Tags: [{ Key: 'new', Value: '3' }] });
  await ec2.deleteTags({ Resources, Tags: [{ Key: 'old' }, { Key: 'kept', Value: 'other' }] });

  const { Tags } = tagged('', { kept: '2', new: '3' });
  expect(await one(InstanceId)).toMatchObject({
    Tags,
    SecurityGroups: [{ GroupId: after }],
    MetadataOptions: { HttpTokens: 'required', HttpPutResponseHopLimit: 2, State: 'applied' },
  });
  expect((await ec2.describeVolumes({})).Volumes).toMatchObject([{ Tags }]);
  expect((await ec2.describeAddresses({})).Addresses).toMatchObject([{ Tags }]);
  expect(proxy.launches[0].tags).toEqual({ kept: '2', new: '3' });
  expect(await outcome(ec2.modifyNetworkInterfaceAttribute({ NetworkInterfaceId, Groups: ['sg-0'] }))).toBe(
    'InvalidGroup.NotFound',
  );
});

test('moves an address unless told not to', async () => {
  const [first, second] = idsOf(
    await run({ MaxCount: 2, NetworkInterfaces: [{ DeviceIndex: 0, SubnetId: subnets[0].SubnetId }] }),
  );
  const { AllocationId, PublicIp } = await ec2.allocateAddress({});
  const associate = (InstanceId, AllowReassociation) =>
    outcome(ec2.associateAddress({ AllocationId, InstanceId, AllowReassociation }));
  expect([await associate(first, false), await associate(second, false)]).toEqual(['ok', 'Resource.AlreadyAssociated']);
  expect(await associate(second, true)).toBe('ok');
  expect((await find({})).map(({ PublicIpAddress }) => PublicIpAddress === PublicIp)).toEqual([false, true]);
  await terminate(first);
  expect((await ec2.describeAddresses({})).Addresses).toMatchObject([{ InstanceId: second }]);
});
