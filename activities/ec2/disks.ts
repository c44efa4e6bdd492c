import { type BlockDeviceMapping, paginateDescribeVolumes } from '@aws-sdk/client-ec2';
import { inGroupsOf } from '../../contract/lists.js';
import type { MachineSpec, Volume } from '../../contract/schemas/spec.js';
import type { Placement } from '../../model/launch.js';
import { collect } from '../aws/collect.js';
import type { Aws } from '../aws/sessions.js';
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

/** Those of the instances that have a disk which is not encrypted. */
export async function withUnencryptedDisks(aws: Aws, instanceIds: string[]): Promise<Set<string | undefined>> {
  const found = inGroupsOf(VALUES_IN_A_FILTER, instanceIds).map((Values) => {
    const Filters = [{ Name: 'attachment.instance-id', Values }];
    return collect(paginateDescribeVolumes({ client: aws.clients.ec2 }, { Filters }), ({ Volumes }) => Volumes);
  });
  const unencrypted = (await Promise.all(found)).flat().filter(({ Encrypted }) => !Encrypted);
  return new Set(unencrypted.flatMap(({ Attachments = [] }) => Attachments.map(({ InstanceId }) => InstanceId)));
}
