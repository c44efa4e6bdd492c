import { z } from 'zod';
import type { WorkflowName } from './requests.js';

// Kinds, phases and states are plain strings: later releases add to them, and callers ignore what they do not know.

const machine = z.object({
  name: z.string(),
  instanceId: z.string(),
  providerID: z.string(),
  availabilityZone: z.string(),
  instanceType: z.string(),
  state: z.string(),
  addresses: z.array(z.object({ type: z.string(), address: z.string() })),
  warnings: z.array(z.string()),
});

const cleanupEntry = z.object({
  kind: z.string(),
  id: z.string(),
  machine: z.string().optional(),
  outcome: z.enum(['deleted', 'already-gone', 'left-behind']),
  reason: z.string().optional(),
});

const cleanupReport = z.object({ resources: z.array(cleanupEntry), warnings: z.array(z.string()) });

const machineList = z.object({ machines: z.array(machine) });

const finding = z.object({
  kind: z.string(),
  id: z.string(),
  detail: z.string(),
  machine: z.string().optional(),
  fixed: z.boolean().optional().describe('With fix: whether the resource was removed'),
});

const auditReport = z.object({ findings: z.array(finding), warnings: z.array(z.string()) });

/** The result of each workflow. */
export const resultSchemas = {
  createMachine: machine,
  deleteMachine: cleanupReport,
  completeBootstrap: cleanupReport,
  createMachines: machineList,
  deleteBootstrapBucket: cleanupReport,
  deleteCluster: cleanupReport,
  auditCluster: auditReport,
  listMachines: machineList,
} satisfies Record<WorkflowName, z.ZodType>;

/** The answer to the `progress` query. */
export const progressSchema = z.object({
  machines: z.array(z.object({ name: z.string(), phase: z.string(), detail: z.string().optional() })),
});

const machineOutcome = z.object({
  name: z.string(),
  outcome: z.enum(['created', 'existing', 'failed', 'rolled-back']),
  machine: machine.optional(),
  failure: z.object({ type: z.string(), message: z.string() }).optional(),
});

/** `details[0]` of every failure. */
export const failureDetailsSchema = z.object({
  awsCode: z.string().optional(),
  problems: z.array(z.object({ path: z.string(), message: z.string() })).optional(),
  cleanup: cleanupReport.optional(),
  machines: z.array(machineOutcome).optional(),
});

export type ResultOf<W extends WorkflowName> = z.infer<(typeof resultSchemas)[W]>;
export type Machine = z.infer<typeof machine>;
export type MachineList = z.infer<typeof machineList>;
export type MachineOutcome = z.infer<typeof machineOutcome>;
export type CleanupEntry = z.infer<typeof cleanupEntry>;
export type CleanupReport = z.infer<typeof cleanupReport>;
export type Finding = z.infer<typeof finding>;
export type AuditReport = z.infer<typeof auditReport>;
export type Progress = z.infer<typeof progressSchema>;
export type MachineProgress = Progress['machines'][number];
export type FailureDetails = z.infer<typeof failureDetailsSchema>;
