import {
  type BlockDeviceMapping,
  type Filter,
  paginateDescribeVolumes,
  type Volume as Ec2Volume,
} from '@aws-sdk/client-ec2';
import pLimit from 'p-limit';
import { groupBy, inGroupsOf } from '../../contract/core/lists.js';
import type { MachineSpec, Volume } from '../../contract/schemas/spec.js';
import { fieldChanges, type Fields } from '../../model/fields.js';
import type { InstanceView } from '../../model/instance.js';
import type { Placement } from '../../model/launch.js';
import { volumeFields } from '../../planning/launch-form.js';
import { Batcher, collect } from '../aws/batches.js';
import { type Aws, perSession } from '../aws/sessions.js';
import { VALUES_IN_A_FILTER } from './instances.js';

/** The spec's disks and the image's other ones. Each is encrypted unless its spec says `false`. */
export function blockDevices(
  { rootVolume, nonRootVolumes = [] }: MachineSpec,
  { rootDeviceName, imageDisks = [{ deviceName: rootDeviceName }] }: Placement,
): BlockDeviceMapping[] {
  // As in CAPA, the image decides the root device: a name left in an exported manifest would add a second disk.
  const volumes = [...(rootVolume ? [{ ...rootVolume, deviceName: rootDeviceName }] : []), ...nonRootVolumes];
  const inherited = imageDisks.filter((disk) => !volumes.some(({ deviceName }) => isSame(deviceName, disk.deviceName)));
  const kept = imageDisks.filter(({ isKept, deviceName }) => isKept && !isSame(deviceName, rootDeviceName));
  return [...volumes, ...inherited].map((volume) =>
    blockDevice(
      volume,
      kept.some(({ deviceName }) => isSame(volume.deviceName, deviceName)),
    ),
  );
}

/** Images name one disk in several ways, such as `/dev/sda1` and `sda`. */
function isSame(one = '', other = ''): boolean {
  const diskOf = (deviceName: string): string => deviceName.replace(/^\/dev\/|\d+$/g, '');
  return diskOf(one) === diskOf(other);
}

function blockDevice(volume: Partial<Volume>, isKept: boolean): BlockDeviceMapping {
  const { deviceName, size, type, iops, throughput, encrypted = true, encryptionKey } = volume;
  const unlessZero = (amount?: number): number | undefined => (amount === 0 ? undefined : amount);
  return {
    DeviceName: deviceName,
    Ebs: {
      DeleteOnTermination: !isKept,
      VolumeSize: size,
      VolumeType: type,
      Iops: unlessZero(iops),
      Throughput: unlessZero(throughput),
      Encrypted: encryptionKey ? true : encrypted,
      KmsKeyId: encryptionKey,
    },
  };
}

const CONCURRENT_CALLS = 2;
const VOLUMES_IN_A_PAGE = 500;

/** `only` are filters of one value each. EC2's limit on values is for the whole call. */
async function volumesOf(
  aws: Aws,
  instanceIds: readonly string[],
  ...only: Filter[]
): Promise<Map<string, Ec2Volume[]>> {
  const found = pLimit(CONCURRENT_CALLS).map(inGroupsOf(VALUES_IN_A_FILTER - only.length, instanceIds), (Values) => {
    const Filters = [...only, { Name: 'attachment.instance-id', Values }];
    return collect(
      paginateDescribeVolumes({ client: aws.clients.ec2, pageSize: VOLUMES_IN_A_PAGE }, { Filters }),
      ({ Volumes }) => Volumes,
    );
  });
  return groupBy((await found).flat(), ({ Attachments }) => Attachments?.[0]?.InstanceId);
}

/** The ids of the instances with a disk of their own that is not encrypted. A storage driver's volumes do not count. */
export async function withUnencryptedDisks(aws: Aws, instances: InstanceView[]): Promise<Set<string>> {
  const ids = instances.map(({ id }) => id);
  const unencrypted = await volumesOf(aws, ids, { Name: 'encrypted', Values: ['false'] });
  const hasOne = ({ id, volumeIds, keptVolumeIds = [] }: InstanceView): boolean =>
    (unencrypted.get(id) ?? []).some(({ VolumeId = '' }) => [...volumeIds, ...keptVolumeIds].includes(VolumeId));
  return new Set(instances.filter(hasOne).map(({ id }) => id));
}

const byInstance = perSession(
  (aws) =>
    new Batcher<string, Ec2Volume[]>(async (ids) => {
      const volumes = await volumesOf(aws, ids);
      return ids.map((id) => volumes.get(id) ?? []);
    }, 0),
);

/** The spec fields that EC2 shows for an instance. Its disks cost a call, so they are read only if the request changes them. */
export async function shownOf(aws: Aws, instance: InstanceView, wanted: Fields, earlier: Fields = {}): Promise<Fields> {
  const isAboutDisks = fieldChanges(earlier, wanted).some(({ path }) =>
    /^spec\.(rootVolume|nonRootVolumes)/.test(path),
  );
  const volumes = isAboutDisks ? await byInstance(aws).load(instance.id) : [];
  const disks = volumes
    .filter(({ VolumeId = '' }) => instance.volumeIds.includes(VolumeId))
    .map(({ VolumeId, Size, VolumeType, Iops, Throughput, Encrypted, KmsKeyId }) =>
      volumeFields(instance.dataVolumes.find(({ volumeId }) => volumeId === VolumeId)?.deviceName, {
        size: Size,
        type: VolumeType,
        iops: Iops,
        throughput: Throughput,
        encrypted: Encrypted,
        encryptionKey: KmsKeyId,
      }),
    );
  return Object.assign({}, instance.shown, ...disks) as Fields;
}
