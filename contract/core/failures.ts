import { someOf } from './lists.js';

export const FAILURE_TYPES = [
  'InvalidRequest',
  'Conflict',
  'NoCapacity',
  'QuotaExceeded',
  'AccessDenied',
  'LaunchFailed',
  'Timeout',
  'Aborted',
  'CleanupIncomplete',
  'HookFailed',
] as const;

/** The types of failure that a workflow can end with. */
export type FailureType = (typeof FAILURE_TYPES)[number];

export function isFailureType(type: unknown): type is FailureType {
  return FAILURE_TYPES.includes(type as FailureType);
}

/** One thing wrong with a request. `path` reads like `spec.nonRootVolumes[0].iops`. */
export interface Problem {
  path: string;
  message: string;
}

const PROBLEMS_IN_MESSAGE = 10;

export function describeProblems(problems: Problem[]): string {
  return someOf(
    problems.map(({ path, message }) => `${path || 'request'}: ${message}`),
    PROBLEMS_IN_MESSAGE,
  );
}

/** Thrown outside workflows for a fault in the caller's request. Activities turn it into `InvalidRequest`. */
export class RequestError extends Error {
  override readonly name = 'RequestError';

  constructor(
    readonly problems: Problem[],
    /** Set when it was AWS that found the fault. */
    readonly awsCode?: string,
  ) {
    super(describeProblems(problems));
  }

  static at(path: string, message: string): RequestError {
    return new RequestError([{ path, message }]);
  }
}
