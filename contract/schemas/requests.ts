import { z } from 'zod';
import {
  MAX_FALLBACKS,
  MAX_MACHINES_IN_REQUEST,
  MAX_POOL_REPLICAS,
  MAX_POOL_SUBNETS,
  MAX_POOLS_IN_REQUEST,
} from '../core/limits.js';
import { clusterSchema as cluster } from './cluster.js';
import { awsId, countOrPercentage, duration, machineName as name, objectName, subnetReference } from './common.js';
import { healSchema, nodeReportSchema } from './health.js';
import { instanceType, marketType, specSchema } from './spec.js';

export const bootstrapSchema = z.strictObject({
  format: z
    .enum(['ignition', 'cloud-init', 'raw', 'kubeadm'])
    .describe('kubeadm: a KubeadmConfigSpec, with its Secrets filled in'),
  ttl: duration().optional().describe('How long stored data outlives the launch. Default 1h'),
  text: z.string().optional().meta({
    description: 'For files and the library, which seal it. A workflow refuses it',
    maxLength: 0,
  }),
  insecureText: z.string().optional().describe('Data that holds no secret: Temporal records it in plain text'),
  sealed: z.string().optional().describe('A compact JWE (dir, A256GCM) of the gzipped data'),
  s3Uri: z
    .string()
    .regex(/^s3:\/\/[a-z0-9][a-z0-9.-]+\/.+$/, 'must look like s3://bucket/key')
    .optional()
    .describe('An object that the worker reads the data from'),
});

const time = z.iso.datetime({ offset: true, error: 'must be a time such as 2027-01-31T12:00:00Z' });

const fallback = z.strictObject({
  instanceType: instanceType.optional(),
  subnet: subnetReference.optional(),
  marketType: marketType.optional(),
});

/** How long a `beforeDelete` that drains is to wait, before it lets the machine go all the same. */
export const drainTimeoutsSchema = z.object({
  nodeDrain: duration().optional().describe('For its pods to go. Default: until the hook fails'),
  volumeDetach: duration().optional().describe('For its volumes to detach. Default: until the hook fails'),
});

/** A `MachineRequest` less its cluster, as `createMachines` lists them. */
export const machineEntrySchema = z.strictObject({
  name,
  role: z.enum(['control-plane', 'node']).describe("A control-plane machine joins the cluster's load balancers"),
  spec: specSchema,
  bootstrap: bootstrapSchema.optional().describe('Required, unless the request adopts an instance'),
  joinBootstrap: bootstrapSchema
    .optional()
    .describe('In place of bootstrap for every launch into a running cluster, such as that of a successor'),
  kubernetesVersion: z
    .string()
    .max(64)
    .regex(/^v?\d+\.\d+(\.\d+)?([-+][\w.+-]+)?$/, 'must be a version such as v1.31.2')
    .optional(),
  failureDomain: z
    .string()
    .regex(/^[a-z0-9-]{1,64}$/, 'must be the name of a zone, such as us-west-2a')
    .optional()
    .describe('The zone that the instance must be in, whichever fallback launches it'),
  zoneIndex: z
    .int()
    .nonnegative()
    .optional()
    .describe('With no failureDomain: which of the zones that it could use to take, counting round them by name'),
  fallbacks: z.array(fallback).max(MAX_FALLBACKS).optional().describe('Tried in order when EC2 has no capacity'),
  adopt: z.boolean().optional().describe('Take over an instance that exists, and launch none'),
  heal: healSchema.optional().describe('Off, unless it is given. It acts once the cluster has had an apply'),
  rolloutAfter: time.optional().describe('Once this time has passed, a plan replaces the machine if it is older'),
  certificatesExpiryDays: z
    .int()
    .min(7)
    .optional()
    .describe('For a master with kubeadm data: a plan replaces it this long before its certificates end. Default 30'),
  timeouts: z
    .strictObject({
      capacity: duration('0s').optional().describe('For EC2 to find room. Default 5m'),
      ready: duration().optional().describe('From the launch until the machine is ready. Default 10m'),
      ...drainTimeoutsSchema.shape,
    })
    .optional(),
});

/** A pool's name leaves room for its members': `<pool>-<instance id less "i-">`. */
const poolName = objectName(235);

const replicas = z.int().min(0).max(MAX_POOL_REPLICAS);

const pace = z.strictObject({
  maxSurge: countOrPercentage.optional().describe('How many extra members a pool may have while it rolls. Default 25%'),
  maxUnavailable: countOrPercentage
    .optional()
    .describe('With maxSurge 0: how many members go before their successors launch'),
});

export const poolSchema = z.strictObject({
  name: poolName,
  replicas: z
    .union([replicas, z.strictObject({ min: replicas, max: replicas })], {
      error: ({ input }) =>
        input === undefined ? undefined : `must be a whole number from 0 to ${MAX_POOL_REPLICAS}, or { min, max }`,
    })
    .describe('With bounds, the pool keeps its present size within them'),
  rollout: pace.optional().describe("The request's own rollout outranks this"),
  ...machineEntrySchema.pick({
    spec: true,
    bootstrap: true,
    kubernetesVersion: true,
    failureDomain: true,
    fallbacks: true,
    timeouts: true,
  }).shape,
  subnets: z
    .array(z.strictObject({ id: awsId('subnet') }))
    .max(MAX_POOL_SUBNETS)
    .optional()
    .describe("Members are spread evenly over these. Default: the spec's, else the cluster's"),
  heal: healSchema.optional().describe('On, unless it is false'),
});

const activityName = z.string().min(1).max(200);

const hooks = z.strictObject({
  taskQueue: activityName.describe('Where the hooks are served. Each hook below is the name of an activity'),
  beforeLaunch: activityName
    .optional()
    .describe('Runs before a launch into a running cluster. If it fails, nothing is launched'),
  afterCreate: activityName.optional().describe('Runs when those instances are healthy. If it fails, they are removed'),
  beforeDelete: activityName
    .optional()
    .describe('Runs before an instance is terminated. If it fails, the instance stays'),
  afterDelete: activityName
    .optional()
    .describe('Runs once an instance has ended, or is found lost. If it fails, the result warns'),
  afterKeep: activityName.optional().describe('Runs when a removal or a launch is called off'),
  timeout: duration().optional().describe('How long each hook is retried. Default 15m'),
  heartbeat: duration('1s').optional().describe('For hooks that heartbeat: one that is silent this long is retried'),
});

export const hooksOrNone = z.union([z.literal(false), hooks]);

const rollout = z
  .strictObject({
    healthy: duration().optional().describe('How long a successor has to pass its gate. Default 15m'),
    drain: duration('0s')
      .optional()
      .describe('The pause for connections to end. Default 20s for a master, and otherwise 0s'),
    ...pace.shape,
    hooks: hooksOrNone.optional().describe('Default: those that the cluster remembers. false runs none'),
  })
  .optional();

const machines = z.array(machineEntrySchema).max(MAX_MACHINES_IN_REQUEST);
const names = z.array(name).max(MAX_MACHINES_IN_REQUEST);

/** For a request that writes. */
const author = {
  by: z.string().max(200).optional().describe("Who asks, in the caller's own word"),
  reason: z.string().max(1000).optional().describe('Why, for the history'),
};

const wanted = {
  ...author,
  cluster,
  machines: machines.optional(),
  pools: z.array(poolSchema).max(MAX_POOLS_IN_REQUEST).optional(),
  bootstrap: bootstrapSchema.optional().describe('For machines and pools that have none'),
};

const desired = z.strictObject({
  ...wanted,
  prune: z.boolean().optional().describe('Delete the machines and pools that the request does not name'),
  allowReplace: z.boolean().optional().describe('Let the apply replace instances'),
  takeOver: z
    .boolean()
    .optional()
    .describe('Manage the cluster from this Temporal namespace, although another does now'),
  unread: z
    .array(z.string())
    .optional()
    .describe('What the files ask for, and this request leaves out. A plan shows it, and it refuses a prune'),
  rollout,
  approved: z
    .array(z.string().max(64))
    .optional()
    .describe('The ids of the changes that a plan showed. An apply that would make any other is a Conflict'),
});

const deleteOptions = {
  ...author,
  force: z.boolean().optional().describe('Lift termination protection'),
  timeouts: z
    .strictObject({
      drain: duration('0s')
        .optional()
        .describe(
          'The pause between deregistering and terminating. Default 0s, or 20s for a working master with hooks',
        ),
      cleanup: duration().optional().describe('How long each resource is tried. Default 10m'),
    })
    .optional(),
};

const shrink = z.boolean().optional().describe("For a pool's member: the pool becomes smaller, down to its min");

/** The argument of each workflow. */
export const requestSchemas = {
  createMachine: z.strictObject({ cluster, ...machineEntrySchema.shape, ...author }),
  deleteMachine: z.strictObject({ cluster, name, ...deleteOptions, rollout, shrink }),
  completeBootstrap: z.strictObject({
    cluster,
    name: name.optional(),
    names: names.optional().describe('In place of name, for many machines'),
    ...author,
  }),
  createMachines: z.strictObject({
    cluster,
    machines,
    bootstrap: bootstrapSchema.optional().describe('For machines that have none'),
    onFailure: z.enum(['keep', 'rollback']).optional().describe('What becomes of the other machines if one fails'),
    ...author,
  }),
  deleteBootstrapBucket: z.strictObject({
    cluster,
    dryRun: z.boolean().optional().describe('Only list what would go'),
    ...author,
  }),
  deleteCluster: z.strictObject({ cluster, ...deleteOptions }),
  auditCluster: z.strictObject({
    cluster,
    fix: z.boolean().optional().describe('Remove what is left behind or has expired, but never an instance'),
    ...author,
  }),
  listMachines: z.strictObject({
    cluster,
    names: z.array(name).optional().describe('Of machines, pools or members, or instance ids'),
  }),
  planCluster: desired,
  applyCluster: desired,
  replaceMachine: z.strictObject({ cluster, ...machineEntrySchema.shape, rollout, ...author }),
  deleteMachines: z.strictObject({ cluster, names, ...deleteOptions, rollout, shrink }),
  scalePool: z.strictObject({ cluster, name: poolName, replicas, rollout, ...author }),
  replacePool: z.strictObject({
    cluster,
    name: name.describe('Of a pool, or of one member'),
    bootstrap: bootstrapSchema.optional().describe("Default: the pool's"),
    rollout,
    ...author,
  }),
  deletePool: z.strictObject({ cluster, name: poolName, ...deleteOptions, rollout }),
  setHooks: z.strictObject({ cluster, hooks: hooksOrNone, ...author }),
  releaseMachines: z.strictObject({
    cluster,
    names: names.optional().describe('Of machines, pools or members. Default: the whole cluster'),
    ...author,
  }),
  awaitHealthy: z.strictObject({
    cluster,
    names: names.optional().describe('Of machines, pools or members. Default: all'),
    timeout: duration().optional().describe('Default 15m'),
  }),
  describeMachine: z.strictObject({
    cluster,
    name,
    console: z.boolean().optional().describe("Also return the boot's output, sealed"),
  }),
  getKubeconfig: z.strictObject({
    cluster,
    ttl: duration('1m', '8760h').optional().describe('How long the kubeconfig works. It cannot be revoked. Default 8h'),
    ...author,
  }),
  pauseCluster: z.strictObject({ cluster, ...author }),
  resumeCluster: z.strictObject({ cluster, ...author }),
  snapshotCluster: z.strictObject({ cluster, ...author }),
  listSnapshots: z.strictObject({ cluster }),
  restoreCluster: desired.extend({
    snapshot: z
      .string()
      .min(1)
      .max(1100)
      .optional()
      .describe('Its id or its s3Uri. Default: that of a restore that is unfinished, or else the newest'),
    force: z.boolean().optional().describe('Restore although etcd has a quorum, or may have one'),
    dryRun: z.boolean().optional().describe('Only make the checks, and say what would change'),
  }),
  reportDisruption: z.strictObject({
    cluster,
    instanceId: awsId('i'),
    by: author.by,
    reason: z.string().min(1).max(200),
    deadline: time.optional().describe('When the instance ends, whatever anyone does. A node is then drained at once'),
  }),
  reportNodes: z.strictObject({
    cluster,
    ...nodeReportSchema.shape,
    taskQueue: activityName.optional().describe('The report holds only while a worker serves this queue'),
  }),
  checkAccount: z.strictObject({
    ...wanted,
    launch: z.boolean().optional().describe('Make one real machine, and delete it. It costs money'),
    keyId: z.string().max(64).optional().describe("The kid of the caller's seal key, to compare with the worker's"),
  }),
};

/** The name of a public workflow. */
export type WorkflowName = keyof typeof requestSchemas;
/** A workflow's argument, such as `RequestOf<'createMachine'>`. */
export type RequestOf<W extends WorkflowName> = z.infer<(typeof requestSchemas)[W]>;

/** The argument of `createMachine`. */
export type MachineRequest = RequestOf<'createMachine'>;
export type DeleteMachineRequest = RequestOf<'deleteMachine'>;
export type CompleteBootstrapRequest = RequestOf<'completeBootstrap'>;
export type CreateMachinesRequest = RequestOf<'createMachines'>;
export type DeleteBootstrapBucketRequest = RequestOf<'deleteBootstrapBucket'>;
export type DeleteClusterRequest = RequestOf<'deleteCluster'>;
export type AuditClusterRequest = RequestOf<'auditCluster'>;
export type ListMachinesRequest = RequestOf<'listMachines'>;

/** The machines and pools that a cluster is to have: the argument of a plan or an apply. */
export type Desired = RequestOf<'applyCluster'>;

/** Nodes that are launched alike. */
export type Pool = z.infer<typeof poolSchema>;
/** How instances are replaced or removed: the pace, the waits and the hooks. */
export type Rollout = NonNullable<z.infer<typeof rollout>>;
export type Pace = z.infer<typeof pace>;
/** The activities of yours that run around each launch and removal. */
export type Hooks = z.infer<typeof hooks>;
export type MachineEntry = z.infer<typeof machineEntrySchema>;
/** Whether a machine is a master or a node. */
export type Role = MachineEntry['role'];
/** What a machine boots with. Give one of `text`, `sealed`, `s3Uri` and `insecureText`. */
export type Bootstrap = z.infer<typeof bootstrapSchema>;
export type BootstrapFormat = Bootstrap['format'];
/** The formats that a machine can be given. kubeadm data is first turned into one of them. */
export type UserDataFormat = Exclude<BootstrapFormat, 'kubeadm'>;
/** What to try next when EC2 has no capacity. */
export type Fallback = z.infer<typeof fallback>;
export type DrainTimeouts = z.infer<typeof drainTimeoutsSchema>;
