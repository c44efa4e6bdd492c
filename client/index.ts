export type { WaitOptions } from './calls.js';
export { ConnectionError } from './connection.js';
export { MillwrightError, type MillwrightErrorType, unwrapFailure } from './errors.js';
export type { BeforeLaunchHook, Hook, HookContext, HookOptions, HookServer } from './hooks.js';
export type { BootstrapInput, InputOf, MachineInput, PoolInput, Sealed, SealedRequestOf } from './inputs.js';
export { loadManifests } from './manifests/load.js';
export type { Manifests } from './manifests/manifests.js';
export type { ManifestOptions } from './manifests/options.js';
export { ManifestError, type ManifestProblem } from './manifests/problems.js';
export type { ManifestSource } from './manifests/sources.js';
export {
  type ConnectOptions,
  Millwright,
  type MillwrightClient,
  type MillwrightOptions,
  type StartOptions,
} from './millwright.js';
export type { AnyOperation, Operation } from './operation.js';
export { sealBootstrap, sealRequest } from './prepare.js';
export { type WebUiLinks, webUiLinks, type WebUiOptions } from './web-ui.js';

export type { FailureType, Problem } from '../contract/core/failures.js';
export type { FindingKind, MachineState, ResourceKind, TargetState } from '../contract/core/kinds.js';
export type { Cluster } from '../contract/schemas/cluster.js';
export type {
  Bootstrap,
  Desired,
  Fallback,
  Hooks,
  MachineRequest,
  Pool,
  RequestOf,
  Role,
  Rollout,
  WorkflowName,
} from '../contract/schemas/requests.js';
export type {
  AuditReport,
  Change,
  Check,
  CleanupEntry,
  CleanupReport,
  Diagnosis,
  FailureDetails,
  FieldChange,
  Finding,
  HookInput,
  HookLaunch,
  HookMachine,
  Loss,
  Machine,
  MachineList,
  MachineOutcome,
  MachineProgress,
  Plan,
  PoolSummary,
  Progress,
  ResultOf,
} from '../contract/schemas/results.js';
export type { Snapshot, SnapshotSettings } from '../contract/schemas/snapshots.js';
export type { MachineSpec } from '../contract/schemas/spec.js';
