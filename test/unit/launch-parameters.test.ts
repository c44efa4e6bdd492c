import { expect, test } from 'vitest';
import { launchParameters } from '../../activities/ec2/launch-parameters.js';

const placement = { imageId: 'ami-1', rootDeviceName: '/dev/xvda', subnetId: 'subnet-1', securityGroupIds: ['sg-1'] };
const Tags = [{ Key: 'Name', Value: 'm0' }];
const INTERFACE = { DeviceIndex: 0, SubnetId: 'subnet-1', Groups: ['sg-1'], DeleteOnTermination: true };
const SPOT = { SpotInstanceType: 'one-time', InstanceInterruptionBehavior: 'terminate' };

const PLAIN = {
  ClientToken: 'token',
  MinCount: 1,
  MaxCount: 1,
  ImageId: 'ami-1',
  InstanceType: 'm5.large',
  NetworkInterfaces: [INTERFACE],
  BlockDeviceMappings: [{ DeviceName: '/dev/xvda', Ebs: { DeleteOnTermination: true, Encrypted: true } }],
  MetadataOptions: {
    HttpEndpoint: 'enabled',
    HttpTokens: 'required',
    HttpPutResponseHopLimit: 1,
    InstanceMetadataTags: 'disabled',
  },
  TagSpecifications: ['instance', 'volume', 'network-interface'].map((ResourceType) => ({ ResourceType, Tags })),
};

const rootDisk = (Ebs) => ({
  BlockDeviceMappings: [
    { DeviceName: '/dev/xvda', Ebs: { VolumeSize: 8, DeleteOnTermination: true, Encrypted: true, ...Ebs } },
  ],
});

// Each row is the whole difference from a plain launch, so a field that leaks into another parameter fails it.
test.each([
  ['a plain launch requires IMDSv2 and tags all that it makes', {}, {}],
  ['empty parts add nothing', { cpuOptions: {}, privateDnsName: {}, nonRootVolumes: [], networkInterfaces: [] }, {}],
  ['IMDSv2 stays required beside other metadata options', { instanceMetadataOptions: { httpEndpoint: 'enabled' } }, {}],
  ["the cluster's key is the default", {}, { KeyName: 'shared' }, { clusterKeyName: 'shared' }],
  ["the machine's key wins", { sshKeyName: 'own' }, { KeyName: 'own' }, { clusterKeyName: 'shared' }],
  ['an empty key name means no key', { sshKeyName: '' }, {}, { clusterKeyName: 'shared' }],
  [
    'a profile can be an ARN',
    { iamInstanceProfile: 'arn:aws:iam::1:instance-profile/a' },
    { IamInstanceProfile: { Arn: 'arn:aws:iam::1:instance-profile/a' } },
  ],
  ['the image names the root device', { rootVolume: { size: 8, deviceName: '/dev/sdz' } }, rootDisk({})],
  [
    'a root volume that the image would keep goes with the instance',
    {},
    rootDisk({}),
    { placement: { ...placement, imageDisks: [{ deviceName: '/dev/xvda', size: 8, isKept: true }] } },
  ],
  [
    "a volume of the spec's stands for the image's on the same disk",
    { rootVolume: { size: 30 } },
    rootDisk({ VolumeSize: 30 }),
    { placement: { ...placement, imageDisks: [{ deviceName: 'xvda1', size: 8, isKept: true }] } },
  ],
  [
    'a data volume that the image keeps is kept, even if the spec resizes it',
    { nonRootVolumes: [{ deviceName: '/dev/sdf', size: 30, encrypted: false }] },
    {
      BlockDeviceMappings: [
        { DeviceName: '/dev/sdf', Ebs: { VolumeSize: 30, DeleteOnTermination: false, Encrypted: false } },
      ],
    },
    { placement: { ...placement, imageDisks: [{ deviceName: 'sdf', size: 8, isKept: true }] } },
  ],
  ['zero IOPS and throughput mean the default', { rootVolume: { size: 8, iops: 0, throughput: 0 } }, rootDisk({})],
  [
    'a key turns encryption on',
    { rootVolume: { size: 8, encrypted: false, encryptionKey: 'key' } },
    rootDisk({ Encrypted: true, KmsKeyId: 'key' }),
  ],
  [
    "publicIP: false overrides the subnet's setting",
    { publicIP: false },
    { NetworkInterfaces: [{ ...INTERFACE, AssociatePublicIpAddress: false }] },
  ],
  [
    'a machine with an Elastic IP gets no other public address',
    { publicIP: true, elasticIpPool: {} },
    { NetworkInterfaces: [{ ...INTERFACE, AssociatePublicIpAddress: false }] },
  ],
  [
    "with no groups, the VPC's default applies",
    {},
    { NetworkInterfaces: [{ ...INTERFACE, Groups: undefined }] },
    { placement: { ...placement, securityGroupIds: [] } },
  ],
  [
    'given interfaces are attached as they are, and not tagged',
    { networkInterfaces: ['eni-1'], publicIP: false },
    {
      NetworkInterfaces: [{ NetworkInterfaceId: 'eni-1', DeviceIndex: 0 }],
      TagSpecifications: PLAIN.TagSpecifications.slice(0, 2),
    },
  ],
  ['OnDemand is no market option', { marketType: 'OnDemand' }, {}],
  [
    'Spot is a one-time request',
    { marketType: 'Spot' },
    { InstanceMarketOptions: { MarketType: 'spot', SpotOptions: SPOT } },
  ],
  [
    'empty spot options mean spot',
    { spotMarketOptions: {} },
    { InstanceMarketOptions: { MarketType: 'spot', SpotOptions: SPOT } },
  ],
  ...['None', 'Open'].map((preference) => [
    `the reservation preference ${preference} is spelt as EC2 does`,
    { capacityReservationPreference: preference },
    { CapacityReservationSpecification: { CapacityReservationPreference: preference.toLowerCase() } },
  ]),
  ["CAPA's default affinity is not sent off a host", { hostAffinity: 'default' }, {}],
  [
    'an instance stays on the host allocated for it',
    { tenancy: 'host', dynamicHostAllocation: {} },
    { Placement: { Tenancy: 'host', HostId: 'h-1', Affinity: 'host' } },
    { allocatedHostId: 'h-1' },
  ],
  [
    'confidential computing can be turned off',
    { cpuOptions: { confidentialCompute: 'Disabled' } },
    { CpuOptions: { AmdSevSnp: 'disabled' } },
  ],
])('%s', (_, spec, difference, input = {}) => {
  const given = {
    spec: { instanceType: 'm5.large', ...spec },
    placement,
    token: 'token',
    tags: { Name: 'm0' },
    ...input,
  };
  expect(launchParameters(given)).toEqual({ ...PLAIN, ...difference });
});
