import { randomInt } from 'node:crypto';
import { STS } from '@aws-sdk/client-sts';
import { afterEach, beforeEach, inject } from 'vitest';
import { startProxy } from '../../testing/proxy/index.js';
import { awsAt, IMAGE, REGION } from './account.js';

// For the tests of the proxy itself. These are replaced before each test.
export let proxy, account, aws, ec2, sts, subnets;

/** Gives each test a new, empty account behind a proxy of its own. */
export function useProxy() {
  beforeEach(async () => {
    account = String(randomInt(1e11, 1e12));
    proxy = await startProxy(inject('servers').motoEndpoint, { account });
    aws = awsAt(proxy.endpoint);
    ec2 = aws.ec2;
    sts = new STS({ endpoint: proxy.endpoint, region: REGION, maxAttempts: 1, credentials: ec2.config.credentials });
    subnets = (await awsAt(proxy.directEndpoint).ec2.describeSubnets({})).Subnets;
  });
  afterEach(() => proxy.stop());
}

/** `ok`, or the error's name. */
export const outcome = (call) =>
  call.then(
    () => 'ok',
    (error) => error.name,
  );

export const run = (overrides = {}) =>
  ec2.runInstances({ ImageId: IMAGE, InstanceType: 'm5.large', MinCount: 1, MaxCount: 1, ...overrides });

export const launch = async (overrides = {}) => (await run(overrides)).Instances[0].InstanceId;

export const find = async (query, client = ec2) =>
  (await client.describeInstances(query)).Reservations.flatMap(({ Instances }) => Instances);

export const tagged = (ResourceType, tags) => ({
  ResourceType,
  Tags: Object.entries(tags).map(([Key, Value]) => ({ Key, Value })),
});

export const filter = (Name, ...Values) => ({ Filters: [{ Name, Values }] });

export const terminate = (...InstanceIds) => ec2.terminateInstances({ InstanceIds });
