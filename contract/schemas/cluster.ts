import { z } from 'zod';
import { awsId, duration, imageLookupFields, objectName, sshKeyName, tags } from './common.js';
import { kubernetesSchema } from './kubernetes.js';
import { snapshotSettingsSchema } from './snapshots.js';

const profileName = z.string().regex(/^[\w+=,.@/-]+$/, 'must be the name of an instance profile');

const s3Bucket = z.strictObject({
  name: z
    .string()
    .regex(
      /^(?!.*\.\.)(?!\d+\.\d+\.\d+\.\d+$)[a-z0-9][a-z0-9.-]{1,61}[a-z0-9]$/,
      'must be a bucket name: 3 to 63 lower-case letters, digits, "-" and "."',
    ),
  presignedURLDuration: duration('1s', '168h').optional(),
  bestEffortDeleteObjects: z.boolean().optional(),
  kmsKeyId: z.string().optional(),
  controlPlaneIAMInstanceProfile: profileName.optional(),
  nodesIAMInstanceProfiles: z.array(profileName).optional(),
});

const targetGroup = z.strictObject({
  arn: z.string().regex(/^arn:[a-z-]+:elasticloadbalancing:[^:]+:\d+:targetgroup\/\S+$/, 'must be a target group ARN'),
  port: z.int().min(1).max(65535).optional(),
});

export const clusterSchema = z.strictObject({
  // The name is part of CAPA's ownership tag, and a tag key holds 128 characters.
  name: objectName(83),
  region: z.string().regex(/^[a-z]{2,4}(-[a-z]+)+-\d+$/, 'must be an AWS region such as us-west-2'),
  identity: z
    .strictObject({
      roleArn: z.string().regex(/^arn:[a-z-]+:iam::\d{12}:role\/\S+$/, 'must be an IAM role ARN'),
      externalId: z.string().optional(),
    })
    .optional(),
  eksClusterName: z
    .string()
    .regex(/^[0-9A-Za-z][\w.-]{0,99}$/, 'must be the name of an EKS cluster')
    .optional()
    .describe('In place of name, in the tag kubernetes.io/cluster/<name>'),
  additionalTags: tags.optional(),
  sshKeyName: sshKeyName.optional(),
  ...imageLookupFields,
  subnets: z.array(z.strictObject({ id: awsId('subnet') })).optional(),
  securityGroups: z
    .strictObject({ controlplane: awsId('sg').optional(), node: awsId('sg').optional(), lb: awsId('sg').optional() })
    .optional(),
  controlPlaneTargetGroups: z.array(targetGroup).optional(),
  controlPlaneClassicLoadBalancers: z.array(z.string().min(1).max(32)).optional(),
  kubernetes: kubernetesSchema.optional(),
  snapshots: snapshotSettingsSchema.optional().describe('Where etcd is saved, and how often'),
  watch: z.boolean().optional().describe('In an apply. With false, nothing heals and nothing is polled'),
  s3Bucket: s3Bucket.optional(),
  preserveBootstrapIgnition: z.boolean().optional(),
  bestEffortDeleteIgnition: z.boolean().optional(),
  bestEffortDeleteSecrets: z.boolean().optional(),
});

/** The cluster that a request is about: its name and region, and what its machines share. */
export type Cluster = z.infer<typeof clusterSchema>;
export type S3Bucket = z.infer<typeof s3Bucket>;
