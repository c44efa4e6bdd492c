/** Why an instance left the running state, as DescribeInstances gives it. */
export interface StateReason {
  code: string;
  message: string;
}

export type CheckStatus = 'ok' | 'impaired' | 'initializing' | 'insufficient-data' | 'not-applicable';

export interface ScheduledEvent {
  code: 'instance-reboot' | 'instance-retirement' | 'instance-stop' | 'system-maintenance' | 'system-reboot';
  /** An event that is over stays listed, with `[Completed]` or `[Canceled]` in front of its description. */
  description?: string;
  /** By default, when it was set. */
  notBefore?: Date;
  notAfter?: Date;
  /** The latest start to which it can be moved. */
  notBeforeDeadline?: Date;
}

/** How an instance looks to AWS's health checks. A field that is left out is healthy. */
export interface Condition {
  instanceStatus?: CheckStatus;
  systemStatus?: CheckStatus;
  ebsStatus?: CheckStatus;
  /** When an impaired check began to fail. By default, when it was set. */
  impairedSince?: Date;
  events?: ScheduledEvent[];
  /** Makes the instance look older. */
  launchTime?: Date;
  /** A reason code of DescribeTargetHealth, such as `Target.Timeout`. It holds in every balancer. */
  targetHealth?: string;
  console?: string | Buffer;
}

/** Capacity for `instances` more instances. A field that is left out matches every launch. */
export interface Capacity {
  instanceType?: string;
  zone?: string;
  market?: 'spot' | 'on-demand';
  instances: number;
}

export interface Delays {
  /** How long reads omit a new resource, and show a terminated instance in its earlier state. */
  lagMs: number;
  pendingMs: number;
  stoppingMs: number;
  shuttingDownMs: number;
  /** How long status checks read `initializing`, from the launch. */
  initializingMs: number;
  /** How long a target reads `initial`, from its registration. */
  targetInitialMs: number;
  /** How long a target reads `draining`, from its deregistration. */
  drainingMs: number;
}

export interface Behaviour extends Delays {
  rateLimits: boolean;
  capacity: Capacity[];
  /** Every instance of the next `launches` calls (one by default) dies for this reason. */
  dieAtLaunch?: StateReason & { launches?: number };
  /** The condition of each instance that is launched from now on. */
  newInstances: Condition;
  /** What a repeated launch returns once its instance is terminated. AWS is reported to do either. */
  replayAfterTermination: 'error' | 'instance';
  /** The caller's IAM policy has tag conditions, so it denies any write to an instance that EC2 does not show. */
  policyByTags: boolean;
  /** Access key ids that AWS does not know: rotated away, or too new. */
  unknownKeys: string[];
  /** IAM roles that a bucket policy cannot name. */
  missingRoles: string[];
  /** Instance profiles that a launch cannot name. Any other is made when it is first used. */
  missingProfiles: string[];
  disruptedZones: string[];
}

export const WELL_BEHAVED: Behaviour = {
  lagMs: 0,
  pendingMs: 0,
  stoppingMs: 0,
  shuttingDownMs: 0,
  initializingMs: 0,
  targetInitialMs: 0,
  drainingMs: 0,
  rateLimits: false,
  capacity: [],
  dieAtLaunch: undefined,
  newInstances: {},
  replayAfterTermination: 'error',
  policyByTags: false,
  unknownKeys: [],
  missingRoles: [],
  missingProfiles: [],
  disruptedZones: [],
};
