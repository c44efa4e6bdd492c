import { createHash } from 'node:crypto';
import type { Emulator } from './aws.js';
import type { Network } from './network.js';

/**
 * What the account holds, by its own word and not the engine's. Terminated instances do not count,
 * and `targets` has an instance's id once for each target group that it is in.
 */
export type Holdings = Record<'instances' | 'volumes' | 'targets' | 'buckets' | 'objects' | 'secrets', string[]>;

export async function observe({ ec2, elb, s3, secrets }: Emulator, network: Network): Promise<Holdings> {
  const { Reservations = [] } = await ec2.describeInstances({});
  const { Volumes = [] } = await ec2.describeVolumes({});
  const { Buckets = [] } = await s3.listBuckets({});
  const { SecretList = [] } = await secrets.listSecrets({});
  const listings = await Promise.all(Buckets.map(({ Name }) => s3.listObjectVersions({ Bucket: Name })));
  const groups = await Promise.all(
    network.controlPlaneTargetGroups.map(({ arn }) => elb.describeTargetHealth({ TargetGroupArn: arn })),
  );
  const instances = Reservations.flatMap(({ Instances = [] }) => Instances);
  const targets = groups.flatMap(({ TargetHealthDescriptions = [] }) => TargetHealthDescriptions);

  return {
    instances: instances.filter(({ State }) => State?.Name !== 'terminated').map(({ InstanceId = '' }) => InstanceId),
    volumes: Volumes.map(({ VolumeId = '' }) => VolumeId),
    targets: targets.map(({ Target }) => Target?.Id ?? ''),
    buckets: Buckets.map(({ Name = '' }) => Name),
    objects: listings.flatMap(({ Versions = [] }) => Versions.map(({ Key = '' }) => Key)),
    secrets: SecretList.map(({ Name = '' }) => Name),
  };
}

interface PointerConfig {
  ignition: { config: { merge: [{ source: string; verification: { hash: string } }] } };
}

/** Does what Ignition does at boot: reads the user data, follows its pointer, and checks the hash. */
export async function bootFrom(emulator: Emulator, InstanceId: string): Promise<{ userData: Buffer; config: Buffer }> {
  const { UserData } = await emulator.ec2.describeInstanceAttribute({ InstanceId, Attribute: 'userData' });
  const userData = Buffer.from(UserData?.Value ?? '', 'base64');
  const [{ source, verification }] = (JSON.parse(userData.toString()) as PointerConfig).ignition.config.merge;
  if (new URL(source).origin !== emulator.endpoint) throw new Error('The user data points outside the emulator.');

  const response = await fetch(source);
  if (!response.ok) throw new Error(`The URL in the user data answered ${response.status}.`);
  const config = Buffer.from(await response.arrayBuffer());
  if (verification.hash !== `sha512-${createHash('sha512').update(config).digest('hex')}`) {
    throw new Error('The config does not match the hash in the user data.');
  }
  return { userData, config };
}
