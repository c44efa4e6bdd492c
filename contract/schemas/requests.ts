import { z } from 'zod';
import { MAX_FALLBACKS, MAX_MACHINES_IN_REQUEST } from '../limits.js';
import { clusterSchema as cluster } from './cluster.js';
import { duration, machineName as name, subnetReference } from './common.js';
import { instanceType, marketType, specSchema } from './spec.js';

export const bootstrapSchema = z.strictObject({
  format: z.enum(['ignition', 'cloud-init']),
  ttl: duration().optional().describe('How long stored data outlives the launch. Default 1h'),
  text: z.string().optional().describe('The data itself, which Temporal then records in plain text'),
  sealed: z.string().optional().describe('A compact JWE (dir, A256GCM) of the gzipped data'),
  s3Uri: z
    .string()
    .regex(/^s3:\/\/[a-z0-9][a-z0-9.-]+\/.+$/, 'must look like s3://bucket/key')
    .optional(),
});

const fallback = z.strictObject({
  instanceType: instanceType.optional(),
  subnet: subnetReference.optional(),
  marketType: marketType.optional(),
});

/** A `MachineRequest` less its cluster, as `createMachines` lists them. */
export const machineEntrySchema = z.strictObject({
  name,
  role: z.enum(['control-plane', 'node']),
  spec: specSchema,
  bootstrap: bootstrapSchema.optional().describe('Required, unless the request adopts an instance'),
  kubernetesVersion: z
    .string()
    .regex(/^v?\d+\.\d+(\.\d+)?([-+][\w.+-]+)?$/, 'must be a version such as v1.31.2')
    .optional(),
  fallbacks: z.array(fallback).max(MAX_FALLBACKS).optional(),
  adopt: z.boolean().optional(),
  timeouts: z.strictObject({ capacity: duration('0s').optional(), ready: duration().optional() }).optional(),
});

const deleteOptions = {
  force: z.boolean().optional().describe('Lift termination protection'),
  timeouts: z.strictObject({ drain: duration('0s').optional(), cleanup: duration().optional() }).optional(),
};

/** The argument of each workflow. */
export const requestSchemas = {
  createMachine: z.strictObject({ cluster, ...machineEntrySchema.shape }),
  deleteMachine: z.strictObject({ cluster, name, ...deleteOptions }),
  completeBootstrap: z.strictObject({ cluster, name }),
  createMachines: z.strictObject({
    cluster,
    machines: z.array(machineEntrySchema).max(MAX_MACHINES_IN_REQUEST),
    bootstrap: bootstrapSchema.optional().describe('For machines that have none'),
    onFailure: z.enum(['keep', 'rollback']).optional(),
  }),
  deleteBootstrapBucket: z.strictObject({ cluster }),
  deleteCluster: z.strictObject({ cluster, ...deleteOptions }),
  auditCluster: z.strictObject({ cluster, fix: z.boolean().optional() }),
  listMachines: z.strictObject({ cluster, names: z.array(name).optional() }),
};

export type WorkflowName = keyof typeof requestSchemas;
export type RequestOf<W extends WorkflowName> = z.infer<(typeof requestSchemas)[W]>;

export type MachineRequest = RequestOf<'createMachine'>;
export type DeleteMachineRequest = RequestOf<'deleteMachine'>;
export type CompleteBootstrapRequest = RequestOf<'completeBootstrap'>;
export type CreateMachinesRequest = RequestOf<'createMachines'>;
export type DeleteBootstrapBucketRequest = RequestOf<'deleteBootstrapBucket'>;
export type DeleteClusterRequest = RequestOf<'deleteCluster'>;
export type AuditClusterRequest = RequestOf<'auditCluster'>;
export type ListMachinesRequest = RequestOf<'listMachines'>;

export type MachineEntry = z.infer<typeof machineEntrySchema>;
export type Role = MachineEntry['role'];
export type Bootstrap = z.infer<typeof bootstrapSchema>;
export type BootstrapFormat = Bootstrap['format'];
export type Fallback = z.infer<typeof fallback>;
