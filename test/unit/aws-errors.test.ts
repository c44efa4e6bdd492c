import { afterEach, expect, test, vi } from 'vitest';
import { RefusedKeys } from '../../activities/aws/calls.js';
import { AwsError, classify, failureFor } from '../../activities/aws/errors.js';
import { launchFailure, mayBeTooNew } from '../../activities/ec2/launch-failures.js';

afterEach(() => vi.useRealTimers());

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
  ['AuthFailure', 401, 'credentials'],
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

test.each([
  ['ec2:RunInstances', 'PendingVerification', '', 'still verifying'],
  ['ec2:RunInstances', 'OptInRequired', '', 'Subscribe to the image'],
  ['ec2:RunInstances', 'Blocked', '', 'AWS Support'],
  ['ec2:RunInstances', 'AuthFailure', '', 'access key'],
  ['sts:GetCallerIdentity', 'InvalidClientTokenId', '', 'not enabled'],
  ['sts:AssumeRole', 'InvalidClientTokenId', '', 'not enabled'],
])('%s giving %s is not blamed on the policy', (action, code, text, advice) => {
  const { type, message } = failureFor(new AwsError(action, code, text, { status: 400 }).asDenial());
  expect([type, message]).toEqual(['AccessDenied', expect.stringContaining(advice)]);
  expect(message).not.toContain('policy');
});

test("a denied upload suggests that the bucket is another account's, unless S3 says what the policy lacks", () => {
  const adviceOn = (text) => failureFor(new AwsError('s3:PutObject', 'AccessDenied', text, { status: 403 })).message;
  expect(adviceOn('Access Denied')).toContain('taken by another account');
  expect(adviceOn('User: worker is not authorized to perform: s3:PutObject')).not.toContain('another account');
});

test('a long message is cut, unless it holds an encoded one', () => {
  const encoded = 'aB3_-'.repeat(400);
  const messageOf = (text) =>
    failureFor(AwsError.from(Object.assign(new Error(text), { name: 'UnauthorizedOperation' }), 'ec2:RunInstances'))
      .message;
  expect(messageOf(`${'Not allowed. '.repeat(40)}Encoded authorization failure message: ${encoded}`)).toContain(
    encoded,
  );
  expect(messageOf(encoded)).not.toContain(encoded.slice(0, 401));
});

test.each([
  ['InvalidBlockDeviceMapping', 'Invalid device name /dev/nvme1n1', 'spec.nonRootVolumes', false],
  ['InvalidBlockDeviceMapping', "The device '/dev/sda1' is used in more than one mapping", 'spec.rootVolume', false],
  ['InvalidBlockDeviceMapping', "Volume of size 8GB is smaller than snapshot 'snap-1'", 'spec.rootVolume', false],
  ['InvalidBlockDeviceMapping', 'Too many volumes', 'spec', false],
  ['InvalidParameterValue', "Invalid value '/dev/sdzz' for unixDevice", 'spec.nonRootVolumes', false],
  ['InvalidParameterValue', 'Invalid IAM Instance Profile name', 'spec.iamInstanceProfile', true],
  ['InvalidGroup.NotFound', "The security group 'sg-1' does not exist", 'cluster.securityGroups.node', true],
  ['InvalidGroup.NotFound', "The security group 'sg-12' does not exist", 'spec.additionalSecurityGroups', true],
  ['InvalidKeyPair.NotFound', "The key pair 'shared' does not exist", 'cluster.sshKeyName', true],
  ['InvalidKeyPair.NotFound', "The key pair 'own' does not exist", 'spec.sshKeyName', true],
  ['InvalidSubnetID.NotFound', '', 'spec.subnet', true],
  ['InvalidPlacementGroup.Unknown', '', 'spec.placementGroupName', true],
  ['InvalidNetworkInterface.InUse', '', 'spec.networkInterfaces', false],
])('a launch refused with %s (%s) blames %s, and is worth a wait: %s', (code, text, path, isWorthAWait) => {
  const error = new AwsError('ec2:RunInstances', code, text, { status: 400 });
  const { problems } = launchFailure(error, { securityGroups: { node: 'sg-1' }, sshKeyName: 'shared' }).details;
  expect([problems[0].path, mayBeTooNew(error)]).toEqual([path, isWorthAWait]);
});

test('a refused key is waited for until it has been refused for too long, and an expired one for ever', () => {
  vi.useFakeTimers({ toFake: ['Date'] });
  const keys = new RefusedKeys(1000);
  const classOf = (call, code) => keys.judge(call, new AwsError('ec2:RunInstances', code, '')).errorClass;
  const verdicts = () => [classOf('a', 'AuthFailure'), classOf('b', 'AuthFailure'), classOf('c', 'RequestExpired')];
  expect(verdicts()).toEqual(['credentials', 'credentials', 'credentials']);
  vi.advanceTimersByTime(1000);
  keys.accepted('b');
  expect(verdicts()).toEqual(['denied', 'credentials', 'credentials']);
});
