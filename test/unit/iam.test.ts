import { readdirSync, readFileSync } from 'node:fs';
import { describe, expect, test } from 'vitest';
import { featuresOf, IAM_FEATURES, iamPolicies } from '../../iam/policy.js';
import { chunkNames, objectKey, secretPrefix } from '../../model/stored-names.js';
import { CLUSTER, requestWith } from '../fixtures/validation.js';
import { actionFor, allows } from '../support/iam.js';

const ACTIVITIES = new URL('../../activities/', import.meta.url);
const read = (file) => readFileSync(new URL(file, ACTIVITIES), 'utf8');

const SERVICES = {
  'secrets-manager': 'secretsmanager',
  'elastic-load-balancing': 'elb',
  'elastic-load-balancing-v2': 'elbv2',
};

/** The IAM action of every SDK command that an activity imports. */
const imported = new Set(
  readdirSync(ACTIVITIES, { recursive: true })
    .filter((file) => file.endsWith('.ts'))
    .flatMap((file) => [...read(file).matchAll(/import \{([^}]*)\} from '@aws-sdk\/client-([\w-]+)'/g)])
    .flatMap(([, names, client]) =>
      [...names.matchAll(/(\w+)Command\b|paginate(\w+)/g)].flatMap(
        ([, command, paginated]) => actionFor(SERVICES[client] ?? client, command ?? paginated) ?? [],
      ),
    ),
);

const cluster = { ...CLUSTER, identity: { roleArn: 'arn:aws:iam::123456789012:role/installer' } };
const policies = iamPolicies({ features: IAM_FEATURES, cluster });
const actionsIn = (...documents) =>
  new Set(documents.flatMap(({ Statement }) => Statement.flatMap(({ Action }) => Action)));

describe("the worker's policy with every feature", () => {
  const granted = actionsIn(policies.worker, policies.assumeRole);

  test('has every command that the activities import', () => {
    expect(imported).toContain('ec2:RunInstances');
    expect([...imported].filter((action) => !granted.has(action))).toEqual([]);
  });

  test('has nothing else, but what AWS checks on the way', () => {
    expect([...granted].filter((action) => !imported.has(action) && !action.startsWith('kms:')).sort()).toEqual([
      'iam:CreateServiceLinkedRole',
      'iam:PassRole',
      's3:DeleteObjectVersion',
      'secretsmanager:TagResource',
      'ssm:AddTagsToResource',
    ]);
  });

  test("fits IAM's limits on a managed policy", () => {
    const sids = policies.worker.Statement.map(({ Sid }) => Sid);
    expect(new Set(sids).size).toBe(sids.length);
    expect(JSON.stringify(policies.worker).length).toBeLessThanOrEqual(6144);
  });
});

test("a cluster's policies reach its own resources, and not another cluster's", () => {
  const accessesTo = (name) => {
    const owner = { cluster: name, machine: 'm0', incarnation: 'a1' };
    const [secret] = chunkNames(secretPrefix('secrets-manager', owner), 1);
    const [parameter] = chunkNames(secretPrefix('ssm-parameter-store', owner), 1);
    const [secretArn, parameterArn] = [
      `arn:aws:secretsmanager:us-west-2:1:secret:${secret}-AbCdEf`,
      `arn:aws:ssm:us-west-2:1:parameter${parameter}`,
    ];
    const objectArn = `arn:aws:s3:::data/${objectKey('node', owner)}`;
    const context = { 'aws:ResourceTag/millwright/cluster': name };
    return [
      ['worker', 'ec2:TerminateInstances', 'arn:aws:ec2:us-west-2:1:instance/i-1'],
      ['worker', 'ec2:ReleaseAddress', 'arn:aws:ec2:us-west-2:1:elastic-ip/eipalloc-1'],
      ['worker', 'secretsmanager:DeleteSecret', secretArn],
      ['worker', 'ssm:DeleteParameters', parameterArn],
      ['worker', 's3:DeleteObject', objectArn],
      ['instance', 'secretsmanager:GetSecretValue', secretArn],
      ['instance', 'ssm:GetParameter', parameterArn],
      ['instance', 's3:GetObject', objectArn],
    ].map(([who, action, resource]) => allows(policies[who], { action, resource, context }));
  };
  expect(accessesTo('prod')).toEqual(Array(8).fill(true));
  expect(accessesTo('prod-2')).toEqual(Array(8).fill(false));
});

test("the instances' policy has just the calls of the fetcher", () => {
  const { instance } = iamPolicies({ features: ['secrets-manager', 'ssm-parameter-store'] });
  const calls = [...read('../bootstrap/fetcher.py').matchAll(/lambda name: \("(\w+)"/g)].map(([, call]) => call);
  expect([...actionsIn(instance)].map((action) => action.split(':')[1]).sort()).toEqual(calls.sort());
});

test('instances that get a presigned URL need no policy', () => {
  const s3Bucket = { name: 'data', kmsKeyId: 'alias/data', presignedURLDuration: '1h' };
  expect(iamPolicies({ features: ['s3', 'kms'], cluster: { s3Bucket } }).instance).toBeUndefined();
});

test.each([
  ['us-west-2', 'aws'],
  ['cn-north-1', 'aws-cn'],
  ['us-gov-west-1', 'aws-us-gov'],
  ['us-isob-east-1', 'aws-iso-b'],
])('in %s, every ARN is in the partition %s', (region, partition) => {
  const regional = { ...CLUSTER, region, controlPlaneClassicLoadBalancers: ['api'] };
  const text = JSON.stringify(iamPolicies({ features: IAM_FEATURES, cluster: regional }));
  expect(new Set(text.match(/arn:[^:]*/g))).toEqual(new Set([`arn:${partition}`]));
});

test.each([
  [{}, ['secrets-manager']],
  [{ fallbacks: [{ marketType: 'Spot' }] }, ['secrets-manager', 'spot']],
  [{ spec: { ignition: {}, ami: { id: 'ami-1', eksLookupType: 'AmazonLinux' } } }, ['s3']],
  [{ adopt: true, spec: { ami: {}, iamInstanceProfile: 'nodes', elasticIpPool: {} } }, ['adopt']],
])('a machine with %j uses %j', (changes, features) => {
  expect(featuresOf({}, [requestWith(changes)])).toEqual([...features, 'search']);
});
