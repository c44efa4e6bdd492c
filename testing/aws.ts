import { EC2 } from '@aws-sdk/client-ec2';
import { ElasticLoadBalancing } from '@aws-sdk/client-elastic-load-balancing';
import { ElasticLoadBalancingV2 } from '@aws-sdk/client-elastic-load-balancing-v2';
import { IAM } from '@aws-sdk/client-iam';
import { S3 } from '@aws-sdk/client-s3';
import { SecretsManager } from '@aws-sdk/client-secrets-manager';
import { SSM } from '@aws-sdk/client-ssm';

/** The region of everything in examples/. */
export const REGION = 'us-east-1';

/** One of moto's built-in images. */
export const IMAGE = 'ami-12c6146b';

export interface Emulator {
  ec2: EC2;
  elb: ElasticLoadBalancing;
  elbv2: ElasticLoadBalancingV2;
  iam: IAM;
  s3: S3;
  secrets: SecretsManager;
  ssm: SSM;
}

/** Clients that take neither their endpoint nor their keys from the environment, and never retry. */
export function emulatorAt(endpoint: string, region = REGION): Emulator {
  const config = {
    endpoint,
    region,
    credentials: { accessKeyId: 'tester', secretAccessKey: 'none' },
    maxAttempts: 1,
    // The user's AWS profile could otherwise turn on FIPS, or the `auto` mode, which calls the metadata service.
    defaultsMode: 'legacy' as const,
    useFipsEndpoint: false,
    useDualstackEndpoint: false,
  };
  return {
    ec2: new EC2(config),
    elb: new ElasticLoadBalancing(config),
    elbv2: new ElasticLoadBalancingV2(config),
    iam: new IAM(config),
    s3: new S3({ ...config, forcePathStyle: true }),
    secrets: new SecretsManager(config),
    ssm: new SSM(config),
  };
}
