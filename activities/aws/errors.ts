import type { FailureType } from '../../contract/failures.js';
import type { Failure } from '../../model/messages.js';

export type ErrorClass =
  | 'not-found'
  | 'capacity'
  | 'quota'
  | 'denied'
  | 'invalid'
  | 'throttled'
  | 'credentials'
  /** AWS did not act on the call, and may if it is sent again. */
  | 'not-now'
  /** AWS may or may not have acted on the call. */
  | 'unknown';

// Classified by code: capacity errors are HTTP 500 and throttles 503, so the status says little.
const CODES: [ErrorClass, string[]][] = [
  [
    'not-found',
    ['NoSuchBucket', 'NoSuchKey', 'NoSuchVersion', 'NoSuchTagSet', 'NoSuchBucketPolicy', 'AccessPointNotFound'],
  ],
  [
    'capacity',
    [
      'InsufficientAddressCapacity',
      'InsufficientCapacity',
      'InsufficientCapacityOnHost',
      'InsufficientFreeAddressesInSubnet',
      'InsufficientHostCapacity',
      'InsufficientInstanceCapacity',
      'InsufficientReservedInstanceCapacity',
      'InsufficientVolumeCapacity',
      'ReservationCapacityExceeded',
      'SpotMaxPriceTooLow',
      'UnfulfillableCapacity',
      'Unsupported',
    ],
  ],
  [
    'throttled',
    [
      'EC2ThrottledException',
      'RequestLimitExceeded',
      'RequestResourceCountExceeded',
      'RequestThrottled',
      'SlowDown',
      'Throttling',
      'TooManyRequests',
      'TooManyUpdates',
    ],
  ],
  ['quota', ['MaxSpotInstanceCountExceeded', 'TooManyBuckets', 'TooManyTargets', 'TooManyRegistrationsForTargetId']],
  [
    'denied',
    ['AccessDenied', 'AuthFailure', 'Blocked', 'OptInRequired', 'PendingVerification', 'UnauthorizedOperation'],
  ],
  [
    'credentials',
    [
      'CredentialsProviderError',
      'ExpiredToken',
      'InvalidAccessKeyId',
      'InvalidClientTokenId',
      'InvalidToken',
      'RequestExpired',
      'RequestTimeTooSkewed',
      'TokenProviderError',
      'TokenRefreshRequired',
      'UnrecognizedClient',
    ],
  ],
  [
    'not-now',
    [
      'ConditionalRequestConflict',
      'EAI_AGAIN',
      'ECONNREFUSED',
      'ENOTFOUND',
      'IncorrectInstanceState',
      'OperationAborted',
      'RequestTimeout',
    ],
  ],
  ['unknown', ['InternalError', 'InternalFailure', 'InternalServiceError', 'ServiceUnavailable', 'Unavailable']],
];

const CLASS_OF_CODE = new Map(CODES.flatMap(([errorClass, codes]) => codes.map((code) => [code, errorClass] as const)));

export function classify(code: string, status?: number): ErrorClass {
  const bare = code.replace(/Exception$/, '');
  const listed = CLASS_OF_CODE.get(code) ?? CLASS_OF_CODE.get(bare);
  if (listed) return listed;
  if (bare.endsWith('NotFound')) return 'not-found';
  if (bare.endsWith('LimitExceeded')) return 'quota';
  if (status === 401 || status === 403) return 'denied';
  if (status === 429) return 'throttled';
  return status !== undefined && status >= 300 && status < 500 && status !== 408 ? 'invalid' : 'unknown';
}

const MAX_MESSAGE_LENGTH = 400;

/** Every error that leaves an AWS client. It keeps no request and no cause, either of which may hold a secret. */
export class AwsError extends Error {
  override readonly name = 'AwsError';
  readonly errorClass: ErrorClass;

  constructor(
    /** As IAM writes it, such as `ec2:RunInstances`. */
    readonly action: string,
    readonly code: string,
    readonly awsMessage: string,
    readonly reply: { status?: number; requestId?: string } = {},
  ) {
    super(`${action}: ${code}${awsMessage && ` (${awsMessage})`}`);
    this.errorClass = classify(code, reply.status);
  }

  static from(error: unknown, action: string): AwsError {
    if (error instanceof AwsError) return error;
    const { name = 'Error', code, message = '', $metadata } = error as SdkError;
    const isNetworkError = $metadata?.httpStatusCode === undefined && typeof code === 'string';
    const safeMessage = message.replace(/X-Amz-\S+/gi, '…').slice(0, MAX_MESSAGE_LENGTH);
    const reply = { status: $metadata?.httpStatusCode, requestId: $metadata?.requestId };
    return new AwsError(action, isNetworkError ? code : name, safeMessage, reply);
  }

  get mayPass(): boolean {
    return ['throttled', 'credentials', 'not-now', 'unknown'].includes(this.errorClass);
  }
}

interface SdkError {
  name?: string;
  code?: unknown;
  message?: string;
  $metadata?: { httpStatusCode?: number; requestId?: string };
}

/** Whether the error is AWS's, and has one of these classes or codes. */
export function isAws(error: unknown, ...classesOrCodes: string[]): error is AwsError & { matched?: true } {
  return (
    error instanceof AwsError && (classesOrCodes.includes(error.errorClass) || classesOrCodes.includes(error.code))
  );
}

export function mayPass(error: unknown): boolean {
  return error instanceof AwsError && error.mayPass;
}

/** A `catch` handler that turns these classes or codes into `undefined`. */
export function ignoring(...classesOrCodes: string[]): (error: unknown) => undefined {
  return (error) => {
    if (isAws(error, ...classesOrCodes)) return undefined;
    throw error;
  };
}

const ADVICE: Partial<Record<ErrorClass, [FailureType, string]>> = {
  capacity: ['NoCapacity', 'Try again later, or with another instance type or zone.'],
  quota: ['QuotaExceeded', 'Free some of the quota or raise it in Service Quotas, then try again.'],
  denied: ['AccessDenied', "Allow this action for the worker's role; `millwright iam-policy` prints what it needs."],
};

const ROLE_ADVICE = "Check cluster.identity, the role's trust policy and that the worker may assume it.";

/** What a caller is told of an error that will not pass. `path` is the field to blame if AWS refused a value. */
export function failureFor(error: AwsError, path?: string): Failure {
  const [type, usual] = ADVICE[error.errorClass] ?? ['InvalidRequest', 'Correct the request and send it again.'];
  const advice = error.action === 'sts:AssumeRole' ? ROLE_ADVICE : usual;
  const blamed = type === 'InvalidRequest' && path ? { problems: [{ path, message: error.message }] } : undefined;
  return {
    type,
    message: `${blamed ? `${path ?? ''}: ` : ''}${error.message}. ${advice}`,
    details: { awsCode: error.code, ...blamed },
  };
}
