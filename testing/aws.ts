import { EC2 } from '@aws-sdk/client-ec2';
import { ElasticLoadBalancingV2 } from '@aws-sdk/client-elastic-load-balancing-v2';
import { S3 } from '@aws-sdk/client-s3';
import { SecretsManager } from '@aws-sdk/client-secrets-manager';
import { DUMMY_AWS_SETTINGS } from './servers/environment.js';

/** The region of everything in examples/. */
export const REGION = 'us-east-1';

export interface Emulator {
  endpoint: string;
  ec2: EC2;
  elb: ElasticLoadBalancingV2;
  s3: S3;
  secrets: SecretsManager;
}

/** Clients that take neither their endpoint nor their keys from the environment. */
export function emulatorAt(endpoint: string): Emulator {
  // The SDK's notice about Node versions is for whoever deploys a worker, and the worker gives it.
  process.env.AWS_SDK_JS_NODE_VERSION_SUPPORT_WARNING_DISABLED = 'true';
  const { AWS_ACCESS_KEY_ID: accessKeyId, AWS_SECRET_ACCESS_KEY: secretAccessKey } = DUMMY_AWS_SETTINGS;
  const config = { endpoint, region: REGION, credentials: { accessKeyId, secretAccessKey } };
  return {
    endpoint,
    ec2: new EC2(config),
    elb: new ElasticLoadBalancingV2(config),
    s3: new S3({ ...config, forcePathStyle: true }),
    secrets: new SecretsManager(config),
  };
}
