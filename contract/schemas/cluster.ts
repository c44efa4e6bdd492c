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
  presignedURLDuration: duration('1s', '168h')
    .optional()
    .describe("How long the URL of a machine's data lasts. With it, Ignition does not use the instance's role"),
  bestEffortDeleteObjects: z.boolean().optional().describe('Let a delete succeed when an object cannot be removed'),
  kmsKeyId: z.string().optional().describe('Encrypts the objects'),
  controlPlaneIAMInstanceProfile: profileName.optional().describe('It may read control-plane/*'),
  nodesIAMInstanceProfiles: z.array(profileName).optional().describe('They may read node/*'),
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
    .optional()
    .describe('A role for the worker to assume'),
  eksClusterName: z
    .string()
    .regex(/^[0-9A-Za-z][\w.-]{0,99}$/, 'must be the name of an EKS cluster')
    .optional()
    .describe('In place of name, in the tag kubernetes.io/cluster/<name>'),
  additionalTags: tags.optional().describe('For every machine, and for the bucket'),
  sshKeyName: sshKeyName.optional(),
  ...imageLookupFields,
  subnets: z
    .array(z.strictObject({ id: awsId('subnet') }))
    .optional()
    .describe('For machines that name none'),
  securityGroups: z
    .strictObject({ controlplane: awsId('sg').optional(), node: awsId('sg').optional(), lb: awsId('sg').optional() })
    .optional()
    .describe('Every machine gets node and lb, and masters also get controlplane'),
  controlPlaneTargetGroups: z.array(targetGroup).optional().describe('Where masters are registered'),
  controlPlaneClassicLoadBalancers: z
    .array(z.string().min(1).max(32))
    .optional()
    .describe('The names of classic balancers where masters are registered'),
  kubernetes: kubernetesSchema.optional(),
  snapshots: snapshotSettingsSchema.optional().describe('Where etcd is saved, and how often'),
  watch: z.boolean().optional().describe('In an apply. With false, nothing heals and nothing is polled'),
  s3Bucket: s3Bucket.optional().describe('The bucket for bootstrap data. It is made if it does not exist'),
  preserveBootstrapIgnition: z.boolean().optional().describe('The same as s3Bucket.bestEffortDeleteObjects'),
  bestEffortDeleteIgnition: z.boolean().optional().describe('The same as s3Bucket.bestEffortDeleteObjects'),
  bestEffortDeleteSecrets: z
    .boolean()
    .optional()
    .describe('Let a delete succeed when a secret or parameter cannot be removed'),
});

/** The cluster that a request is about: its name and region, and what its machines share. */
export type Cluster = z.infer<typeof clusterSchema>;
export type S3Bucket = z.infer<typeof s3Bucket>;
