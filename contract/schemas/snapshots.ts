import { z } from 'zod';
import { duration } from './common.js';

export const snapshotSettingsSchema = z.strictObject({
  s3Uri: z
    .string()
    .max(800)
    .regex(
      /^s3:\/\/[a-z0-9][a-z0-9.-]{1,61}[a-z0-9](\/[\w!.'()/-]*)?$/,
      'must look like s3://bucket or s3://bucket/prefix',
    )
    .describe("In the cluster's region. The cluster gets a folder of its own there"),
  every: duration('1s').optional().describe('Default 1h'),
  keep: z.int().min(1).max(1000).optional().describe('How many of the newest stay. Default 48'),
  kmsKeyId: z.string().optional().describe("Default: the bucket's own encryption"),
});

export const snapshotSchema = z.object({
  id: z.string(),
  s3Uri: z.string().describe("Of etcd's own file"),
  takenAt: z.string().describe('RFC 3339'),
  reason: z.string().describe('Why it was taken, such as scheduled'),
  revision: z.int().describe("etcd's revision"),
  bytes: z.int(),
  sha256: z.string(),
  kubernetesVersion: z.string().describe('What the control plane ran at the time'),
});

/** How a cluster's snapshots are taken and kept. */
export type SnapshotSettings = z.infer<typeof snapshotSettingsSchema>;
/** A snapshot of etcd in S3. */
export type Snapshot = z.infer<typeof snapshotSchema>;
