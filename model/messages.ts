import type { FailureType } from '../contract/core/failures.js';
import type { Cluster } from '../contract/schemas/cluster.js';
import type { CleanupEntry, FailureDetails } from '../contract/schemas/results.js';

// What the engine's workflows and activities say to each other. Callers never use these.

export interface Execution {
  workflowId: string;
  runId: string;
}

/** An activity tells its workflow why it is waiting. */
export const WAITING_SIGNAL = 'waiting';

/** A delete stops a create. */
export const ABORT_SIGNAL = 'abort';

export interface Abort {
  /** The delete's own bound on retries, which the rollback keeps to. */
  cleanupMs: number;
}

/** The failure type of an activity that was asked to remove what is already gone. */
export const NOT_FOUND = 'NotFound';

/** The failure type of an activity that met an AWS error that may pass. */
export const AWS_UNAVAILABLE = 'AwsUnavailable';

/** A typed failure as a value, for outcomes that are part of a normal run. */
export interface Failure {
  type: FailureType;
  message: string;
  details: FailureDetails;
}

/** The settled outcome of a call that makes something: with anything but `made`, nothing exists. */
export type Sent<T> =
  { outcome: 'made'; value: T } | { outcome: 'not-sent' } | { outcome: 'refused'; refusal: Failure };

export interface BucketRef {
  cluster: Cluster;
  bucket: string;
  cleanupMs?: number;
  /** The cluster for which the bucket was found absent. Until its tags are on, only this says that it is the engine's. */
  makingFor?: string;
}

export interface BucketCleanup {
  entries: CleanupEntry[];
  warnings: string[];
  /** The bucket stays on purpose, so that is no failure. */
  isSpared?: boolean;
  /** S3 found objects in it, which calls for another search. */
  isNotEmpty?: boolean;
}
