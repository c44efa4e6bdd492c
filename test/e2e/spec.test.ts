import { gunzipSync } from 'node:zlib';
import { afterAll, beforeAll, describe, expect, inject, test } from 'vitest';
import { specSchema } from '../../contract/schemas/spec.js';
import { listOf } from '../../testing/proxy/params.js';
import { describeInstance, IMAGE, launchForeign, tagsOf } from '../support/account.js';
import { cloudConfig, request } from '../support/requests.js';
import { startRig } from '../support/rig.js';
import { sent, tagsSent } from '../support/wire.js';

// Not `useRig`, which would list the whole account before each field's check.
let rig;

/** Made once the rig is up, so a case that needs one gives its value as a function. */
const ids = {};

/** A check on the `RunInstances` call. EC2's wire format has only strings. */
const launches = (expected) => (seen) => {
  const pairs = Object.entries(typeof expected === 'function' ? expected() : expected);
  expect(seen.launch).toMatchObject(Object.fromEntries(pairs.map(([name, value]) => [name, String(value)])));
};
const under = (prefix, fields) =>
  Object.fromEntries(Object.entries(fields).map(([name, value]) => [`${prefix}.${name}`, value]));
const groupsIn = (launch) => listOf(launch, 'NetworkInterface.1.SecurityGroupId');
const adopts =
  (id) =>
  async ({ machine, launch }) => {
    expect([machine.instanceId, launch]).toEqual([ids[id], undefined]);
    expect(tagsOf(await describeInstance(rig.aws, ids[id]))['millwright/machine']).toBe('m0');
  };

/** Fields that can go together share a create. Each has its value, and a check on what came of it. */
const CREATES = {
  'a spot node': {
    ami: [{ id: IMAGE }, launches({ ImageId: IMAGE })],
    instanceType: ['m6a.large', launches({ InstanceType: 'm6a.large' })],
    cpuOptions: [
      { confidentialCompute: 'AMDEncryptedVirtualizationNestedPaging', nestedVirtualization: 'disabled' },
      launches(under('CpuOptions', { AmdSevSnp: 'enabled', NestedVirtualization: 'disabled' })),
    ],
    additionalTags: [
      { note: '<a> & "b", *' },
      ({ launch }) => {
        for (const type of ['instance', 'volume', 'network-interface']) {
          expect(tagsSent(launch, type).note).toBe('<a> & "b", *');
        }
      },
    ],
    iamInstanceProfile: ['workers', launches({ 'IamInstanceProfile.Name': 'workers' })],
    publicIP: [true, ({ machine }) => expect(machine.addresses.map(({ type }) => type)).toContain('ExternalIP')],
    additionalSecurityGroups: [
      [{ filters: [{ name: 'tag:Name', values: ['example-controlplane'] }] }],
      ({ launch }) => expect(groupsIn(launch)).toContain(rig.network.securityGroups.controlplane),
    ],
    securityGroupOverrides: [
      () => ({ node: ids.group }),
      ({ launch }) => expect(groupsIn(launch).slice(0, -1)).toEqual([ids.group, rig.network.securityGroups.lb]),
    ],
    subnet: [() => rig.network.subnets[1], ({ machine }) => expect(machine.availabilityZone).toBe('us-east-1b')],
    sshKeyName: ['own key', launches({ KeyName: 'own key' })],
    rootVolume: [
      { size: 120, type: 'gp3', iops: 4000, throughput: 250, encrypted: true },
      launches(
        under('BlockDeviceMapping.1', {
          DeviceName: '/dev/sda1',
          ...under('Ebs', { VolumeSize: 120, VolumeType: 'gp3', Iops: 4000, Throughput: 250, Encrypted: true }),
        }),
      ),
    ],
    nonRootVolumes: [
      [{ deviceName: '/dev/sdb', size: 50, type: 'io2', iops: 500, encryptionKey: 'alias/aws/ebs' }],
      launches(
        under('BlockDeviceMapping.2', {
          DeviceName: '/dev/sdb',
          ...under('Ebs', {
            VolumeSize: 50,
            VolumeType: 'io2',
            Iops: 500,
            KmsKeyId: 'alias/aws/ebs',
            DeleteOnTermination: true,
          }),
        }),
      ),
    ],
    networkInterfaceType: ['efa', launches({ 'NetworkInterface.1.InterfaceType': 'efa' })],
    assignPrimaryIPv6: ['enabled', launches(under('NetworkInterface.1', { PrimaryIpv6: true, Ipv6AddressCount: 1 }))],
    instanceMetadataOptions: [
      { httpTokens: 'optional', httpPutResponseHopLimit: 2, httpProtocolIpv6: 'enabled' },
      launches(
        under('MetadataOptions', { HttpTokens: 'optional', HttpPutResponseHopLimit: 2, HttpProtocolIpv6: 'enabled' }),
      ),
    ],
    privateDnsName: [
      { hostnameType: 'resource-name', enableResourceNameDnsARecord: true, enableResourceNameDnsAAAARecord: false },
      launches(
        under('PrivateDnsNameOptions', {
          HostnameType: 'resource-name',
          EnableResourceNameDnsARecord: true,
          EnableResourceNameDnsAAAARecord: false,
        }),
      ),
    ],
    cloudInit: [
      { insecureSkipSecretsManager: true, secretPrefix: 'old', secretCount: 2 },
      ({ calls, machine }) => {
        expect(calls.filter(({ service }) => service === 'secretsmanager')).toEqual([]);
        expect(machine.warnings.join()).toMatch(/secretPrefix is ignored.*secretCount is ignored/);
      },
    ],
    uncompressedUserData: [false, ({ userData }) => expect(String(gunzipSync(userData))).toBe(cloudConfig())],
    spotMarketOptions: [
      { maxPrice: '0.25' },
      launches(under('InstanceMarketOptions', { MarketType: 'spot', 'SpotOptions.MaxPrice': '0.25' })),
    ],
    placementGroupName: ['racks', launches({ 'Placement.GroupName': 'racks' })],
    placementGroupPartition: [3, launches({ 'Placement.PartitionNumber': 3 })],
  },

  'a node on a given host and interfaces': {
    imageLookupOrg: [
      '222222222222',
      ({ calls }) => expect(sent(calls, 'DescribeImages')[0]['Owner.1']).toBe('222222222222'),
    ],
    imageLookupFormat: ['{{.BaseOS}}_{{.K8sVersion}}', launches({ ImageId: 'ami-flatcar' })],
    imageLookupBaseOS: [
      'flatcar',
      ({ calls }) => expect(Object.values(sent(calls, 'DescribeImages')[0])).toContain('flatcar_1.31.2'),
    ],
    ignition: [
      { version: '3.4', proxy: { httpsProxy: 'http://proxy:3128' }, tls: { certificateAuthorities: ['data:,ca'] } },
      ({ userData }) =>
        expect(JSON.parse(userData).ignition).toMatchObject({
          version: '3.4.0',
          proxy: { httpsProxy: 'http://proxy:3128' },
          security: { tls: { certificateAuthorities: [{ source: 'data:,ca' }] } },
        }),
    ],
    networkInterfaces: [
      () => ids.interfaces,
      (seen) => {
        launches(under('NetworkInterface.1', { NetworkInterfaceId: ids.interfaces[0], DeviceIndex: 0 }))(seen);
        launches(under('NetworkInterface.2', { NetworkInterfaceId: ids.interfaces[1], DeviceIndex: 1 }))(seen);
        expect(seen.machine.warnings).toEqual([expect.stringContaining('security groups are not applied')]);
      },
    ],
    tenancy: ['host', launches({ 'Placement.Tenancy': 'host' })],
    hostID: [() => ids.host, launches(() => ({ 'Placement.HostId': ids.host }))],
    hostAffinity: ['host', launches({ 'Placement.Affinity': 'host' })],
    marketType: ['CapacityBlock', launches({ 'InstanceMarketOptions.MarketType': 'capacity-block' })],
    capacityReservationId: [
      'cr-0123',
      launches({ 'CapacityReservationSpecification.CapacityReservationTarget.CapacityReservationId': 'cr-0123' }),
    ],
    capacityReservationPreference: [
      'CapacityReservationsOnly',
      launches({ 'CapacityReservationSpecification.CapacityReservationPreference': 'capacity-reservations-only' }),
    ],
  },

  'a node with an address and a host of its own': {
    elasticIpPool: [
      { publicIpv4Pool: 'ipv4pool-ec2-0123', publicIpv4PoolFallbackOrder: 'none' },
      async ({ machine }) => {
        const [address] = (await rig.aws.ec2.describeAddresses({})).Addresses;
        expect(address).toMatchObject({ PublicIpv4Pool: 'ipv4pool-ec2-0123', InstanceId: machine.instanceId });
        expect(machine.addresses).toContainEqual({ type: 'ExternalIP', address: address.PublicIp });
      },
    ],
    dynamicHostAllocation: [
      { tags: { licence: 'sql' } },
      async ({ launch }) => {
        const [host] = (await rig.aws.ec2.describeHosts({ HostIds: [launch['Placement.HostId']] })).Hosts;
        expect(tagsOf(host)).toMatchObject({ licence: 'sql', 'millwright/machine': 'm0' });
        expect(launch['Placement.Affinity']).toBe('host');
      },
    ],
  },

  'a node adopted by provider id': { providerID: [() => `aws:///us-east-1a/${ids.first}`, adopts('first')] },
  'a node adopted by instance id': { instanceID: [() => ids.second, adopts('second')] },
};

/** What each create needs beside the fields under test. */
const AROUND = {
  'a spot node': { store: 'cloud-init-inline' },
  'a node on a given host and interfaces': { kubernetesVersion: 'v1.31.2', spec: { ami: {} } },
  'a node with an address and a host of its own': {
    store: 'ignition-inline',
    spec: { publicIP: true, tenancy: 'host' },
  },
};

afterAll(() => rig?.stop());

beforeAll(async () => {
  rig = await startRig(inject('servers'));
  const { ec2 } = rig.aws;
  const [{ id: SubnetId }] = rig.network.subnets;
  const [{ VpcId }] = (await ec2.describeSubnets({ SubnetIds: [SubnetId] })).Subnets;
  const newInterface = async () => (await ec2.createNetworkInterface({ SubnetId })).NetworkInterface.NetworkInterfaceId;
  ids.group = (await ec2.createSecurityGroup({ VpcId, GroupName: 'own', Description: 'own' })).GroupId;
  ids.interfaces = [await newInterface(), await newInterface()];
  [ids.host] = (
    await ec2.allocateHosts({ AvailabilityZone: 'us-east-1a', InstanceType: 'm5.large', Quantity: 1 })
  ).HostIds;
  [ids.first, ids.second] = [await launchForeign(rig.aws), await launchForeign(rig.aws)];
  rig.proxy.publish({ images: [{ imageId: 'ami-flatcar', name: 'flatcar_1.31.2', imageOwnerId: '222222222222' }] });
});

describe.each(Object.entries(CREATES))('%s', (title, cases) => {
  let seen;

  beforeAll(async () => {
    await rig.proxy.reset();
    const fields = Object.entries(cases).map(([name, [value]]) => [
      name,
      typeof value === 'function' ? value() : value,
    ]);
    const spec = { ...AROUND[title]?.spec, ...Object.fromEntries(fields) };
    const cluster = rig.cluster({ securityGroups: rig.network.securityGroups });
    const machine = await rig.millwright.createMachine(
      AROUND[title]
        ? request(cluster, { ...AROUND[title], spec })
        : { cluster, name: 'm0', role: 'node', adopt: true, spec },
    );
    const calls = [...rig.proxy.calls];
    const [launch] = sent(calls, 'RunInstances');
    seen = { machine, calls, launch, userData: Buffer.from(launch?.UserData ?? '', 'base64') };
  });

  test.each(Object.keys(cases))('%s takes effect', (field) => cases[field][1](seen));
});

test('each of the 36 fields has a case', () => {
  const covered = Object.values(CREATES).flatMap(Object.keys).sort();
  expect(covered).toEqual(Object.keys(specSchema.shape).sort());
  expect(covered).toHaveLength(36);
});

test("the cluster's fields apply where the spec is silent", async () => {
  await rig.proxy.reset();
  const { securityGroups, subnets } = rig.network;
  const cluster = rig.cluster({
    securityGroups,
    subnets: subnets.toReversed(),
    sshKeyName: 'shared',
    additionalTags: { team: 'cluster', env: 'prod', owners: 'a,b' },
    imageLookupOrg: '222222222222',
    imageLookupFormat: '{{.BaseOS}}_*',
    imageLookupBaseOS: 'flatcar',
    s3Bucket: { kmsKeyId: 'alias/data', presignedURLDuration: '20m' },
  });
  const spec = { ami: {}, additionalTags: { team: 'machine' } };
  await rig.millwright.createMachine(request(cluster, { role: 'control-plane', spec }));

  const [launch] = sent(rig.proxy.calls, 'RunInstances');
  expect(launch).toMatchObject({
    ImageId: 'ami-flatcar',
    KeyName: 'shared',
    'NetworkInterface.1.SubnetId': subnets[2].id,
    'MetadataOptions.HttpTokens': 'required',
  });
  expect(groupsIn(launch).sort()).toEqual(Object.values(securityGroups).sort());
  expect(tagsSent(launch, 'instance')).toMatchObject({
    Name: 'm0',
    team: 'machine',
    env: 'prod',
    owners: 'a,b',
    [`kubernetes.io/cluster/${cluster.name}`]: 'owned',
    [`sigs.k8s.io/cluster-api-provider-aws/cluster/${cluster.name}`]: 'owned',
    'sigs.k8s.io/cluster-api-provider-aws/role': 'control-plane',
  });
  expect(atob(launch.UserData)).toContain('X-Amz-Expires=1200');
  expect(sent(rig.proxy.calls, 'PutObject')).toMatchObject([
    { bucket: cluster.s3Bucket.name, headers: { 'x-amz-server-side-encryption-aws-kms-key-id': 'alias/data' } },
  ]);
  const bucketTags = tagsOf({ Tags: (await rig.aws.s3.getBucketTagging({ Bucket: cluster.s3Bucket.name })).TagSet });
  expect([bucketTags.env, bucketTags.owners]).toEqual(['prod', undefined]);
});
