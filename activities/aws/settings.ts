import type { RateLimits } from './rate-limits.js';

export interface EngineSettings {
  /** How long an EC2 read may lag a write. */
  lagWindowMs: number;
  /** How long a new instance profile or role may take to become usable. */
  iamWaitMs: number;
  /** How long a balancer may go on sending to a master that has been deregistered. */
  masterDrainMs: number;
  /** The pause between two polls of an instance that is changing state. */
  pollIntervalMs: number;
  /** How long an AWS call may stay silent. */
  awsTimeoutMs: number;
  /** The pause between two heartbeats of an activity, and so how soon it hears of a cancel. */
  heartbeatMs: number;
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
  /** The adapter that the worker serves has done something in a cluster, or leaves it undone. */
  adapterActed(cluster: string, line: string): void;
}
