import { describe, expect, test } from 'vitest';
import { tagsOf } from '../support/account.js';
import { outcomesOf } from '../support/outcomes.js';
import { request } from '../support/requests.js';
import { useRig } from '../support/use-rig.js';
import { failureOf, untilProgress } from '../support/waiting.js';

const rig = useRig();

const PROFILES = { controlPlaneIAMInstanceProfile: 'masters', nodesIAMInstanceProfiles: ['nodes', 'gpu-nodes'] };
const READ_BY_ROLE = { ...PROFILES, presignedURLDuration: undefined };

async function expectSecured(cluster) {
  const { s3 } = rig.aws;
  const Bucket = cluster.s3Bucket.name;
  const role = (name) => `arn:aws:iam::${rig.account}:role/${name}`;
  expect(tagsOf({ Tags: (await s3.getBucketTagging({ Bucket })).TagSet })).toMatchObject({
    'millwright/cluster': cluster.name,
    [`kubernetes.io/cluster/${cluster.name}`]: 'owned',
  });
  expect((await s3.getBucketEncryption({ Bucket })).ServerSideEncryptionConfiguration.Rules).toMatchObject([
    { ApplyServerSideEncryptionByDefault: { SSEAlgorithm: 'AES256' } },
  ]);
  const { PublicAccessBlockConfiguration: blocks } = await s3.getPublicAccessBlock({ Bucket });
  expect(Object.values(blocks)).toEqual([true, true, true, true]);
  expect(JSON.parse((await s3.getBucketPolicy({ Bucket })).Policy).Statement).toMatchObject([
    {
      Action: 's3:GetObject',
      Principal: { AWS: [role('masters')] },
      Resource: `arn:aws:s3:::${Bucket}/control-plane/*`,
    },
    {
      Action: 's3:GetObject',
      Principal: { AWS: [role('nodes'), role('gpu-nodes')] },
      Resource: `arn:aws:s3:::${Bucket}/node/*`,
    },
  ]);
}

const createAll = (cluster, ...names) =>
  Promise.all(names.map((name) => rig.millwright.createMachine(request(cluster, { name }))));

describe('the bucket', () => {
  test('is made once under concurrent creates, and secured before any object is stored', async () => {
    const cluster = rig.cluster({ s3Bucket: READ_BY_ROLE });
    await createAll(cluster, 'a', 'b', 'c');

    await expectSecured(cluster);
    const actions = rig.proxy.calls.map(({ action }) => action);
    expect(rig.proxy.count('CreateBucket')).toBe(1);
    expect(actions.indexOf('PutObject')).toBeGreaterThan(actions.lastIndexOf('PutBucketPolicy'));
  });

  test('is finished by the next create when its workflow ends between making and tagging it', async () => {
    const cluster = rig.cluster({ s3Bucket: READ_BY_ROLE });
    const record = rig.temporal.workflow.getHandle(`millwright/bucket/${rig.account}/${cluster.s3Bucket.name}`);
    const crash = rig.proxy.inject({ action: 'CreateBucket', fault: { after: () => record.terminate() } });
    await createAll(cluster, 'a');

    expect(crash.hits).toBe(1);
    await expectSecured(cluster);
    await rig.millwright.deleteCluster({ cluster });
    expect(await rig.kinds()).toEqual([]);
  });

  test('is not kept if it cannot be secured', async () => {
    rig.proxy.inject({ action: 'PutBucketTagging', fault: 'denied' });
    const error = await failureOf(createAll(rig.cluster(), 'a'));

    expect(error).toMatchObject({ type: 'AccessDenied', message: expect.stringContaining('PutBucketTagging') });
    expect(await rig.kinds()).toEqual([]);
  });

  test('is made although an organisation denies the calls that set what a new bucket already has', async () => {
    const denials = ['PutPublicAccessBlock', 'PutBucketEncryption'].map((action) =>
      rig.proxy.inject({ action, fault: 'denied', times: Infinity }),
    );
    await createAll(rig.cluster(), 'a');
    expect(denials.map(({ hits }) => hits)).toEqual([1, 1]);
    expect(await rig.kinds()).toEqual(['bucket', 'instance', 'object']);
  });

  test("is an InvalidRequest if its name is another account's", async () => {
    rig.proxy.inject({ action: 'CreateBucket', fault: { error: 'BucketAlreadyExists', status: 409 } });
    const error = await failureOf(createAll(rig.cluster(), 'a'));

    expect(error.message).toContain('taken by another account');
    expect(error).toMatchObject({ type: 'InvalidRequest', details: { problems: [{ path: 'cluster.s3Bucket.name' }] } });
    expect(await rig.kinds()).toEqual([]);
  });

  test('that was already there gets our objects added and removed, and nothing else', async () => {
    const cluster = rig.cluster({ s3Bucket: READ_BY_ROLE });
    const Bucket = cluster.s3Bucket.name;
    await rig.aws.s3.createBucket({ Bucket });
    await rig.aws.s3.putObject({ Bucket, Key: 'node/a', Body: 'theirs' });
    const before = await rig.holdings();

    await createAll(cluster, 'a');
    const report = await rig.millwright.deleteCluster({ cluster });
    expect(report.warnings).toEqual([expect.stringContaining('did not make it')]);
    expect(await rig.holdings()).toEqual(before);
    const writes = rig.proxy.calls.filter(({ service, write }) => service === 's3' && write);
    expect(writes.map(({ action }) => action)).toEqual(['PutObject', 'DeleteObject']);
  });
});

describe("the bucket's policy", () => {
  const readBy = (cluster, profiles) => ({ ...cluster, s3Bucket: { name: cluster.s3Bucket.name, ...profiles } });

  async function readersOf({ s3Bucket }) {
    const { Policy = '{"Statement":[]}' } = await rig.aws.s3
      .getBucketPolicy({ Bucket: s3Bucket.name })
      .catch((error) => {
        if (error.name !== 'NoSuchBucketPolicy') throw error;
        return {};
      });
    return JSON.parse(Policy).Statement.flatMap(({ Principal, Resource }) =>
      [Principal.AWS].flat().map((arn) => `${Resource.split('/')[1]} ${arn.split(':role/')[1]}`),
    );
  }

  test('names no role when URLs are presigned', async () => {
    rig.proxy.configure({ missingRoles: ['masters'] });
    const cluster = rig.cluster({ s3Bucket: PROFILES });
    await createAll(cluster, 'a');
    expect(await readersOf(cluster)).toEqual([]);
  });

  test("names a profile's real role, or one of the profile's name if IAM may not be asked", async () => {
    const { iam } = rig.aws;
    await iam.createRole({ RoleName: 'kubelet', Path: '/k8s/', AssumeRolePolicyDocument: '{}' });
    await iam.createInstanceProfile({ InstanceProfileName: 'workers' });
    await iam.addRoleToInstanceProfile({ InstanceProfileName: 'workers', RoleName: 'kubelet' });
    const [first, second, third] = [1, 2, 3].map(() =>
      readBy(rig.cluster(), { nodesIAMInstanceProfiles: ['workers'] }),
    );

    await createAll(first, 'a');
    rig.proxy.inject({ action: 'GetInstanceProfile', fault: 'denied' });
    await createAll(second, 'a');
    rig.proxy.inject({ action: 'GetInstanceProfile', fault: 'unknown-key', times: Infinity });
    await createAll(third, 'a');
    expect(await Promise.all([first, second, third].map(readersOf))).toEqual([
      ['node k8s/kubelet'],
      ['node workers'],
      ['node workers'],
    ]);
  });

  test("keeps every caller's grants, and drops those of roles that are gone", async () => {
    const cluster = rig.cluster();
    const Bucket = cluster.s3Bucket.name;
    await createAll(readBy(cluster, { controlPlaneIAMInstanceProfile: 'first' }), 'a');
    const Policy = JSON.parse((await rig.aws.s3.getBucketPolicy({ Bucket })).Policy);
    Policy.Statement[0].Principal.AWS.push('AROADELETEDROLE');
    await rig.aws.s3.putBucketPolicy({ Bucket, Policy: JSON.stringify(Policy) });
    await Promise.all([
      createAll(readBy(cluster, { nodesIAMInstanceProfiles: ['cpu'] }), 'b'),
      createAll(readBy(cluster, { controlPlaneIAMInstanceProfile: 'second', nodesIAMInstanceProfiles: ['gpu'] }), 'c'),
      createAll(cluster, 'd'),
    ]);
    expect((await readersOf(cluster)).sort()).toEqual([
      'control-plane first',
      'control-plane second',
      'node cpu',
      'node gpu',
    ]);
  });
});

describe('deleteBootstrapBucket', () => {
  test('spares a bucket whose tags it may not read, and succeeds', async () => {
    const cluster = rig.cluster();
    await rig.aws.s3.createBucket({ Bucket: cluster.s3Bucket.name });
    rig.proxy.inject({ action: 'GetBucketTagging', times: Infinity, fault: 'denied' });
    await createAll(cluster, 'a');

    const report = await rig.millwright.deleteBootstrapBucket({ cluster });
    expect(outcomesOf(report)).toEqual(['object deleted', 'bucket left-behind']);
    expect(rig.proxy.count('DeleteBucket')).toBe(0);
  });

  test('removes every version and the bucket, and leaves the machines running', async () => {
    const cluster = rig.cluster();
    const Bucket = cluster.s3Bucket.name;
    await createAll(cluster, 'a');
    await rig.aws.s3.putBucketVersioning({ Bucket, VersioningConfiguration: { Status: 'Enabled' } });
    await createAll(cluster, 'b');

    const report = await rig.millwright.deleteBootstrapBucket({ cluster });
    expect(outcomesOf(report)).toEqual(['object deleted', 'object deleted', 'bucket deleted']);
    expect(await rig.kinds()).toEqual(['instance', 'instance']);
    expect(outcomesOf(await rig.millwright.deleteBootstrapBucket({ cluster }))).toEqual(['bucket already-gone']);

    await createAll(cluster, 'c');
    expect(await rig.kinds()).toEqual(['bucket', 'instance', 'instance', 'instance', 'object']);
  });

  test('also removes the data of a machine that was made after its search', async () => {
    const cluster = rig.cluster();
    await createAll(cluster, 'a');
    rig.proxy.inject({ action: 'DeleteBucket', fault: { before: () => createAll(cluster, 'b') } });

    const report = await rig.millwright.deleteBootstrapBucket({ cluster });
    expect(outcomesOf(report).sort()).toEqual(['bucket deleted', 'object deleted', 'object deleted']);
    expect(await rig.kinds()).toEqual(['instance', 'instance']);
  });

  test('is a Conflict if a launch that began after its search still needs the bucket', async () => {
    const cluster = rig.cluster();
    await createAll(cluster, 'a');
    rig.faults.noCapacity();
    let create;
    async function startLaunch() {
      create = await rig.millwright.start('createMachine', request(cluster, { name: 'late' }));
      await untilProgress(create, /no capacity/);
    }
    rig.proxy.inject({ action: 'DeleteBucket', fault: { before: startLaunch } });

    const error = await failureOf(rig.millwright.deleteBootstrapBucket({ cluster }));
    rig.proxy.configure({ capacity: [] });
    await create.result();
    expect(error).toMatchObject({ type: 'Conflict', message: expect.stringContaining('late must still boot') });
    expect(await rig.kinds()).toEqual(['bucket', 'instance', 'instance', 'object']);
  });

  test('takes no data from another cluster that shares the bucket', async () => {
    const cluster = rig.cluster();
    const neighbour = { ...cluster, name: `${cluster.name}-2` };
    await createAll(cluster, 'a');
    await createAll(neighbour, 'a');

    const report = await rig.millwright.deleteBootstrapBucket({ cluster });
    expect(outcomesOf(report)).toEqual(['object deleted', 'bucket left-behind']);
    const objects = (await rig.holdings()).filter(({ kind }) => kind === 'object');
    expect(objects).toEqual([{ kind: 'object', id: expect.stringContaining(`/${neighbour.name}/`) }]);
  });

  test('fails with CleanupIncomplete when a delete is denied, unless best effort applies', async () => {
    const cluster = rig.cluster();
    await createAll(cluster, 'a');
    rig.proxy.inject({ action: 'DeleteBucket', times: Infinity, fault: 'denied' });

    const error = await failureOf(rig.millwright.deleteBootstrapBucket({ cluster }));
    expect(error).toMatchObject({ type: 'CleanupIncomplete', details: { awsCode: 'AccessDenied' } });
    const report = await rig.millwright.deleteBootstrapBucket({
      cluster: { ...cluster, bestEffortDeleteIgnition: true },
    });
    expect(outcomesOf(report)).toEqual(['bucket left-behind']);
  });
});
