import { z } from 'zod';
import type { FindingKind, MachineState, ResourceKind, TargetState } from '../core/kinds.js';
import { nodeConditionSchema } from './health.js';
import { bootstrapSchema, drainTimeoutsSchema, hooksOrNone, type Role, type WorkflowName } from './requests.js';
import { snapshotSchema } from './snapshots.js';

/** A union in TypeScript, and any string in JSON Schema: a later release may add values, which callers must let pass. */
const oneOf = <Known extends string>(): z.ZodType<Known> => z.string() as z.ZodType as z.ZodType<Known>;

const warnings = z.array(z.string()).describe('For people to read, and not for programs to parse');

const machine = z.object({
  name: z.string(),
  instanceId: z.string(),
  providerID: z.string().describe("As in its Node's spec: aws:///<zone>/<instance id>"),
  availabilityZone: z.string(),
  instanceType: z.string(),
  state: oneOf<MachineState>().describe("EC2's state of the instance, or waiting if it has yet to launch"),
  addresses: z.array(
    z.object({ type: z.string().describe('InternalIP, InternalDNS, ExternalIP or ExternalDNS'), address: z.string() }),
  ),
  warnings,
  role: oneOf<Role>().optional().describe('control-plane or node'),
  pool: z.string().optional().describe('The pool that it is a member of'),
  imageId: z.string().optional(),
  subnetId: z.string().optional(),
  launchedAt: z.string().optional().describe('RFC 3339'),
  marketType: z.string().optional().describe('OnDemand, Spot or CapacityBlock'),
  keptVolumeIds: z.array(z.string()).optional().describe('The data volumes that its image says to keep after it'),
  disruptions: z
    .array(
      z.object({
        reason: z.string(),
        since: z.string().describe('RFC 3339'),
        deadline: z.string().optional().describe('When its instance ends. RFC 3339'),
      }),
    )
    .optional()
    .describe('In a listing: what the watch last saw wrong with it'),
  phase: z.string().optional().describe('In a listing. A machine that is waiting to launch has an empty instanceId'),
});

const cleanupEntry = z.object({
  kind: oneOf<ResourceKind>().describe('Such as instance, object or bucket'),
  id: z.string(),
  machine: z.string().optional().describe('The name of the machine that it belongs to'),
  outcome: z.enum(['deleted', 'already-gone', 'left-behind']),
  reason: z.string().optional().describe('Why it was left behind'),
  awsCode: z.string().optional().describe('Of the error that left it behind'),
});

const cleanupReport = z.object({ resources: z.array(cleanupEntry), warnings });

const machineList = z.object({ machines: z.array(machine), warnings: warnings.optional() });

const finding = z.object({
  kind: oneOf<FindingKind>().describe('Such as left-behind, drift or instance-stopped'),
  id: z.string(),
  detail: z.string().describe('What is wrong, and what to do'),
  machine: z.string().optional(),
  fixed: z.boolean().optional().describe('With fix: whether the resource was removed'),
});

const auditReport = z.object({ findings: z.array(finding), warnings });

const change = z.object({
  kind: z.enum(['machine', 'pool']),
  name: z.string(),
  action: z.enum(['none', 'create', 'update', 'scale', 'replace', 'delete', 'adopt', 'recover']),
  instanceId: z.string().optional().describe('The instance that is adopted'),
  replaces: z.int().optional().describe("How many of a pool's members are replaced"),
  fields: z.array(z.object({ path: z.string(), from: z.unknown().optional(), to: z.unknown().optional() })),
  id: z.string().optional().describe('For `approved`. Absent when nothing changes'),
  deletesFirst: z
    .boolean()
    .optional()
    .describe("The old instance goes first: the new one needs its interfaces, or the pool's maxSurge is 0"),
  destroys: z
    .array(z.object({ volumeId: z.string(), deviceName: z.string() }))
    .optional()
    .describe('The data volumes that go with the old instances'),
});

const plan = z.object({
  changes: z.array(change),
  warnings,
  refusals: z.array(z.string()).optional().describe('Why an apply of this request would be refused'),
  refusalType: z
    .enum(['Conflict', 'InvalidRequest'])
    .optional()
    .describe('The failure type that the refusals amount to. Default: Conflict'),
  assumes: z
    .array(z.string())
    .optional()
    .describe('In `approved`, these keep an apply from overwriting settings that have changed since'),
  omissions: z
    .array(z.string())
    .optional()
    .describe('Those of the warnings that say what is left over, or is not made'),
  requestId: z
    .string()
    .optional()
    .describe('In `approved`, it lets a refusal tell what has changed when no change has an id'),
  account: z.string().optional().describe('The id of the AWS account'),
});

/** A member that a pool has lost, with EC2's reason. */
const loss = z.object({
  name: z.string(),
  at: z.string().describe('When the loss was seen. RFC 3339'),
  reason: z.string(),
  keptVolumeIds: z.array(z.string()).optional().describe('The data volumes that it has left'),
});

const poolSummary = z.object({
  name: z.string(),
  replicas: z.int().describe('How many members it is to have'),
  running: z.int().describe('How many members EC2 shows as running'),
  outdated: z.int().describe('How many members a roll has yet to replace'),
  makeup: z
    .array(z.object({ instanceType: z.string(), marketType: z.string(), availabilityZone: z.string(), count: z.int() }))
    .describe('The running members, counted by type, market and zone'),
  losses: z.array(loss),
  detail: z.string().optional().describe('What the pool is waiting for'),
});

const pools = z.array(poolSummary).optional();

const diagnosis = z.object({
  statusChecks: z
    .object({
      system: z.string().optional(),
      instance: z.string().optional(),
      ebs: z.string().optional(),
    })
    .describe("EC2's status checks, such as ok or impaired"),
  events: z
    .array(z.object({ code: z.string(), description: z.string(), notBefore: z.string().optional() }))
    .describe("EC2's scheduled events, such as a retirement"),
  targets: z
    .array(z.object({ id: z.string(), state: oneOf<TargetState>(), reason: z.string().optional() }))
    .describe('Its health in each balancer'),
  bootstrap: z
    .object({ stored: z.boolean(), store: z.string().optional(), expiresAt: z.string().optional() })
    .describe('Whether its bootstrap data is still stored, where, and until when'),
  stateReason: z.string().optional().describe("EC2's reason for the instance's last change of state"),
  hints: z.array(z.string()).describe('What is likely to be wrong, and what to try'),
  console: z.string().optional().describe("The boot's output, sealed like bootstrap data"),
  losses: z.array(loss).optional().describe("For a pool's member: the pool's latest"),
});

const check = z.object({
  name: z.string(),
  outcome: z.enum(['ok', 'warning', 'failed', 'skipped']),
  detail: z.string(),
});

const applied = z.object({ changes: z.array(change), machines: z.array(machine), warnings, pools });

const poolResult = z.object({ machines: z.array(machine), warnings, pools });

/** The result of each workflow. */
export const resultSchemas = {
  createMachine: machine,
  deleteMachine: cleanupReport,
  completeBootstrap: cleanupReport,
  createMachines: machineList,
  deleteBootstrapBucket: cleanupReport.extend({
    wouldDelete: z
      .array(cleanupEntry.pick({ kind: true, id: true, machine: true }))
      .optional()
      .describe('With dryRun'),
  }),
  deleteCluster: cleanupReport,
  auditCluster: auditReport,
  listMachines: machineList.extend({ pools }),
  planCluster: plan,
  applyCluster: applied,
  replaceMachine: machine,
  deleteMachines: cleanupReport,
  scalePool: poolResult,
  replacePool: poolResult,
  deletePool: cleanupReport,
  setHooks: z.object({ hooks: hooksOrNone }),
  releaseMachines: z.object({ released: z.array(machine.pick({ name: true, instanceId: true })), warnings }),
  awaitHealthy: machineList,
  describeMachine: z.object({ ...machine.shape, ...diagnosis.shape }),
  getKubeconfig: z.object({ kubeconfig: z.string().describe('Sealed') }),
  pauseCluster: z.object({ paused: z.boolean() }),
  resumeCluster: z.object({ paused: z.boolean() }),
  snapshotCluster: z.object({ snapshot: snapshotSchema, warnings: warnings.optional() }),
  listSnapshots: z.object({
    snapshots: z.array(snapshotSchema).describe('Newest first'),
    warnings: warnings.optional(),
  }),
  restoreCluster: applied.extend({ snapshot: snapshotSchema, ...plan.pick({ account: true, requestId: true }).shape }),
  reportDisruption: z.object({ warnings: warnings.optional() }),
  reportNodes: z.object({ conditions: z.array(nodeConditionSchema).describe('Those that a report is to list') }),
  checkAccount: z.object({ account: z.string(), checks: z.array(check) }),
} satisfies Record<WorkflowName, z.ZodType>;

/** The answer to the `progress` query. */
export const progressSchema = z.object({
  machines: z.array(
    z.object({
      name: z.string(),
      phase: z.string().describe('Such as launching, ready or deleting'),
      detail: z.string().optional().describe('What it is waiting for'),
    }),
  ),
  pools,
  detail: z.string().optional().describe('What the workflow as a whole is doing or waiting for'),
});

const hookLaunch = z.object({
  kind: z.enum(['machine', 'pool']),
  name: z.string(),
  role: oneOf<Role>(),
  kubernetesVersion: z.string().optional(),
  count: z.int().describe('How many instances are to launch'),
  bootstrap: bootstrapSchema.describe('Sealed. Data from S3 that is too large to pass on keeps its s3Uri'),
  clusterConfiguration: z
    .string()
    .optional()
    .describe(
      "For a master with kubeadm data: sealed JSON, which the cluster's kubeadm-config must say before it joins",
    ),
  within: z.string().describe('A duration, after which the new instances have passed their gate or been given up'),
});

/** The argument of a hook. */
export const hookInputSchema = z.object({
  cluster: z.object({ name: z.string(), region: z.string() }),
  machines: z.array(
    machine.extend({
      reason: z.string().optional().describe('For beforeDelete, afterDelete and afterKeep: why it goes, or was to go'),
      timeouts: drainTimeoutsSchema.optional().describe('For beforeDelete'),
      deadline: z.string().optional().describe('For beforeDelete: when it ends, whatever anyone does. RFC 3339'),
    }),
  ),
  launch: hookLaunch.optional().describe('For beforeLaunch, whose machines are those that the launch replaces'),
  outdated: z
    .array(z.string())
    .optional()
    .describe(
      'The names of nodes that a roll removes later. beforeDelete is told once, and afterKeep if the roll stops',
    ),
  abandoned: hookLaunch
    .pick({ kind: true, name: true, role: true })
    .optional()
    .describe('For afterKeep: a launch that beforeLaunch was called for, and that has been given up'),
});

/** What a hook may return. */
export const hookResultSchema = z.object({
  bootstrap: bootstrapSchema.optional().describe('From beforeLaunch: sealed data for this launch alone'),
  unfit: z
    .array(z.string())
    .optional()
    .describe('From afterKeep: the ids of instances that can no longer serve, such as a master that has left etcd'),
});

const machineOutcome = z.object({
  name: z.string(),
  outcome: z.enum(['created', 'existing', 'failed', 'rolled-back']),
  machine: machine.optional(),
  failure: z.object({ type: z.string(), message: z.string() }).optional().describe('Why its own create failed'),
});

/** `details[0]` of every failure. */
export const failureDetailsSchema = z.object({
  awsCode: z.string().optional().describe("AWS's own code for the error, such as VcpuLimitExceeded"),
  problems: z.array(z.object({ path: z.string(), message: z.string() })).optional(),
  cleanup: cleanupReport.optional(),
  machines: z.array(machineOutcome).optional(),
  console: z
    .string()
    .optional()
    .describe('The end of the console of an instance that did not come up, sealed like bootstrap data'),
  pool: z.string().optional().describe('The pool that fell short'),
  hook: z
    .object({
      name: z.string(),
      timedOut: z.boolean(),
      wasSilent: z.boolean().optional().describe('It gave no error and no reason to wait'),
    })
    .optional()
    .describe('The hook that failed'),
});

/** What a workflow returns, such as `ResultOf<'applyCluster'>`. */
export type ResultOf<W extends WorkflowName> = z.infer<(typeof resultSchemas)[W]>;
/** A machine or a pool's member, with its instance. */
export type Machine = z.infer<typeof machine>;
/** The machines that a request made, found or waited for. */
export type MachineList = z.infer<typeof machineList>;
/** What became of one machine of a batch that failed. */
export type MachineOutcome = z.infer<typeof machineOutcome>;
/** One resource, and whether it was removed. */
export type CleanupEntry = z.infer<typeof cleanupEntry>;
/** What a delete removed, and what it had to leave behind. */
export type CleanupReport = z.infer<typeof cleanupReport>;
/** One way in which AWS differs from the records. */
export type Finding = z.infer<typeof finding>;
/** The result of `auditCluster`. It is clean if it has no findings. */
export type AuditReport = z.infer<typeof auditReport>;
/** The answer to the `progress` query. */
export type Progress = z.infer<typeof progressSchema>;
/** One machine's phase, and what it is waiting for. */
export type MachineProgress = Progress['machines'][number];
/** What a failure says besides its type and message. */
export type FailureDetails = z.infer<typeof failureDetailsSchema>;

/** What a plan would do, or an apply did, to one machine or pool. */
export type Change = z.infer<typeof change>;
/** One field that differs between what runs and what is asked for. */
export type FieldChange = Change['fields'][number];
/** What an apply of the same request would change. */
export type Plan = z.infer<typeof plan>;
/** A member that a pool has lost, with EC2's reason. */
export type Loss = z.infer<typeof loss>;
/** A pool's size, makeup and latest losses. */
export type PoolSummary = z.infer<typeof poolSummary>;
/** What `describeMachine` adds to a `Machine`. */
export type Diagnosis = z.infer<typeof diagnosis>;
/** One check of `checkAccount`. */
export type Check = z.infer<typeof check>;
/** The argument of a hook. */
export type HookInput = z.infer<typeof hookInputSchema>;
/** A machine that a hook is called for. */
export type HookMachine = HookInput['machines'][number];
/** The launch that `beforeLaunch` is called for. */
export type HookLaunch = z.infer<typeof hookLaunch>;
/** What a hook may return. */
export type HookResult = z.infer<typeof hookResultSchema>;
