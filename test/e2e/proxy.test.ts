import { randomUUID } from 'node:crypto';
import { setTimeout as sleep } from 'node:timers/promises';
import { GetObjectCommand } from '@aws-sdk/client-s3';
import { getSignedUrl } from '@aws-sdk/s3-request-presigner';
import { expect, inject, test } from 'vitest';
import { startProxy } from '../../testing/proxy/index.js';
import { awsAt, IMAGE } from '../support/account.js';
import { account, aws, ec2, find, launch, outcome, proxy, run, sts, subnets, useProxy } from '../support/use-proxy.js';

useProxy();

async function newBucket() {
  const Bucket = randomUUID();
  await aws.s3.createBucket({ Bucket });
  return Bucket;
}

test('logs each call under its service and operation', async () => {
  const early = proxy.waitFor('RunInstances');
  const Bucket = await newBucket();
  await aws.s3.putObject({ Bucket, Key: 'node/a b', Body: 'data' });
  await aws.s3.listObjectVersions({ Bucket });
  await outcome(aws.s3.getBucketTagging({ Bucket }));
  await run({ Placement: { Tenancy: 'dedicated' } });
  await aws.ssm.putParameter({ Name: '/a', Value: 'b', Type: 'String' });
  await aws.elb.describeLoadBalancers({});
  await aws.elbv2.describeLoadBalancers({});

  expect(proxy.calls).toMatchObject([
    { service: 's3', action: 'CreateBucket', write: true, status: 200, region: 'us-east-1', accessKeyId: 'tester' },
    { action: 'PutObject', params: { bucket: Bucket, key: 'node/a b' } },
    { action: 'ListObjectVersions', write: false },
    { action: 'GetBucketTagging', status: 404, code: 'NoSuchTagSet' },
    { service: 'ec2', action: 'RunInstances', params: { 'Placement.Tenancy': 'dedicated' } },
    { service: 'ssm', action: 'PutParameter', params: { Name: '/a' } },
    { service: 'elb' },
    { service: 'elbv2' },
  ]);
  expect(await early).toBe(await proxy.waitFor((call) => call.service === 'ec2'));
  expect(proxy.count('DescribeLoadBalancers')).toBe(2);
});

test('keeps accounts apart', async () => {
  const other = await startProxy(inject('servers').motoEndpoint, { account: '000000000001' });
  await Promise.all([launch(), newBucket(), aws.secrets.createSecret({ Name: 'a', SecretString: 'b' })]);
  await aws.ssm.putParameter({ Name: '/a', Value: 'b', Type: 'String' });
  await aws.elbv2.createTargetGroup({ Name: 'api', Protocol: 'TCP', Port: 6443, VpcId: subnets[0].VpcId });
  await aws.elb.createLoadBalancer({
    LoadBalancerName: 'api',
    Subnets: [subnets[0].SubnetId],
    Listeners: [{ Protocol: 'TCP', LoadBalancerPort: 6443, InstancePort: 6443 }],
  });
  const holdings = async ({ ec2, s3, secrets, ssm, elbv2, elb }) =>
    [
      await find({}, ec2),
      (await s3.listBuckets({})).Buckets,
      (await secrets.listSecrets({})).SecretList,
      (await ssm.describeParameters({})).Parameters,
      (await elbv2.describeTargetGroups({})).TargetGroups,
      (await elb.describeLoadBalancers({})).LoadBalancerDescriptions,
    ].map((list) => list?.length ?? 0);

  expect(await holdings(aws)).toEqual([1, 1, 1, 1, 1, 1]);
  expect(await holdings(awsAt(other.endpoint))).toEqual([0, 0, 0, 0, 0, 0]);
  expect((await sts.getCallerIdentity({})).Account).toBe(account);
  await other.stop();
});

test("injects errors in each service's own words", async () => {
  const answers = async (fault) => {
    const injected = proxy.inject({ fault, times: Infinity });
    const calls = [
      ec2.describeSubnets({}),
      aws.s3.listBuckets({}),
      aws.ssm.describeParameters({}),
      sts.getCallerIdentity({}),
    ];
    const names = await Promise.all(calls.map(outcome));
    injected.remove();
    return names.join(' ');
  };
  expect(await answers('500')).toBe('InternalError InternalError InternalServerError InternalFailure');
  expect(await answers('throttle')).toBe('RequestLimitExceeded SlowDown ThrottlingException Throttling');
  expect(await answers('denied')).toBe('UnauthorizedOperation AccessDenied AccessDeniedException AccessDenied');
  expect(await answers('expired')).toBe('RequestExpired ExpiredToken ExpiredTokenException ExpiredToken');
});

test('strikes only the calls that were chosen', async () => {
  const injected = proxy.inject({
    action: 'RunInstances',
    skip: 1,
    fault: { error: 'InsufficientInstanceCapacity' },
  });
  await ec2.describeSubnets({});
  expect([await outcome(run()), await outcome(run()), await outcome(run())]).toEqual([
    'ok',
    'InsufficientInstanceCapacity',
    'ok',
  ]);
  expect(await injected.hit).toMatchObject({ status: 500, fault: 'error' });
  expect(injected.hits).toBe(1);
});

test('applies a call whose reply is lost, and not one that hangs', async () => {
  proxy.inject({ fault: 'lose-reply' });
  await expect(run()).rejects.toMatchObject({ code: 'ECONNRESET' });
  const { hit } = proxy.inject({ fault: 'hang' });
  const hung = outcome(run());
  await hit;
  expect(await Promise.race([hung, sleep(100, 'unanswered')])).toBe('unanswered');
  await proxy.reset();
  expect(await hung).not.toBe('ok');
  expect(proxy.launches).toHaveLength(1);
  expect(proxy.calls).toEqual([]);
});

test('runs hooks before and after a call is applied', async () => {
  const launched = [];
  const note = async () => launched.push(await sleep(20, proxy.launches.length));
  proxy.inject({ fault: { before: note } });
  proxy.inject({ fault: { after: note } });
  await run();
  await run();
  expect(launched).toEqual([0, 2]);
});

test('refuses connections while unreachable', async () => {
  await proxy.unreachable(true);
  await expect(run()).rejects.toMatchObject({ code: 'ECONNREFUSED' });
  await proxy.unreachable(false);
  expect(await outcome(run())).toBe('ok');
});

test('throttles each region by itself', async () => {
  proxy.configure({ rateLimits: true });
  const burst = await Promise.all(Array.from({ length: 20 }, () => outcome(run())));
  expect(new Set(burst)).toEqual(new Set(['ok', 'RequestLimitExceeded']));
  expect(proxy.launches.length).toBeGreaterThanOrEqual(5);
  const elsewhere = awsAt(proxy.endpoint, 'eu-west-1').ec2;
  expect(await outcome(elsewhere.runInstances({ ImageId: IMAGE, MinCount: 1, MaxCount: 1 }))).toBe('ok');
  await sleep(500);
  expect(await outcome(run())).toBe('ok');
});

test('limits secrets and parameters', async () => {
  const secret = (bytes) => outcome(aws.secrets.createSecret({ Name: 'a', SecretBinary: Buffer.alloc(bytes) }));
  const parameter = (bytes) =>
    outcome(aws.ssm.putParameter({ Name: '/a', Type: 'SecureString', Value: 'x'.repeat(bytes) }));
  expect([await secret(65_537), await secret(65_536)]).toEqual(['ValidationException', 'ok']);
  expect([await parameter(4097), await parameter(4096)]).toEqual(['ValidationException', 'ok']);
});

test('honours conditional puts and the expiry of presigned URLs', async () => {
  const object = { Bucket: await newBucket(), Key: 'config' };
  const put = (Body) => outcome(aws.s3.putObject({ ...object, Body, IfNoneMatch: '*' }));
  const get = async (signingDate) =>
    fetch(await getSignedUrl(aws.s3, new GetObjectCommand(object), { expiresIn: 60, signingDate }));
  expect([await put('first'), await put('second')]).toEqual(['ok', 'PreconditionFailed']);
  expect((await aws.s3.headObject(object)).ContentLength).toBe(5);
  expect(await (await get(new Date())).text()).toBe('first');
  expect((await get(new Date(Date.now() - 61_000))).status).toBe(403);
});
