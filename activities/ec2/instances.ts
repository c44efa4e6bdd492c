import {
  type DescribeInstancesRequest,
  type Filter,
  type Instance,
  paginateDescribeInstances,
} from '@aws-sdk/client-ec2';
import { LRUCache } from 'lru-cache';
import { hasEnded } from '../../contract/core/ec2.js';
import { inGroupsOf } from '../../contract/core/lists.js';
import type { Machine } from '../../contract/schemas/results.js';
import type { Fields } from '../../model/fields.js';
import type { InstanceView } from '../../model/instance.js';
import { TAG } from '../../model/tags.js';
import { ownershipOf } from '../../planning/ownership.js';
import { Batcher, collect, isolatingFailures } from '../aws/batches.js';
import { isAws } from '../aws/errors.js';
import { type Aws, perSession } from '../aws/sessions.js';
import { fromTagList, tagFilter } from '../aws/tags.js';

const MARKETS: Record<string, string | undefined> = { spot: 'Spot', 'capacity-block': 'CapacityBlock' };

function viewOf(instance: Instance): InstanceView {
  const tags = fromTagList(instance.Tags);
  const {
    InstanceId: id = '',
    ClientToken: clientToken,
    StateReason: reason,
    MetadataOptions: metadata = {},
  } = instance;
  const interfaces = (instance.NetworkInterfaces ?? []).toSorted(
    (a, b) => (a.Attachment?.DeviceIndex ?? 0) - (b.Attachment?.DeviceIndex ?? 0),
  );
  const launchedAt = instance.LaunchTime?.getTime() ?? Date.now();
  // `LaunchTime` moves with each start, and the primary interface's attachment does not.
  const firstLaunchedAt = interfaces[0]?.Attachment?.AttachTime?.getTime() ?? launchedAt;
  return {
    id,
    state: instance.State?.Name ?? 'pending',
    stateReason: reason?.Code ? { code: reason.Code, message: reason.Message ?? '' } : undefined,
    zone: instance.Placement?.AvailabilityZone ?? '',
    instanceType: instance.InstanceType ?? '',
    launchedAt,
    imageId: instance.ImageId ?? '',
    subnetId: instance.SubnetId ?? '',
    vpcId: instance.VpcId ?? '',
    marketType: MARKETS[instance.InstanceLifecycle ?? ''] ?? 'OnDemand',
    interfaces: interfaces.map(({ NetworkInterfaceId: id = '', Attachment }) => ({
      id,
      outlivesInstance: Attachment?.DeleteOnTermination === false,
    })),
    // A volume that outlives the instance was attached by someone else, such as a storage driver.
    volumeIds: (instance.BlockDeviceMappings ?? []).flatMap(({ Ebs }) =>
      Ebs?.DeleteOnTermination ? (Ebs.VolumeId ?? []) : [],
    ),
    dataVolumes: (instance.BlockDeviceMappings ?? []).flatMap(({ DeviceName: deviceName = '', Ebs }) =>
      Ebs?.DeleteOnTermination && deviceName !== instance.RootDeviceName
        ? [{ volumeId: Ebs.VolumeId ?? '', deviceName }]
        : [],
    ),
    shown: shownBy(instance),
    keptVolumeIds: keptVolumesOf(instance, firstLaunchedAt),
    securityGroupIds: (interfaces[0]?.Groups ?? instance.SecurityGroups ?? []).map(({ GroupId = '' }) => GroupId),
    metadataOptions: {
      httpEndpoint: metadata.HttpEndpoint,
      httpProtocolIpv6: metadata.HttpProtocolIpv6,
      httpPutResponseHopLimit: metadata.HttpPutResponseHopLimit,
      httpTokens: metadata.HttpTokens,
    },
    addresses: addressesOf(instance),
    tags,
    clientToken,
    ...ownershipOf({ id, clientToken, firstLaunchedAt, tags }),
  };
}

function shownBy(instance: Instance): Fields {
  const { Placement: placement, PrivateDnsNameOptions: dns } = instance;
  // An instance that has ended no longer shows these. A stopped one has given up its public address.
  if (hasEnded(instance.State?.Name ?? '')) return {};
  return {
    'spec.instanceType': instance.InstanceType,
    'spec.ami.id': instance.ImageId,
    'spec.sshKeyName': instance.KeyName ?? '',
    'spec.iamInstanceProfile': instance.IamInstanceProfile?.Arn?.split('/').at(-1) ?? '',
    'spec.marketType': MARKETS[instance.InstanceLifecycle ?? ''] ?? 'OnDemand',
    'spec.publicIP': instance.State?.Name === 'running' ? Boolean(instance.PublicIpAddress) : undefined,
    'spec.tenancy': placement?.Tenancy,
    'spec.hostID': placement?.HostId,
    'spec.placementGroupName': placement?.GroupName ?? '',
    'spec.placementGroupPartition': placement?.PartitionNumber,
    'spec.capacityReservationId': instance.CapacityReservationId,
    'spec.privateDnsName.hostnameType': dns?.HostnameType,
    'spec.privateDnsName.enableResourceNameDnsARecord': dns?.EnableResourceNameDnsARecord,
    'spec.privateDnsName.enableResourceNameDnsAAAARecord': dns?.EnableResourceNameDnsAAAARecord,
  };
}

/** A volume that was attached this close to the first launch came with it: no storage driver is that quick. */
const ATTACHED_AT_LAUNCH_MS = 20_000;

function keptVolumesOf({ BlockDeviceMappings = [] }: Instance, firstLaunchedAt: number): string[] | undefined {
  const ids = BlockDeviceMappings.flatMap(
    ({ Ebs: { DeleteOnTermination, AttachTime = firstLaunchedAt, VolumeId = '' } = {} }) =>
      DeleteOnTermination === false && Math.abs(Number(AttachTime) - firstLaunchedAt) < ATTACHED_AT_LAUNCH_MS
        ? VolumeId
        : [],
  );
  return ids.length > 0 ? ids : undefined;
}

/** The instance's addresses, with the types that a Kubernetes node uses. */
function addressesOf(instance: Instance): Machine['addresses'] {
  const interfaces = instance.NetworkInterfaces ?? [];
  const byType = {
    InternalDNS: [instance.PrivateDnsName],
    InternalIP: [
      instance.PrivateIpAddress,
      ...interfaces.map(({ PrivateIpAddress }) => PrivateIpAddress),
      ...interfaces.flatMap(({ Ipv6Addresses = [] }) => Ipv6Addresses.map(({ Ipv6Address }) => Ipv6Address)),
    ],
    ExternalDNS: [instance.PublicDnsName],
    ExternalIP: [instance.PublicIpAddress],
  };
  return Object.entries(byType).flatMap(([type, addresses]) =>
    [...new Set(addresses)].flatMap((address) => (address ? [{ type, address }] : [])),
  );
}

const shown = perSession(() => new LRUCache<string, true>({ max: 20_000 }));

/** Whether a read by this worker has shown the instance, which means that EC2 knows its tags. */
export function hasShown(aws: Aws, id: string): boolean {
  return shown(aws).has(id);
}

async function describe(aws: Aws, input: DescribeInstancesRequest): Promise<InstanceView[]> {
  const instances = await collect(
    paginateDescribeInstances({ client: aws.clients.ec2 }, input),
    ({ Reservations = [] }) => Reservations.flatMap(({ Instances = [] }) => Instances),
  );
  for (const { InstanceId = '' } of instances) shown(aws).set(InstanceId, true);
  return instances.map(viewOf);
}

function describeInstances(aws: Aws, Filters: Filter[]): Promise<InstanceView[]> {
  return describe(aws, { Filters, MaxResults: 1000 });
}

function inOrderOf(ids: readonly string[], found: InstanceView[]): (InstanceView | undefined)[] {
  const instances = new Map(found.map((instance) => [instance.id, instance]));
  return ids.map((id) => instances.get(id));
}

/**
 * Describes by filter, because one unknown id fails a whole call by ids. While a zone is disrupted, though, EC2 answers
 * only calls by ids, and only if all of them are in healthy zones, so that is the second try.
 */
async function describeEach(aws: Aws, ids: string[]): Promise<(InstanceView | Error | undefined)[]> {
  try {
    return inOrderOf(ids, await describeInstances(aws, [{ Name: 'instance-id', Values: [...new Set(ids)] }]));
  } catch (error) {
    if (!isAws(error, 'unknown')) return ids.map(() => error as Error);
  }
  const results = await isolatingFailures(
    ids,
    async (some) => inOrderOf(some, await describe(aws, { InstanceIds: [...new Set(some)] })),
    (error) => isAws(error, 'not-found', 'invalid', 'unknown') && error.reply.status !== undefined,
  );
  return results.map((result) => (isAws(result, 'not-found', 'InvalidInstanceID.Malformed') ? undefined : result));
}

const BUSY_GAP_MS = 100;
export const VALUES_IN_A_FILTER = 200;

/** With more instances to watch than these calls hold, each is looked at less often. */
const CALLS_IN_AN_INTERVAL = 2;

const byId = perSession((aws) => {
  const batcher: Batcher<string, InstanceView | undefined> = new Batcher(
    async (ids) => {
      const groups = inGroupsOf(VALUES_IN_A_FILTER, [...ids]);
      const results = (await Promise.all(groups.map((group) => describeEach(aws, group)))).flat();
      // Callers will ask again about instances that are changing, so the next call waits for one poll interval.
      const isChanging = results.some(
        (result) => !(result instanceof Error) && ['pending', 'shutting-down', undefined].includes(result?.state),
      );
      if (isChanging) batcher.holdFor(aws.pollIntervalMs * Math.max(1, groups.length / CALLS_IN_AN_INTERVAL));
      return results;
    },
    BUSY_GAP_MS,
    Infinity,
  );
  return batcher;
});

const byName = perSession(
  (aws) =>
    new Batcher<{ cluster: string; name: string }, InstanceView[]>(async (machines) => {
      const clusters = new Set(machines.map(({ cluster }) => cluster));
      const names = new Set(machines.map(({ name }) => name));
      const found = await describeInstances(aws, [
        tagFilter(TAG.cluster, ...clusters),
        tagFilter(TAG.machine, ...names),
      ]);
      return machines.map(({ cluster, name }) =>
        found.filter(({ tags }) => tags[TAG.cluster] === cluster && tags[TAG.machine] === name),
      );
    }, BUSY_GAP_MS),
);

/** Returns `undefined` if EC2 does not show the instance: it has been gone for a while, or the read lags. */
export function describeInstance(aws: Aws, id: string): Promise<InstanceView | undefined> {
  return byId(aws).load(id);
}

/** Like every search by tags, it includes copies. It also includes instances that were terminated within about the last hour. */
export function instancesOfMachine(aws: Aws, cluster: string, name: string): Promise<InstanceView[]> {
  return byName(aws).load({ cluster, name });
}

const LIVE = { Name: 'instance-state-name', Values: ['pending', 'running', 'shutting-down', 'stopping', 'stopped'] };

export function instancesOfCluster(aws: Aws, cluster: string, liveOnly: boolean): Promise<InstanceView[]> {
  return describeInstances(aws, [tagFilter(TAG.cluster, cluster), ...(liveOnly ? [LIVE] : [])]);
}

const byCluster = perSession(
  (aws) =>
    new Batcher<string, InstanceView[]>(
      async (clusters) => {
        const found = await describeInstances(aws, [LIVE, tagFilter(TAG.cluster, ...new Set(clusters))]);
        return clusters.map((cluster) => found.filter(({ tags }) => tags[TAG.cluster] === cluster));
      },
      BUSY_GAP_MS,
      VALUES_IN_A_FILTER - LIVE.Values.length,
    ),
);

/** Requests that come together share one search. */
export function liveInstancesOf(aws: Aws, cluster: string): Promise<InstanceView[]> {
  return byCluster(aws).load(cluster);
}

/** Includes members that were terminated within about the last hour. */
export async function instancesOfPool(aws: Aws, cluster: string, pool: string): Promise<InstanceView[]> {
  const tagged = await describeInstances(aws, [tagFilter(TAG.cluster, cluster), tagFilter(TAG.pool, pool)]);
  // A copy of a member keeps the pool's tag when a machine adopts it.
  return tagged.filter(({ facts }) => !facts);
}
