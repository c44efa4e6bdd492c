import { EC2 } from '@aws-sdk/client-ec2';
import { ElasticLoadBalancing } from '@aws-sdk/client-elastic-load-balancing';
import { ElasticLoadBalancingV2 } from '@aws-sdk/client-elastic-load-balancing-v2';
import { IAM } from '@aws-sdk/client-iam';
import { S3 } from '@aws-sdk/client-s3';
import { paginateListSecrets, SecretsManager } from '@aws-sdk/client-secrets-manager';
import { paginateDescribeParameters, SSM } from '@aws-sdk/client-ssm';

export const REGION = 'us-east-1';

/** One of moto's built-in images. */
export const IMAGE = 'ami-12c6146b';

export type Aws = ReturnType<typeof awsAt>;

export function awsAt(endpoint: string, region = REGION) {
  const config = { endpoint, region, maxAttempts: 1, credentials: { accessKeyId: 'tester', secretAccessKey: 'none' } };
  return {
    ec2: new EC2(config),
    s3: new S3({ ...config, forcePathStyle: true }),
    secrets: new SecretsManager(config),
    ssm: new SSM(config),
    elbv2: new ElasticLoadBalancingV2(config),
    iam: new IAM(config),
    elb: new ElasticLoadBalancing(config),
  };
}

export const tagsOf = ({ Tags = [] }) => Object.fromEntries(Tags.map(({ Key, Value }) => [Key, Value]));

export async function describeInstance({ ec2 }: Aws, id: string) {
  return (await ec2.describeInstances({ InstanceIds: [id] })).Reservations[0].Instances[0];
}

export async function userDataOf({ ec2 }: Aws, InstanceId: string) {
  const { UserData } = await ec2.describeInstanceAttribute({ InstanceId, Attribute: 'userData' });
  return Buffer.from(UserData.Value, 'base64');
}

/** An instance that the engine did not launch. */
export async function launchForeign({ ec2 }: Aws, tags: Record<string, string> = { Name: 'foreign' }) {
  const Tags = Object.entries(tags).map(([Key, Value]) => ({ Key, Value }));
  const { Instances } = await ec2.runInstances({
    ImageId: IMAGE,
    InstanceType: 'm5.large',
    MinCount: 1,
    MaxCount: 1,
    TagSpecifications: [{ ResourceType: 'instance', Tags }],
  });
  return Instances[0].InstanceId;
}

export interface Holding {
  kind: string;
  id: string;
}

/** All that an engine could have made in the account, by AWS's own word, named as a report would name it. */
export async function holdingsOf(aws: Aws): Promise<Holding[]> {
  const found = await Promise.all(
    Object.entries(LISTINGS).map(async ([kind, list]) => (await list(aws)).map((id) => ({ kind, id }))),
  );
  return found.flat();
}

const LISTINGS: Record<string, (aws: Aws) => Promise<string[]>> = {
  async instance({ ec2 }) {
    const Values = ['pending', 'running', 'shutting-down', 'stopping', 'stopped'];
    const { Reservations } = await ec2.describeInstances({ Filters: [{ Name: 'instance-state-name', Values }] });
    return Reservations.flatMap(({ Instances }) => Instances.map(({ InstanceId }) => InstanceId));
  },
  bucket: bucketsOf,
  async object(aws) {
    const listings = (await bucketsOf(aws)).map(async (Bucket) => {
      const { Versions = [], DeleteMarkers = [] } = await aws.s3.listObjectVersions({ Bucket });
      return [...Versions, ...DeleteMarkers].map(({ Key }) => `s3://${Bucket}/${Key}`);
    });
    return (await Promise.all(listings)).flat();
  },
  async secret({ secrets: client }) {
    const names = [];
    for await (const { SecretList } of paginateListSecrets({ client }, { IncludePlannedDeletion: true })) {
      names.push(...SecretList.map(({ Name }) => Name));
    }
    return names;
  },
  async parameter({ ssm: client }) {
    const names = [];
    for await (const { Parameters } of paginateDescribeParameters({ client }, { MaxResults: 50 })) {
      names.push(...Parameters.map(({ Name }) => Name));
    }
    return names;
  },
  address: async ({ ec2 }) => (await ec2.describeAddresses({})).Addresses.map(({ AllocationId }) => AllocationId),
  host: async ({ ec2 }) =>
    (await ec2.describeHosts({})).Hosts.filter(({ State }) => State !== 'released').map(({ HostId }) => HostId),
  async target({ elbv2 }) {
    const groups = (await elbv2.describeTargetGroups({})).TargetGroups.map(async ({ TargetGroupArn }) => {
      const { TargetHealthDescriptions } = await elbv2.describeTargetHealth({ TargetGroupArn });
      return TargetHealthDescriptions.map(({ Target }) => `${TargetGroupArn} ${Target.Id}`);
    });
    return (await Promise.all(groups)).flat();
  },
};

async function bucketsOf({ s3 }: Aws) {
  return ((await s3.listBuckets({})).Buckets ?? []).map(({ Name }) => Name);
}
