import { expect, test } from 'vitest';
import { AwsError, classify, failureFor } from '../../activities/aws/errors.js';

test.each([
  ['InsufficientInstanceCapacity', 500, 'capacity'],
  ['Unsupported', 400, 'capacity'],
  ['RequestLimitExceeded', 503, 'throttled'],
  ['ThrottlingException', 400, 'throttled'],
  ['VcpuLimitExceeded', 400, 'quota'],
  ['MaxSpotInstanceCountExceeded', 400, 'quota'],
  ['AccessDeniedException', 400, 'denied'],
  ['Unknown', 403, 'denied'],
  ['InvalidClientTokenId', 403, 'credentials'],
  ['InvalidInstanceID.NotFound', 400, 'not-found'],
  ['TargetGroupNotFoundException', 400, 'not-found'],
  ['NoSuchBucket', 404, 'not-found'],
  ['InvalidParameterValue', 400, 'invalid'],
  ['OperationAborted', 409, 'not-now'],
  ['ECONNREFUSED', undefined, 'not-now'],
  ['ECONNRESET', undefined, 'unknown'],
  ['SomethingNew', 502, 'unknown'],
  ['SyntaxError', 200, 'unknown'],
])('%s with status %s is %s', (code, status, errorClass) => {
  expect(classify(code, status)).toBe(errorClass);
});

test('an error keeps no signature that AWS quotes back', () => {
  const quoted = new Error('Bad request for /key?X-Amz-Credential=AKIA&X-Amz-Signature=5ec2e7 today');
  expect(AwsError.from(quoted, 's3:GetObject').message).toBe('s3:GetObject: Error (Bad request for /key?… today)');
});

test('a role that cannot be assumed points at its trust policy', () => {
  const { type, message } = failureFor(new AwsError('sts:AssumeRole', 'AccessDenied', '', { status: 403 }));
  expect([type, message]).toEqual(['AccessDenied', expect.stringContaining('trust policy')]);
});
