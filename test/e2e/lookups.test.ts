import { beforeAll, describe, expect, test } from 'vitest';
import { subnetsOfPool } from '../../activities/ec2/network.js';
import { rehearse } from '../../activities/requests/dry-run.js';
import { toTagList } from '../../activities/aws/tags.js';
import { statusChecksOf } from '../../activities/ec2/health.js';
import { ownerTags } from '../../model/tags.js';
import { launchForeign, REGION } from '../support/account.js';
import { useDirectEngine } from '../support/direct-engine.js';
import { request } from '../support/requests.js';
import { failureOf } from '../support/waiting.js';
import { sent, writesIn } from '../support/wire.js';

// A dry run resolves a request with the code that a create uses, and needs no worker.
const direct = useDirectEngine();

const dryRun = (spec, { cluster, ...options } = {}) =>
  rehearse(
    direct.engine,
    request(
      {
        name: 'prod',
        region: REGION,
        subnets: direct.network.subnets,
        securityGroups: direct.network.securityGroups,
        ...cluster,
      },
      { store: 'ignition-inline', kubernetesVersion: 'v1.31.2', spec, ...options },
    ),
  );
const resolve = async (spec, options) => (await dryRun(spec, options)).candidates[0];
const where = (name, ...values) => ({ filters: [{ name, values }] });

describe('subnets and security groups', () => {
  let strangers, sibling, elsewhere;

  beforeAll(async () => {
    const { ec2 } = direct.aws;
    const [{ VpcId }] = (await ec2.describeSubnets({ SubnetIds: [direct.network.subnets[0].id] })).Subnets;
    elsewhere = (await ec2.createVpc({ CidrBlock: '10.0.0.0/16' })).Vpc.VpcId;
    const newSubnet = async (VpcId, block) =>
      (await ec2.createSubnet({ VpcId, AvailabilityZone: 'us-east-1b', CidrBlock: `10.0.${block}.0/24` })).Subnet
        .SubnetId;
    sibling = await newSubnet(VpcId, 200);
    strangers = [];
    for (let block = 0; block < 8; block++) strangers.push(await newSubnet(elsewhere, block));
    await ec2.createSecurityGroup({ VpcId: elsewhere, GroupName: 'example-stranger', Description: 'stranger' });
  });

  test('a subnet is found by id, by filters or by both', async () => {
    const [, second, third] = direct.network.subnets;
    expect(await resolve({ subnet: third })).toMatchObject({ subnetId: third.id, availabilityZone: 'us-east-1c' });
    expect((await resolve({ subnet: where('tag:Name', '*-private-us-east-1b') })).subnetId).toBe(second.id);
    expect((await resolve({ subnet: { ...second, ...where('tag:Name', 'example-*') } })).subnetId).toBe(second.id);
  });

  test("of several matches, the cluster's own subnet wins, then its VPC, then the lowest id", async () => {
    const [, own] = direct.network.subnets;
    const { candidates, warnings } = await dryRun({ subnet: where('subnet-id', ...strangers, sibling, own.id) });
    expect(candidates[0].subnetId).toBe(own.id);
    expect(warnings).toEqual([`the subnet filters match 2 subnets; using ${own.id}`]);
    expect((await resolve({ subnet: where('subnet-id', ...strangers, sibling) })).subnetId).toBe(sibling);
    const unlisted = { cluster: { subnets: [] } };
    expect((await resolve({ subnet: where('subnet-id', ...strangers) }, unlisted)).subnetId).toBe(
      strangers.toSorted()[0],
    );
  });

  test('filters that match only in another VPC are refused, and an id from there is warned of', async () => {
    const subnet = where('subnet-id', ...strangers);
    const message = expect.stringContaining(`is in ${elsewhere}`);
    expect((await failureOf(dryRun({ subnet }))).problems).toEqual([{ path: 'spec.subnet.filters', message }]);
    expect((await failureOf(dryRun({}, { fallbacks: [{ subnet }] }))).problems).toEqual([
      { path: 'fallbacks[0].subnet.filters', message },
    ]);
    expect((await dryRun({ subnet: { id: strangers[0] } })).warnings).toEqual([message]);
    expect((await dryRun({ subnet: { id: sibling } })).warnings).toEqual([]);
  });

  test("a machine with no group is warned that it gets the VPC's default", async () => {
    const { warnings } = await dryRun({}, { cluster: { securityGroups: undefined } });
    expect(warnings).toEqual([expect.stringContaining('default security group')]);
  });

  test.each([
    [{ failureDomain: 'us-east-1c' }, 'c'],
    [{ failureDomain: 'us-east-1b', zoneIndex: 2 }, 'b'],
    [{ zoneIndex: 0 }, 'a'],
    [{ zoneIndex: 4 }, 'b'],
  ])("%j picks zone %s among the cluster's subnets in any order, and among matches", async (choice, letter) => {
    const cluster = { subnets: direct.network.subnets.toReversed() };
    for (const spec of [{}, { subnet: where('tag:Name', 'example-*') }]) {
      const { candidates, warnings } = await dryRun(spec, {
        cluster,
        fallbacks: [{ instanceType: 'c5.large' }],
        ...choice,
      });
      expect(candidates.map(({ availabilityZone }) => availabilityZone)).toEqual([REGION + letter, REGION + letter]);
      expect(warnings).toEqual([]);
    }
  });

  test('whatever is outside the failure domain is refused by name', async () => {
    const [first] = direct.network.subnets;
    const { NetworkInterface } = await direct.aws.ec2.createNetworkInterface({ SubnetId: first.id });
    const cases = [
      ['spec.subnet.id', { subnet: first }],
      ['spec.subnet.filters', { subnet: where('tag:Name', '*-us-east-1a', '*-us-east-1c') }],
      ['spec.networkInterfaces[0]', { networkInterfaces: [NetworkInterface.NetworkInterfaceId] }],
      ['fallbacks[1].subnet.id', {}, { fallbacks: [{ subnet: { id: sibling } }, { subnet: first }] }],
      ['failureDomain', {}, { cluster: { subnets: [first] } }],
    ];
    for (const [path, spec, options] of cases) {
      const { problems } = await failureOf(dryRun(spec, { failureDomain: 'us-east-1b', ...options }));
      expect(problems).toEqual([
        { path, message: expect.stringMatching(/failure domain is us-east-1b, but .* us-east-1a/) },
      ]);
    }
  });

  test("a pool's subnets give each zone the same share, unless it lists its own", async () => {
    const [a, b, c] = direct.network.subnets;
    const cluster = { region: REGION, subnets: [c, b, { id: sibling }, a] };
    const aws = await direct.engine.aws.open(cluster);
    const subnetsOf = (pool) => subnetsOfPool(aws, cluster, { spec: {}, ...pool });

    expect(await subnetsOf({})).toEqual([a.id, b.id, c.id, sibling]);
    expect(await subnetsOf({ failureDomain: 'us-east-1b' })).toEqual([b.id, sibling]);
    expect(await subnetsOf({ spec: { subnet: where('subnet-id', ...strangers, c.id) } })).toEqual([c.id]);
    expect(await subnetsOf({ subnets: [b, { id: sibling }, c, c] })).toEqual([b.id, c.id, sibling]);
    for (const pool of [{ subnets: [a, b], failureDomain: 'us-east-1a' }, { subnets: [a, { id: strangers[0] }] }]) {
      expect((await failureOf(subnetsOf(pool))).problems).toMatchObject([{ path: 'subnets[1].id' }]);
    }
  });

  test("a filter gives every group that it matches in the subnet's VPC, each once", async () => {
    const { securityGroups } = direct.network;
    const additionalSecurityGroups = [{ id: securityGroups.lb }, where('group-name', 'example-*')];
    const { securityGroupIds } = await resolve({ additionalSecurityGroups });
    expect(securityGroupIds.toSorted()).toEqual(Object.values(securityGroups).sort());
  });

  test("a node gets the cluster's node and lb groups, and not the control plane's", async () => {
    const { securityGroups } = direct.network;
    const { securityGroupIds } = await resolve({}, { cluster: { securityGroups } });
    expect(securityGroupIds).toEqual([securityGroups.node, securityGroups.lb]);
  });
});

describe('images', () => {
  const eks = (variant) => `/aws/service/eks/optimized-ami/1.31/${variant}/recommended/image_id`;

  beforeAll(() => {
    const capa = (imageId, name, year, more) => ({
      imageId,
      name: `capa-ami-${name}-17000`,
      imageOwnerId: '819546954734',
      creationDate: `${year}-01-01T00:00:00.000Z`,
      ...more,
    });
    direct.proxy.publish({
      images: [
        capa('ami-old', 'ubuntu-24.04-v1.31.2', 2021),
        capa('ami-newest', 'ubuntu-24.04-1.31.2', 2023, { rootDeviceName: '/dev/xvdq' }),
        capa('ami-older', 'ubuntu-24.04-v1.31.2', 2022),
        capa('ami-arm', 'ubuntu-24.04-v1.31.2', 2024, { architecture: 'arm64' }),
        capa('ami-unfinished', 'ubuntu-24.04-v1.31.2', 2025, { imageState: 'pending' }),
        capa('ami-impostor', 'ubuntu-24.04-v1.31.2', 2025, { imageOwnerId: '666666666666' }),
        capa('ami-later', 'ubuntu-24.04-v1.31.20', 2025),
        capa('ami-flatcar', 'flatcar-v1.31.2', 2020),
        ...['al2', 'al2arm', 'al2gpu', 'al2023', 'al2023arm', 'al2023gpu'].map((id) => ({ imageId: `ami-${id}` })),
      ],
      parameters: {
        [eks('amazon-linux-2')]: 'ami-al2',
        [eks('amazon-linux-2-arm64')]: 'ami-al2arm',
        [eks('amazon-linux-2-gpu')]: 'ami-al2gpu',
        [eks('amazon-linux-2023/x86_64/standard')]: 'ami-al2023',
        [eks('amazon-linux-2023/arm64/standard')]: 'ami-al2023arm',
        [eks('amazon-linux-2023/x86_64/nvidia')]: 'ami-al2023gpu',
      },
    });
  });

  test("a lookup takes the owner's newest available image for each instance type's architecture", async () => {
    const fallbacks = [{ instanceType: 'm6g.large' }];
    const { candidates } = await dryRun({ ami: {}, rootVolume: { size: 20 } }, { fallbacks });
    expect(candidates.map(({ imageId }) => imageId)).toEqual(['ami-newest', 'ami-arm']);
    expect(sent(direct.proxy.calls, 'RunInstances').map((launch) => launch['BlockDeviceMapping.1.DeviceName'])).toEqual(
      ['/dev/xvdq', '/dev/sda1'],
    );
  });

  test("the machine's lookup fields win over the cluster's, one by one", async () => {
    const cluster = { imageLookupBaseOS: 'flatcar', imageLookupOrg: '666666666666', imageLookupFormat: 'none' };
    const spec = { ami: {}, imageLookupOrg: '819546954734', imageLookupFormat: '*-{{ .BaseOS }}-*' };
    expect((await resolve(spec, { cluster })).imageId).toBe('ami-flatcar');
  });

  test.each([
    ['AmazonLinux', 'm5.large', 'ami-al2'],
    ['AmazonLinux', 'm6g.large', 'ami-al2arm'],
    ['AmazonLinuxGPU', 'g4dn.xlarge', 'ami-al2gpu'],
    ['AmazonLinux2023', 'm5.large', 'ami-al2023'],
    ['AmazonLinux2023', 'm6g.large', 'ami-al2023arm'],
    ['AmazonLinux2023GPU', 'g4dn.xlarge', 'ami-al2023gpu'],
  ])('the EKS image %s for %s is %s', async (eksLookupType, instanceType, imageId) => {
    expect((await resolve({ ami: { eksLookupType }, instanceType })).imageId).toBe(imageId);
  });

  test('fields that CAPA ignores are named in warnings', async () => {
    const ignition = { storageType: 'UnencryptedUserData', proxy: { httpProxy: 'http://proxy' }, tls: {} };
    const { candidates, warnings } = await dryRun({ ami: { id: 'ami-old', eksLookupType: 'AmazonLinux' }, ignition });
    expect(candidates[0].imageId).toBe('ami-old');
    expect(warnings).toEqual([
      expect.stringContaining('spec.ami.eksLookupType is ignored'),
      expect.stringContaining('spec.ignition.proxy is ignored'),
    ]);
  });
});

test.each([
  [{ subnet: where('tag:Name', 'a', 'b') }, 'spec.subnet.filters', 'no subnet in us-east-1 matches tag:Name=a,b'],
  [{ subnet: { id: 'subnet-00000000' } }, 'spec.subnet.id', 'InvalidSubnetID.NotFound'],
  [{}, 'cluster.subnets[0].id', 'subnet-00000000', { cluster: { subnets: [{ id: 'subnet-00000000' }] } }],
  [{}, 'fallbacks[1].subnet.filters', 'tag:Name=a', { fallbacks: [{}, { subnet: where('tag:Name', 'a') }] }],
  [{ additionalSecurityGroups: [where('tag:Name', 'a')] }, 'spec.additionalSecurityGroups[0].filters', 'tag:Name=a'],
  [{ networkInterfaces: ['eni-00000000'] }, 'spec.networkInterfaces', 'eni-00000000'],
  [{ ami: { id: 'ami-00000000' } }, 'spec.ami.id', 'ami-00000000'],
  [{ ami: {}, imageLookupBaseOS: 'plan9' }, 'spec.ami', 'is named "capa-ami-plan9-?1.31.2-*"'],
  [{ ami: {}, imageLookupBaseOS: '*' }, 'spec.ami', 'no x86_64 image'],
  [{ ami: {}, instanceType: 'm99.large' }, 'spec.instanceType', 'm99.large'],
  [{ ami: {} }, 'fallbacks[0].instanceType', 'm99.large', { fallbacks: [{ instanceType: 'm99.large' }] }],
  [{ ami: { eksLookupType: 'AmazonLinuxGPU' }, instanceType: 'm6g.large' }, 'spec.ami.eksLookupType', 'no arm64'],
  [{ ami: { eksLookupType: 'AmazonLinux' } }, 'spec.ami.eksLookupType', '/1.99/', { kubernetesVersion: '1.99' }],
])('finding nothing for %j blames %s', async (spec, path, words, options = {}) => {
  const { problems } = await failureOf(dryRun(spec, options));
  expect(problems).toEqual([{ path, message: expect.stringContaining(words) }]);
});

test("an id that EC2 does not know hides no other instance's status checks", async () => {
  const id = await launchForeign(direct.aws);
  const aws = await direct.engine.aws.open({ name: 'prod', region: REGION });
  expect([...(await statusChecksOf(aws, ['i-0123456789abcdef0', id])).keys()]).toEqual([id]);
});

describe('a dry run', () => {
  test('changes nothing, whatever a create would make', async () => {
    const spec = { publicIP: true, elasticIpPool: {}, tenancy: 'host', dynamicHostAllocation: {} };
    const instanceID = await launchForeign(direct.aws);
    const { cluster, name, role } = request({ name: 'prod', region: REGION });
    const launching = await dryRun(spec, { store: 'ignition-s3', cluster: { s3Bucket: { name: 'never-made' } } });
    const adopting = await rehearse(direct.engine, { cluster, name, role, adopt: true, spec: { instanceID } });

    expect([launching.store, adopting.adopts]).toEqual(['s3', instanceID]);
    expect(sent(direct.proxy.calls, 'RunInstances')).toMatchObject([{ DryRun: 'true' }]);
    expect(writesIn(direct.proxy.calls)).toEqual([]);
  });

  test('of an adoption passes for the machine that already has the instance, and for no other', async () => {
    const instanceID = await launchForeign(direct.aws);
    const tags = { ...ownerTags('prod', 'm0', 'a1-adopted'), 'millwright/record': `v=1 instance=${instanceID}` };
    await direct.aws.ec2.createTags({ Resources: [instanceID], Tags: toTagList(tags) });
    const cluster = { name: 'prod', region: REGION };
    const adopt = (name) => rehearse(direct.engine, { cluster, name, role: 'node', adopt: true, spec: { instanceID } });
    expect((await adopt('m0')).adopts).toBe(instanceID);
    expect((await failureOf(adopt('m1'))).type).toBe('Conflict');
  });

  test('fails as a create would when the launch is not allowed', async () => {
    direct.proxy.inject({ action: 'RunInstances', fault: 'denied' });
    expect(await failureOf(dryRun({}))).toMatchObject({
      type: 'AccessDenied',
      message: expect.stringContaining('ec2:RunInstances'),
    });
  });
});
