import type { FailureType } from '../../contract/core/failures.js';
import type { Failure } from '../../model/messages.js';

type ErrorClass =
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
const CODES: Partial<Record<ErrorClass, string[]>> = {
  'not-found': [
    'NoSuchBucket',
    'NoSuchKey',
    'NoSuchVersion',
    'NoSuchTagSet',
    'NoSuchBucketPolicy',
    'AccessPointNotFound',
  ],
  capacity: [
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
  throttled: [
    'EC2ThrottledException',
    'RequestLimitExceeded',
    'RequestResourceCountExceeded',
    'RequestThrottled',
    'SlowDown',
    'Throttling',
    'TooManyRequests',
    'TooManyUpdates',
  ],
  quota: ['MaxSpotInstanceCountExceeded', 'TooManyBuckets', 'TooManyTargets', 'TooManyRegistrationsForTargetId'],
  denied: ['AccessDenied', 'Blocked', 'OptInRequired', 'PendingVerification', 'UnauthorizedOperation'],
  credentials: [
    'AuthFailure',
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
  'not-now': [
    'ConditionalRequestConflict',
    'EAI_AGAIN',
    'ECONNREFUSED',
    'ENOTFOUND',
    'IncorrectInstanceState',
    'OperationAborted',
    'RequestTimeout',
  ],
  unknown: ['InternalError', 'InternalFailure', 'InternalServiceError', 'ServiceUnavailable', 'Unavailable'],
};

const CLASS_OF_CODE = new Map(
  Object.entries(CODES).flatMap(([errorClass, codes]) => codes.map((code) => [code, errorClass as ErrorClass])),
);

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

/** A denial can end in an encoded message, which cannot be decoded if it is cut. STS takes up to 10,240 characters. */
const ENCODED_MESSAGE = /Encoded authorization failure message/i;
const MAX_LENGTH_WITH_ENCODED = 12_000;

/** Every error that leaves an AWS client. It keeps no request and no cause, either of which may hold a secret. */
export class AwsError extends Error {
  override readonly name = 'AwsError';

  constructor(
    /** As IAM writes it, such as `ec2:RunInstances`. */
    readonly action: string,
    readonly code: string,
    readonly awsMessage: string,
    readonly reply: { status?: number; requestId?: string } = {},
    readonly errorClass: ErrorClass = classify(code, reply.status),
  ) {
    super(`${action}: ${code}${awsMessage && ` (${awsMessage})`}`);
  }

  static from(error: unknown, action: string): AwsError {
    if (error instanceof AwsError) return error;
    const { name = 'Error', code, message = '', $metadata } = error as SdkError;
    const isNetworkError = $metadata?.httpStatusCode === undefined && typeof code === 'string';
    const maxLength = ENCODED_MESSAGE.test(message) ? MAX_LENGTH_WITH_ENCODED : MAX_MESSAGE_LENGTH;
    const safeMessage = message.replace(/X-Amz-\S+/gi, '…').slice(0, maxLength);
    const reply = { status: $metadata?.httpStatusCode, requestId: $metadata?.requestId };
    return new AwsError(action, isNetworkError ? code : name, safeMessage, reply);
  }

  /** Leaves out AWS's message, which can differ on every try. */
  get brief(): string {
    return `${this.action} gave ${this.code}`;
  }

  /** Whether AWS does not know the access key at all. An expired key does not count. */
  get isRefusedKey(): boolean {
    return this.code === 'AuthFailure' || (this.code === 'InvalidClientTokenId' && this.action.startsWith('sts:'));
  }

  asDenial(): AwsError {
    return new AwsError(this.action, this.code, this.awsMessage, this.reply, 'denied');
  }

  /** Whether the error is transient, so that the same call may succeed later. */
  get isTransient(): boolean {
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

export function isTransient(error: unknown): error is AwsError & { isTransient: true } {
  return error instanceof AwsError && error.isTransient;
}

/** For a read that no loop repeats, and whose failure costs more than one lost reply is worth. */
export function withSecondTry<T>(read: () => Promise<T>): Promise<T> {
  return read().catch((error: unknown) => (isTransient(error) ? read() : Promise.reject(error as Error)));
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

const ADVICE_BY_CODE: Record<string, string | undefined> = {
  AuthFailure:
    "EC2 keeps refusing the worker's access key. Check that the key is active, that the worker's clock is right, " +
    'and that the region is enabled for the account.',
  InvalidClientTokenId:
    "Either cluster.region is not enabled for the account, or the worker's access key is not valid: AWS answers both " +
    'alike. `aws account get-region-opt-status --region-name <region>` tells which.',
  PendingVerification:
    'AWS is still verifying the account for this region, which can take 4 hours. Try again after its email has come.',
  OptInRequired:
    'Subscribe to the image in AWS Marketplace. If it is not from there, finish signing the account up for the service.',
  Blocked: 'AWS has blocked the account. Contact AWS Support.',
};

/** Gives other advice than `usual` where a wider IAM policy may not be the cure. */
function adviceOnDenial({ action, code, awsMessage }: AwsError, usual: string): string {
  if (ADVICE_BY_CODE[code]) return ADVICE_BY_CODE[code];
  if (action === 'sts:AssumeRole')
    return "Check cluster.identity, the role's trust policy and that the worker may assume it.";
  // S3 explains a denial only to callers from the bucket's own account or organisation.
  if (action === 's3:PutObject' && !awsMessage.includes('not authorized')) {
    return (
      'Bucket names are global, and S3 answers like this when the name is taken by another account: choose another ' +
      `cluster.s3Bucket.name. If the bucket is yours: ${usual}`
    );
  }
  if (!ENCODED_MESSAGE.test(awsMessage)) return usual;
  return `${usual} \`aws sts decode-authorization-message\` turns the encoded message into what was denied.`;
}

/** Turns a permanent error into the failure that the caller sees. `path` is the field to blame for a refused value. */
export function failureFor(error: AwsError, path?: string): Failure {
  const [type, usual] = ADVICE[error.errorClass] ?? ['InvalidRequest', 'Correct the request and send it again.'];
  const advice = type === 'AccessDenied' ? adviceOnDenial(error, usual) : usual;
  const message = `${error.message}. ${advice}`;
  const details = { awsCode: error.code };
  if (type !== 'InvalidRequest' || !path) return { type, message, details };
  return {
    type,
    message: `${path}: ${message}`,
    details: { ...details, problems: [{ path, message: error.message }] },
  };
}
