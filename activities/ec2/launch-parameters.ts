import type {
  _InstanceType,
  InstanceNetworkInterfaceSpecification,
  ResourceType,
  RunInstancesRequest,
} from '@aws-sdk/client-ec2';
import { affinityOf, marketOf } from '../../contract/spec.js';
import type { MachineSpec } from '../../contract/schemas/spec.js';
import type { Tags } from '../../contract/core/ec2.js';
import type { Placement } from '../../model/launch.js';
import { toTagList } from '../aws/tags.js';
import { blockDevices } from './disks.js';

export interface LaunchInput {
  spec: MachineSpec;
  placement: Placement;
  token: string;
  tags: Tags;
  clusterKeyName?: string;
  allocatedHostId?: string;
  /** The most instances to launch. EC2 may start fewer. */
  count?: number;
}

const RESERVATION_PREFERENCES = {
  None: 'none',
  Open: 'open',
  CapacityReservationsOnly: 'capacity-reservations-only',
} as const;

/** The whole `RunInstances` call but its user data. */
export function launchParameters(input: LaunchInput): RunInstancesRequest {
  const { spec, placement, token, tags } = input;
  const keyName = spec.sshKeyName ?? input.clusterKeyName;
  // EC2 refuses interface tags when the call makes no interface.
  const tagged: ResourceType[] = [
    'instance',
    'volume',
    ...(spec.networkInterfaces?.length ? [] : ['network-interface' as const]),
  ];
  return {
    ClientToken: token,
    MinCount: 1,
    MaxCount: input.count ?? 1,
    ImageId: placement.imageId,
    InstanceType: spec.instanceType as _InstanceType,
    KeyName: keyName === '' ? undefined : keyName,
    IamInstanceProfile: instanceProfile(spec),
    NetworkInterfaces: networkInterfaces(spec, placement),
    BlockDeviceMappings: blockDevices(spec, placement),
    MetadataOptions: metadataOptions(spec),
    CpuOptions: cpuOptions(spec),
    PrivateDnsNameOptions: unlessEmpty({
      HostnameType: spec.privateDnsName?.hostnameType,
      EnableResourceNameDnsARecord: spec.privateDnsName?.enableResourceNameDnsARecord,
      EnableResourceNameDnsAAAARecord: spec.privateDnsName?.enableResourceNameDnsAAAARecord,
    }),
    Placement: unlessEmpty({
      Tenancy: spec.tenancy,
      GroupName: spec.placementGroupName,
      PartitionNumber: spec.placementGroupPartition,
      HostId: input.allocatedHostId ?? spec.hostID,
      Affinity: spec.tenancy === 'host' ? affinityOf(spec) : undefined,
    }),
    InstanceMarketOptions: marketOptions(spec),
    CapacityReservationSpecification: unlessEmpty({
      CapacityReservationTarget: unlessEmpty({ CapacityReservationId: spec.capacityReservationId }),
      CapacityReservationPreference:
        spec.capacityReservationPreference && RESERVATION_PREFERENCES[spec.capacityReservationPreference],
    }),
    TagSpecifications: tagged.map((ResourceType) => ({ ResourceType, Tags: toTagList(tags) })),
  };
}

function unlessEmpty<T extends object>(fields: T): T | undefined {
  return Object.values(fields).some((value) => value !== undefined) ? fields : undefined;
}

function instanceProfile({ iamInstanceProfile: profile }: MachineSpec): RunInstancesRequest['IamInstanceProfile'] {
  return unlessEmpty(profile?.startsWith('arn:') ? { Arn: profile } : { Name: profile });
}

function networkInterfaces(spec: MachineSpec, placement: Placement): InstanceNetworkInterfaceSpecification[] {
  if (spec.networkInterfaces?.length) {
    return spec.networkInterfaces.map((NetworkInterfaceId, DeviceIndex) => ({ NetworkInterfaceId, DeviceIndex }));
  }
  return [
    {
      DeviceIndex: 0,
      SubnetId: placement.subnetId,
      Groups: placement.securityGroupIds.length > 0 ? placement.securityGroupIds : undefined,
      AssociatePublicIpAddress: spec.elasticIpPool ? false : spec.publicIP,
      InterfaceType: spec.networkInterfaceType,
      DeleteOnTermination: true,
      ...(spec.assignPrimaryIPv6 === 'enabled' && { PrimaryIpv6: true, Ipv6AddressCount: 1 }),
    },
  ];
}

function metadataOptions({ instanceMetadataOptions: options }: MachineSpec): RunInstancesRequest['MetadataOptions'] {
  return {
    HttpEndpoint: options?.httpEndpoint ?? 'enabled',
    HttpTokens: options?.httpTokens ?? 'required',
    HttpPutResponseHopLimit: options?.httpPutResponseHopLimit ?? 1,
    HttpProtocolIpv6: options?.httpProtocolIpv6,
    // Always sent: an account default could switch it on, and EC2 would then refuse tag keys with "/".
    InstanceMetadataTags: 'disabled',
  };
}

function cpuOptions({ cpuOptions: options }: MachineSpec): RunInstancesRequest['CpuOptions'] {
  const confidential = options?.confidentialCompute;
  return unlessEmpty({
    AmdSevSnp: confidential && (confidential === 'Disabled' ? ('disabled' as const) : ('enabled' as const)),
    NestedVirtualization: options?.nestedVirtualization,
  });
}

function marketOptions(spec: MachineSpec): RunInstancesRequest['InstanceMarketOptions'] {
  switch (marketOf(spec)) {
    case 'OnDemand':
      return undefined;
    case 'CapacityBlock':
      return { MarketType: 'capacity-block' };
    case 'Spot':
      // A persistent request would launch a twin after each termination.
      return {
        MarketType: 'spot',
        SpotOptions: {
          SpotInstanceType: 'one-time',
          InstanceInterruptionBehavior: 'terminate',
          MaxPrice: spec.spotMarketOptions?.maxPrice,
        },
      };
  }
}
