import { randomUUID } from 'node:crypto';
import { expect, test } from 'vitest';
import {
  account,
  aws,
  ec2,
  filter,
  find,
  launch,
  outcome,
  proxy,
  run,
  sts,
  subnets,
  tagged,
  terminate,
  useProxy,
} from '../support/use-proxy.js';
import { FOR_EVER } from '../support/waiting.js';

useProxy();

test('keeps an address on an interface that outlives its instance', async () => {
  const { NetworkInterfaceId } = (await ec2.createNetworkInterface({ SubnetId: subnets[0].SubnetId })).NetworkInterface;
  const request = { NetworkInterfaces: [{ DeviceIndex: 0, NetworkInterfaceId }] };
  const InstanceId = await launch(request);
  expect(await outcome(run(request))).toBe('InvalidNetworkInterface.InUse');
  const { AllocationId } = await ec2.allocateAddress({});
  const { AssociationId } = await ec2.associateAddress({ AllocationId, InstanceId });
  await terminate(InstanceId);

  expect((await ec2.describeNetworkInterfaces({})).NetworkInterfaces).toMatchObject([{ Status: 'available' }]);
  expect((await ec2.describeAddresses({})).Addresses).toMatchObject([{ AssociationId, NetworkInterfaceId }]);
  expect(await outcome(ec2.releaseAddress({ AllocationId }))).toBe('InvalidIPAddress.InUse');
  await ec2.disassociateAddress({ AssociationId });
  expect(await outcome(ec2.releaseAddress({ AllocationId }))).toBe('ok');
  expect(await outcome(run(request))).toBe('ok');
});

test('denies, under a policy that goes by tags, the termination of what it does not show', async () => {
  proxy.configure({ policyByTags: true, lagMs: FOR_EVER });
  const id = await launch();
  expect(await outcome(terminate(id))).toBe('UnauthorizedOperation');
  expect(await outcome(find({ InstanceIds: [id] }))).toBe('InvalidInstanceID.NotFound');
  proxy.configure({ lagMs: 0 });
  expect([await outcome(terminate(id)), await outcome(terminate('i-0'))]).toEqual(['ok', 'UnauthorizedOperation']);
});

test("refuses a key that it does not know, in each service's words", async () => {
  const answers = () => Promise.all([find({}), sts.getCallerIdentity({}), aws.s3.listBuckets({})].map(outcome));
  proxy.configure({ unknownKeys: ['tester'] });
  expect(await answers()).toEqual(['AuthFailure', 'InvalidClientTokenId', 'InvalidAccessKeyId']);
  proxy.configure({ unknownKeys: ['another'] });
  expect(await answers()).toEqual(['ok', 'ok', 'ok']);
});

test('lifts each protection by itself', async () => {
  const InstanceId = await launch({ DisableApiStop: true, DisableApiTermination: true });
  await expect(terminate(InstanceId)).rejects.toThrow('disableApiTermination');
  await ec2.modifyInstanceAttribute({ InstanceId, DisableApiTermination: { Value: false } });
  await expect(terminate(InstanceId)).rejects.toThrow('disableApiStop');
  expect(await ec2.describeInstanceAttribute({ InstanceId, Attribute: 'disableApiStop' })).toMatchObject({
    DisableApiStop: { Value: true },
  });
  await ec2.modifyInstanceAttribute({ InstanceId, DisableApiStop: { Value: false } });
  expect(await outcome(terminate(InstanceId))).toBe('ok');
});

test('describes only by ids in healthy zones while a zone is disrupted', async () => {
  const [well, ill] = [
    await launch({ SubnetId: subnets[0].SubnetId }),
    await launch({ SubnetId: subnets[1].SubnetId }),
  ];
  proxy.configure({ disruptedZones: [subnets[1].AvailabilityZone] });
  const queries = [{ InstanceIds: [well] }, { InstanceIds: [well, ill] }, filter('instance-id', well)];
  expect(await Promise.all(queries.map((query) => outcome(find(query))))).toEqual([
    'ok',
    'InternalError',
    'InternalError',
  ]);
});

test('takes only addresses in an ip target group, and keeps them when their instance goes', async () => {
  const group = { Name: 'a', Protocol: 'TCP', Port: 1, VpcId: subnets[0].VpcId, TargetType: 'ip' };
  const [{ TargetGroupArn }] = (await aws.elbv2.createTargetGroup(group)).TargetGroups;
  const [{ InstanceId, PrivateIpAddress }] = (await run({ SubnetId: subnets[0].SubnetId })).Instances;
  const register = (Id) => outcome(aws.elbv2.registerTargets({ TargetGroupArn, Targets: [{ Id }] }));
  expect([await register(InstanceId), await register(PrivateIpAddress)]).toEqual(['ValidationError', 'ok']);
  await terminate(InstanceId);
  expect((await aws.elbv2.describeTargetHealth({ TargetGroupArn })).TargetHealthDescriptions).toMatchObject([
    { Target: { Id: PrivateIpAddress }, TargetHealth: { State: 'unhealthy' } },
  ]);
});

test("holds an address to its Local Zone's border group", async () => {
  const zone = 'us-east-1-bos-1a';
  const { Subnet } = await ec2.createSubnet({
    VpcId: subnets[0].VpcId,
    CidrBlock: '172.31.240.0/24',
    AvailabilityZone: zone,
  });
  expect((await ec2.describeSubnets(filter('availability-zone', zone))).Subnets).toMatchObject([
    { SubnetId: Subnet.SubnetId },
  ]);
  const [{ NetworkBorderGroup }] = (await ec2.describeAvailabilityZones({ ZoneNames: [zone] })).AvailabilityZones;
  expect(NetworkBorderGroup).toBe('us-east-1-bos-1');

  const InstanceId = await launch({ SubnetId: Subnet.SubnetId });
  const associate = async (source) =>
    outcome(ec2.associateAddress({ InstanceId, AllocationId: (await ec2.allocateAddress(source)).AllocationId }));
  expect([await associate({}), await associate({ NetworkBorderGroup })]).toEqual(['OperationNotPermitted', 'ok']);
  expect(await find({})).toMatchObject([{ Placement: { AvailabilityZone: zone } }]);
});

test('leaves the volumes that an image says to keep, unless the launch says otherwise', async () => {
  const disks = ['/dev/sda1', '/dev/sdb'].map((deviceName, index) => ({
    deviceName,
    volumeSize: 20 + index,
    deleteOnTermination: false,
  }));
  proxy.publish({ images: [{ imageId: 'ami-0a', disks }] });
  const [image] = (await ec2.describeImages({ ImageIds: ['ami-0a'] })).Images;
  expect(image.BlockDeviceMappings[1]).toMatchObject({ DeviceName: '/dev/sdb', Ebs: { DeleteOnTermination: false } });
  const BlockDeviceMappings = [{ DeviceName: '/dev/sda1', Ebs: { DeleteOnTermination: true } }];
  const TagSpecifications = [tagged('volume', { a: 'b' })];
  await terminate(
    await launch({ ImageId: 'ami-0a', BlockDeviceMappings, TagSpecifications }),
    await launch({ TagSpecifications }),
  );
  expect((await ec2.describeVolumes({})).Volumes).toMatchObject([
    { Size: 21, State: 'available', Tags: [{ Key: 'a' }] },
  ]);
});

test('refuses a missing role in a bucket policy, and a missing profile in a launch', async () => {
  proxy.configure({ missingRoles: ['gone'], missingProfiles: ['gone'] });
  const Bucket = randomUUID();
  await aws.s3.createBucket({ Bucket });
  function grant(role) {
    const Principal = { AWS: `arn:aws:iam::${account}:role/${role}` };
    const Statement = [{ Effect: 'Allow', Principal, Action: 's3:GetObject', Resource: `arn:aws:s3:::${Bucket}/*` }];
    return outcome(aws.s3.putBucketPolicy({ Bucket, Policy: JSON.stringify({ Version: '2012-10-17', Statement }) }));
  }
  expect([await grant('gone'), await grant('nodes')]).toEqual(['MalformedPolicy', 'ok']);
  await expect(run({ IamInstanceProfile: { Name: 'gone' } })).rejects.toThrow('Invalid IAM Instance Profile');
});
