import type { ListObjectVersionsOutput } from '@aws-sdk/client-s3';
import { paginateListSecrets } from '@aws-sdk/client-secrets-manager';
import { paginateDescribeParameters } from '@aws-sdk/client-ssm';
import type { Emulator } from './aws.js';

const LISTINGS = {
  async instance({ ec2 }) {
    const Values = ['pending', 'running', 'shutting-down', 'stopping', 'stopped'];
    const { Reservations = [] } = await ec2.describeInstances({ Filters: [{ Name: 'instance-state-name', Values }] });
    return Reservations.flatMap(({ Instances = [] }) => Instances.map(({ InstanceId = '' }) => InstanceId));
  },
  /** Only unattached volumes. */
  async volume({ ec2 }) {
    const { Volumes = [] } = await ec2.describeVolumes({ Filters: [{ Name: 'status', Values: ['available'] }] });
    return Volumes.map(({ VolumeId = '' }) => VolumeId);
  },
  bucket: bucketsOf,
  async object(aws) {
    const listings = (await bucketsOf(aws)).map(async (Bucket) => {
      const { Versions = [], DeleteMarkers = [] } = await aws.s3.listObjectVersions({ Bucket }).catch(emptyIfGone);
      return [...Versions, ...DeleteMarkers].map(({ Key = '' }) => `s3://${Bucket}/${Key}`);
    });
    return (await Promise.all(listings)).flat();
  },
  async secret({ secrets: client }) {
    const names = [];
    for await (const { SecretList = [] } of paginateListSecrets({ client }, { IncludePlannedDeletion: true })) {
      names.push(...SecretList.map(({ Name = '' }) => Name));
    }
    return names;
  },
  async parameter({ ssm: client }) {
    const names = [];
    for await (const { Parameters = [] } of paginateDescribeParameters({ client }, { MaxResults: 50 })) {
      names.push(...Parameters.map(({ Name = '' }) => Name));
    }
    return names;
  },
  async address({ ec2 }) {
    const { Addresses = [] } = await ec2.describeAddresses({});
    return Addresses.map(({ AllocationId = '' }) => AllocationId);
  },
  async host({ ec2 }) {
    const { Hosts = [] } = await ec2.describeHosts({});
    return Hosts.filter(({ State }) => State !== 'released').map(({ HostId = '' }) => HostId);
  },
  async target({ elbv2 }) {
    const { TargetGroups = [] } = await elbv2.describeTargetGroups({});
    const groups = TargetGroups.map(async ({ TargetGroupArn = '' }) => {
      const { TargetHealthDescriptions = [] } = await elbv2.describeTargetHealth({ TargetGroupArn });
      return TargetHealthDescriptions.map(({ Target }) => `${TargetGroupArn} ${Target?.Id ?? ''}`);
    });
    return (await Promise.all(groups)).flat();
  },
} satisfies Record<string, (aws: Emulator) => Promise<string[]>>;

export interface Holding {
  kind: keyof typeof LISTINGS;
  id: string;
}

export const HOLDING_KINDS = Object.keys(LISTINGS) as Holding['kind'][];

/** Lists the region's resources of the kinds that the engine makes, under the ids that a cleanup report uses. */
export async function holdingsOf(aws: Emulator, kinds = HOLDING_KINDS): Promise<Holding[]> {
  const found = kinds.map(async (kind) => (await LISTINGS[kind](aws)).map((id) => ({ kind, id })));
  return (await Promise.all(found)).flat();
}

async function bucketsOf({ s3 }: Emulator): Promise<string[]> {
  const { Buckets = [] } = await s3.listBuckets({});
  return Buckets.map(({ Name = '' }) => Name);
}

/** The engine may delete a bucket between its listing and a look inside it. */
function emptyIfGone(error: unknown): ListObjectVersionsOutput {
  if (error instanceof Error && error.name === 'NoSuchBucket') return {};
  throw error;
}
