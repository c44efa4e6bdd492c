import { EC2Client } from '@aws-sdk/client-ec2';
import { ElasticLoadBalancingClient } from '@aws-sdk/client-elastic-load-balancing';
import { ElasticLoadBalancingV2Client } from '@aws-sdk/client-elastic-load-balancing-v2';
import { IAMClient } from '@aws-sdk/client-iam';
import { S3Client, type S3ClientConfig } from '@aws-sdk/client-s3';
import { SecretsManagerClient } from '@aws-sdk/client-secrets-manager';
import { SSMClient } from '@aws-sdk/client-ssm';
import { STSClient } from '@aws-sdk/client-sts';
import type { Cluster } from '../../contract/schemas/cluster.js';
import { type CallHooks, governCalls } from './calls.js';
import { assumeRole, type CredentialsProvider, ownCredentials } from './credentials.js';

export interface AwsClients {
  ec2: EC2Client;
  s3: S3Client;
  secrets: SecretsManagerClient;
  ssm: SSMClient;
  elb: ElasticLoadBalancingClient;
  elbv2: ElasticLoadBalancingV2Client;
  sts: STSClient;
  iam: IAMClient;
  credentials: CredentialsProvider;
  /** Clients for building a request that is never sent, and so must not be paced or counted. */
  offline: { s3: S3Client; secrets: SecretsManagerClient; ssm: SSMClient };
}

export type Principal = Pick<Cluster, 'region' | 'identity'>;

export function createClients({ region, identity }: Principal, timeoutMs: number, hooks: CallHooks): AwsClients {
  const governed = <Client extends { middlewareStack: unknown }>(service: string, client: Client): Client => {
    (client.middlewareStack as STSClient['middlewareStack']).add(governCalls(service, hooks), { step: 'initialize' });
    return client;
  };
  const base = {
    region,
    // The SDK's retries would hide capacity errors and lost replies, which the engine must handle itself.
    maxAttempts: 1,
    requestHandler: { connectionTimeout: timeoutMs, socketTimeout: timeoutMs },
    credentials: ownCredentials(region),
  };
  const credentials = identity ? assumeRole(governed('sts', new STSClient(base)), identity) : base.credentials;
  const config = { ...base, credentials };
  const s3Config: S3ClientConfig = {
    ...config,
    forcePathStyle: Boolean(process.env.AWS_ENDPOINT_URL_S3 ?? process.env.AWS_ENDPOINT_URL),
    // Otherwise a presigned URL asks for checksum headers that a booting machine does not send.
    responseChecksumValidation: 'WHEN_REQUIRED',
  };
  return {
    ec2: governed('ec2', new EC2Client(config)),
    s3: governed('s3', new S3Client(s3Config)),
    secrets: governed('secretsmanager', new SecretsManagerClient(config)),
    ssm: governed('ssm', new SSMClient(config)),
    elb: governed('elasticloadbalancing', new ElasticLoadBalancingClient(config)),
    elbv2: governed('elasticloadbalancing', new ElasticLoadBalancingV2Client(config)),
    sts: governed('sts', new STSClient(config)),
    iam: governed('iam', new IAMClient(config)),
    credentials,
    offline: {
      // Otherwise a presigned URL carries the checksum of an empty body.
      s3: new S3Client({ ...s3Config, requestChecksumCalculation: 'WHEN_REQUIRED' }),
      secrets: new SecretsManagerClient(config),
      ssm: new SSMClient(config),
    },
  };
}

interface HttpRequest {
  protocol: string;
  hostname: string;
  port?: number;
  path: string;
}

/** Returns the URL to which the SDK would send the command, given its partition and settings. Nothing is sent. */
export async function endpointOf<Command extends { middlewareStack: unknown }>(
  command: Command,
  send: (command: Command) => Promise<unknown>,
): Promise<string> {
  let endpoint = '';
  (command.middlewareStack as STSClient['middlewareStack']).add(
    () => (args) => {
      const { protocol, hostname, port, path } = args.request as HttpRequest;
      endpoint = `${protocol}//${hostname}${port ? `:${port}` : ''}${path}`;
      return Promise.resolve({ output: { $metadata: {} }, response: {} });
    },
    { step: 'build', priority: 'high' },
  );
  await send(command);
  return endpoint;
}
