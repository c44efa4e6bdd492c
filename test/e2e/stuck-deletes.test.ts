import { describe, expect, test } from 'vitest';
import { denyOnBucket, outcomesOf } from '../support/outcomes.js';
import { request } from '../support/requests.js';
import { useRig } from '../support/use-rig.js';
import { failureOf } from '../support/waiting.js';

const rig = useRig({ MILLWRIGHT_LOG_LEVEL: 'debug' });

const held = async (kind) => (await rig.holdings()).find((holding) => holding.kind === kind).id;
const keyIn = (Bucket) => async () => ({ Bucket, Key: (await held('object')).replace(`s3://${Bucket}/`, '') });

describe('what is already gone', () => {
  /** Deletes the machine, and checks that the worker said nothing above debug. */
  async function deleteQuietly(cluster) {
    const logged = rig.worker.lines().length;
    const operation = await rig.millwright.start('deleteMachine', { cluster, name: 'm0' });
    const report = await operation.result();
    const lines = rig.worker.lines().slice(logged);
    expect(lines.length).toBeGreaterThan(0);
    expect(lines.filter(({ level }) => level !== 'debug')).toEqual([]);
    return { report, history: await rig.temporal.workflow.getHandle(operation.workflowId).fetchHistory() };
  }

  test('a machine whose bootstrap object is gone is deleted', async () => {
    const cluster = rig.cluster();
    await rig.millwright.createMachine(request(cluster));
    await rig.aws.s3.deleteObject(await keyIn(cluster.s3Bucket.name)());

    const { report } = await deleteQuietly(cluster);
    expect(outcomesOf(report)).toEqual(['instance deleted', 'object deleted']);
    expect(await rig.kinds()).toEqual(['bucket']);
  });

  test('a machine whose whole bucket is gone is deleted, with one attempt that the retry policy ends', async () => {
    const cluster = rig.cluster();
    await rig.millwright.createMachine(request(cluster));
    await rig.aws.s3.deleteObject(await keyIn(cluster.s3Bucket.name)());
    await rig.aws.s3.deleteBucket({ Bucket: cluster.s3Bucket.name });

    const { report, history } = await deleteQuietly(cluster);
    expect(outcomesOf(report)).toEqual(['instance deleted', 'object already-gone']);
    expect(rig.proxy.count('DeleteObject')).toBe(1);
    const scheduled = history.events
      .map((event) => event.activityTaskScheduledEventAttributes)
      .find((activity) => activity?.activityType.name === 'deleteBootstrapData');
    expect(scheduled.retryPolicy.nonRetryableErrorTypes).toContain('NotFound');
    expect(await rig.kinds()).toEqual([]);
  });

  test.each([
    ['secret', 'secrets-manager', 'DeleteSecret', 'ResourceNotFoundException'],
    ['parameter', 'parameter-store', 'DeleteParameters', 'ParameterNotFound'],
    ['object', 'ignition-s3', 'DeleteObject', 'NoSuchKey'],
  ])('NotFound for a %s is success', async (kind, store, action, error) => {
    const cluster = rig.cluster();
    await rig.millwright.createMachine(request(cluster, { store }));
    rig.proxy.inject({ action, times: Infinity, fault: { error, status: 404 } });

    expect(outcomesOf((await deleteQuietly(cluster)).report)).toEqual(['instance deleted', `${kind} already-gone`]);
    expect(rig.proxy.count(action)).toBe(1);
  });

  test('an instance, address, host and target group that were all removed by hand', async () => {
    const VpcId = (await rig.aws.ec2.describeSubnets({ SubnetIds: [rig.network.subnets[0].id] })).Subnets[0].VpcId;
    const { TargetGroups } = await rig.aws.elbv2.createTargetGroup({ Name: 'gone', Port: 1, Protocol: 'TCP', VpcId });
    const [{ TargetGroupArn }] = TargetGroups;
    const cluster = rig.cluster({ controlPlaneTargetGroups: [{ arn: TargetGroupArn }] });
    const spec = { publicIP: true, elasticIpPool: {}, tenancy: 'host', dynamicHostAllocation: {} };
    const { instanceId } = await rig.millwright.createMachine(
      request(cluster, { role: 'control-plane', store: 'ignition-inline', spec }),
    );
    await rig.aws.ec2.terminateInstances({ InstanceIds: [instanceId] });
    await rig.aws.elbv2.deleteTargetGroup({ TargetGroupArn });
    await rig.aws.ec2.releaseAddress({ AllocationId: await held('address') });
    await rig.aws.ec2.releaseHosts({ HostIds: [await held('host')] });

    expect(outcomesOf((await deleteQuietly(cluster)).report).sort()).toEqual([
      'address already-gone',
      'host already-gone',
      'instance already-gone',
      'target already-gone',
    ]);
  });
});

describe('a policy that forbids deleting S3 objects', () => {
  test.each([
    ['bestEffortDeleteObjects', { s3Bucket: { bestEffortDeleteObjects: true } }],
    ['preserveBootstrapIgnition', { preserveBootstrapIgnition: true }],
    ['bestEffortDeleteIgnition', { bestEffortDeleteIgnition: true }],
  ])('with %s, the object is tried and reported as left behind, and the delete succeeds', async (_, flag) => {
    const cluster = rig.cluster(flag);
    await rig.millwright.createMachine(request(cluster));
    await denyOnBucket(rig, cluster.s3Bucket.name, ['s3:DeleteObject']);

    const report = await rig.millwright.deleteMachine({ cluster, name: 'm0' });
    expect(outcomesOf(report)).toEqual(['instance deleted', 'object left-behind']);
    expect(report.resources[1]).toMatchObject({
      id: await held('object'),
      reason: expect.stringContaining('s3:Delete'),
    });
    expect(rig.proxy.count('DeleteObject')).toBe(1);
    expect(await rig.kinds()).toEqual(['bucket', 'object']);
  });

  test('best effort also covers an S3 that keeps failing', async () => {
    const cluster = rig.cluster({ preserveBootstrapIgnition: true });
    await rig.millwright.createMachine(request(cluster));
    rig.proxy.inject({ action: 'DeleteObject', times: Infinity, fault: '500' });

    const report = await rig.millwright.deleteMachine({ cluster, name: 'm0' });
    expect(outcomesOf(report)).toEqual(['instance deleted', 'object left-behind']);
    expect(rig.proxy.count('DeleteObject')).toBe(3);
  });

  test('best effort never covers the instance', async () => {
    const cluster = rig.cluster({ preserveBootstrapIgnition: true, bestEffortDeleteSecrets: true });
    await rig.millwright.createMachine(request(cluster));
    rig.proxy.inject({ action: 'TerminateInstances', fault: 'denied' });

    const error = await failureOf(rig.millwright.deleteMachine({ cluster, name: 'm0' }));
    expect(error.type).toBe('CleanupIncomplete');
    expect(outcomesOf(error.details.cleanup)).toEqual(['instance left-behind', 'object deleted']);
  });

  test('without best effort the instance still goes, the delete fails, and running it again finishes', async () => {
    const cluster = rig.cluster();
    await rig.millwright.createMachine(request(cluster));
    await denyOnBucket(rig, cluster.s3Bucket.name, ['s3:DeleteObject']);

    const error = await failureOf(rig.millwright.deleteMachine({ cluster, name: 'm0' }));
    expect(error).toMatchObject({ type: 'CleanupIncomplete', message: expect.stringContaining(await held('object')) });
    expect(outcomesOf(error.details.cleanup)).toEqual(['instance deleted', 'object left-behind']);
    expect(await rig.kinds()).toEqual(['bucket', 'object']);

    await rig.aws.s3.deleteBucketPolicy({ Bucket: cluster.s3Bucket.name });
    expect(outcomesOf(await rig.millwright.deleteMachine({ cluster, name: 'm0' }))).toEqual(['object deleted']);
    expect(await rig.kinds()).toEqual(['bucket']);
  });

  test('the name is free although its object is left, and the next delete removes both objects', async () => {
    const cluster = rig.cluster();
    const first = await rig.millwright.createMachine(request(cluster));
    rig.proxy.inject({ action: 'DeleteObject', fault: 'denied' });
    await failureOf(rig.millwright.deleteMachine({ cluster, name: 'm0' }));

    const second = await rig.millwright.createMachine(request(cluster, { spec: { instanceType: 'm5.xlarge' } }));
    expect(second.instanceId).not.toBe(first.instanceId);
    await rig.millwright.deleteMachine({ cluster, name: 'm0' });
    expect(await rig.kinds()).toEqual(['bucket']);
  });
});

describe('insecureSkipSecretsManager', () => {
  test('neither create nor delete calls a store', async () => {
    const cluster = rig.cluster();
    await rig.millwright.createMachine(request(cluster, { store: 'cloud-init-inline' }));
    await rig.millwright.completeBootstrap({ cluster, name: 'm0' });
    await rig.millwright.deleteMachine({ cluster, name: 'm0' });

    expect(rig.proxy.calls.filter(({ service }) => !['ec2', 'sts'].includes(service))).toEqual([]);
    expect(await rig.kinds()).toEqual([]);
  });

  test('together with a backend it is refused at the start', async () => {
    const cloudInit = { insecureSkipSecretsManager: true, secureSecretsBackend: 'secrets-manager' };
    const create = await rig.startRaw(
      'createMachine',
      request(rig.cluster(), { store: 'secrets-manager', spec: { cloudInit } }),
    );

    const { cause } = await failureOf(create.result());
    expect(cause.type).toBe('InvalidRequest');
    expect(cause.details[0].problems.map(({ path }) => path)).toEqual(['spec.cloudInit.secureSecretsBackend']);
    expect(rig.proxy.calls).toEqual([]);
  });
});
