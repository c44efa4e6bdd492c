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
