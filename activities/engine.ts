import type { Client } from '@temporalio/client';
import type { KeyRing } from '../sealing/keys.js';
import type { RateLimits } from './aws/rate-limits.js';
import type { AwsSessions } from './aws/sessions.js';

export interface EngineSettings {
  /** How long an EC2 read may lag a write. */
  lagWindowMs: number;
  /** How long a new instance profile or role may take to become usable. */
  iamWaitMs: number;
  /** The pause between two looks at an instance that is changing state. */
  pollIntervalMs: number;
  /** How long an AWS call may stay silent. */
  awsTimeoutMs: number;
  rateLimits: RateLimits;
}

export interface AwsCall {
  service: string;
  action: string;
  /** `ok`, or the class of the error. */
  outcome: string;
  code?: string;
  requestId?: string;
  durationMs: number;
  cluster?: string;
  machine?: string;
}

/** Where activities report what happened. No event holds bootstrap data or a URL. */
export interface Telemetry {
  awsCall(call: AwsCall): void;
  machineReady(event: { cluster: string; machine: string; instanceId: string; seconds: number }): void;
  leftBehind(kind: string): void;
}

/** What every activity is given as its first argument. */
export interface Engine {
  aws: AwsSessions;
  temporal: Client;
  keys: KeyRing;
  settings: EngineSettings;
  telemetry: Telemetry;
  /** Whether the namespace has the engine's search attributes. Setting one that it lacks stalls a workflow. */
  searchable: boolean;
}
