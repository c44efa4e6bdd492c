import { createHash, randomBytes } from 'node:crypto';
import { afterAll, beforeAll, beforeEach, describe, expect, test } from 'vitest';
import { objectAt, recordBeside } from '../../activities/stores/snapshots.js';
import { caCertHashOf } from '../../bootstrap/kubeadm/keys.js';
import { freePort } from '../../testing/servers/ports.js';
import { type ControlPlane, REVISION, startControlPlane } from '../support/control-plane.js';
import { bare, idsOf, masters } from '../support/fleets.js';
import { KUBEADM_SUCCEEDED, kubeadmCluster, kubeadmMaster } from '../support/kubeadm-machines.js';
import { launchesOf } from '../support/outcomes.js';
import { machine, request } from '../support/requests.js';
import { useRig } from '../support/use-rig.js';
import { failureOf, until } from '../support/waiting.js';
import { RETIREMENT, watched } from '../support/watch.js';

const metricsAddress = `127.0.0.1:${await freePort()}`;
const rig = useRig({ MILLWRIGHT_HTTP_ADDRESS: metricsAddress });
const Bucket = `snapshots-${randomBytes(6).toString('hex')}`;
let plane: ControlPlane;

beforeAll(async () => {
  plane = await startControlPlane();
  await rig.aws.s3.createBucket({ Bucket });
});
beforeEach(() => {
  plane.reset();
  rig.proxy.configure({ newInstances: { console: KUBEADM_SUCCEEDED } });
});
afterAll(() => plane.stop());

const take = async (cluster) => (await rig.millwright.snapshotCluster({ cluster })).snapshot;
const listed = async (cluster) => (await rig.millwright.listSnapshots({ cluster })).snapshots;

const described = (snapshots = {}) => ({
  ...kubeadmCluster(rig, plane.kubernetes),
  snapshots: { s3Uri: `s3://${Bucket}/etcd`, ...snapshots },
});

/** The same cluster, with a folder that no other test has. */
const elsewhere = (cluster, snapshots = {}) => ({
  ...cluster,
  snapshots: { s3Uri: `s3://${Bucket}/${randomBytes(4).toString('hex')}`, ...snapshots },
});

const folderOf = ({ name, snapshots }) => objectAt(`${snapshots.s3Uri}/${name}/`);
const filesOf = ({ id }) => [`${id}.db`, `${id}.json`];
const read = async (s3Uri) =>
  Buffer.from(await (await rig.aws.s3.getObject(objectAt(s3Uri))).Body.transformToByteArray());

/** All that the folder is billed for: every version, and every upload. */
async function contentsOf(cluster) {
  const { Bucket, Key: Prefix } = folderOf(cluster);
  const { Versions = [], DeleteMarkers = [] } = await rig.aws.s3.listObjectVersions({ Bucket, Prefix });
  const { Uploads = [] } = await rig.aws.s3.listMultipartUploads({ Bucket, Prefix });
  const names = (some) => some.map(({ Key }) => Key.slice(Prefix.length));
  return [...names([...Versions, ...DeleteMarkers]), ...names(Uploads).map((name) => `upload ${name}`)].sort();
}

describe('on request', () => {
  let running;
  beforeAll(async () => {
    rig.proxy.configure({ newInstances: { console: KUBEADM_SUCCEEDED } });
    running = described({ kmsKeyId: 'alias/etcd' });
    await rig.millwright.createMachine({ cluster: running, ...kubeadmMaster() });
  });

  test("a cluster's name is enough to store etcd's own file, encrypted, in spite of a part that fails", async () => {
    const database = randomBytes(9 * 2 ** 20);
    Object.assign(plane.state, { database, versions: ['v1.33.10', 'v1.34.3', 'v1.33.4'] });
    rig.faults.fail('s3:UploadPart', 'InternalError', { times: 1 });
    const snapshot = await take(bare(running));

    const file = await read(snapshot.s3Uri);
    expect(file.equals(Buffer.concat([database, createHash('sha256').update(database).digest()]))).toBe(true);
    expect(JSON.parse(String(await read(recordBeside(snapshot.s3Uri))))).toEqual({
      ...snapshot,
      ...{ bytes: file.length, sha256: createHash('sha256').update(file).digest('hex'), revision: REVISION },
      ...{ kubernetesVersion: 'v1.34.3', etcdVersion: '3.5.16', authority: caCertHashOf(plane.keys) },
      ...{ cluster: running.name, endpoint: plane.kubernetes.endpoint },
    });
    for (const s3Uri of [snapshot.s3Uri, recordBeside(snapshot.s3Uri)])
      expect(await rig.aws.s3.headObject(objectAt(s3Uri))).toMatchObject({ SSEKMSKeyId: 'alias/etcd' });
    expect(await listed(bare(running))).toEqual([snapshot]);
  });

  test('a member that is cut off, corrupt, garbled or dying is never the source, and the next is tried', async () => {
    const cluster = elsewhere(running);
    plane.state.members = ['cut-off', 'corrupt', 'garbled', 'dying'].map((fault) => ({ name: fault, fault }));
    expect(await failureOf(take(cluster))).toMatchObject({
      type: 'Timeout',
      message: expect.stringMatching(/cut-off: .*no leader; corrupt: .*CORRUPT; garbled: .*its own hash; dying: /),
    });
    expect(await contentsOf(cluster)).toEqual([]);

    plane.state.members.push({ name: 'sound' });
    const snapshot = await take(cluster);
    expect(await contentsOf(cluster)).toEqual(filesOf(snapshot));
  });

  test.each([
    ['the API is down', () => (plane.state.isDown = true), 'Timeout', /API at .* cannot be read/],
    ['S3 keeps failing', () => rig.faults.fail('s3:Complete*', 'InternalError'), 'Timeout', /InternalError/],
    ['S3 denies', () => rig.faults.deny('s3:UploadPart'), 'AccessDenied', /s3:UploadPart.*iam-policy/],
    ['kubeadm did not make it', () => (plane.state.configuration = undefined), 'Conflict', /kubeadm did not/],
    ['etcd is external', () => (plane.state.configuration = { etcd: { external: {} } }), 'Conflict', /is external/],
  ])('it fails and leaves nothing if %s', async (_, cause, type, message) => {
    const cluster = elsewhere(running);
    cause();
    expect(await failureOf(take(cluster))).toMatchObject({ type, message: expect.stringMatching(message) });
    expect(await contentsOf(cluster)).toEqual([]);
  });

  test('a file that S3 has altered does not count', async () => {
    const cluster = elsewhere(running);
    async function alter() {
      const { Bucket, Key } = folderOf(cluster);
      const [name] = await contentsOf(cluster);
      await rig.aws.s3.putObject({ Bucket, Key: Key + name, Body: randomBytes(plane.state.database.length + 32) });
    }
    const altered = rig.proxy.inject({ action: 'CompleteMultipartUpload', times: 1, fault: { after: alter } });
    const snapshot = await take(cluster);
    expect(altered.hits).toBe(1);
    expect(await contentsOf(cluster)).toEqual([expect.stringMatching(/\.db$/), ...filesOf(snapshot)]);
  });

  test("the newest stay, with a former cluster's, and a versioned bucket keeps nothing of the rest", async () => {
    const Bucket = `versioned-${randomBytes(6).toString('hex')}`;
    await rig.aws.s3.createBucket({ Bucket });
    await rig.aws.s3.putBucketVersioning({ Bucket, VersioningConfiguration: { Status: 'Enabled' } });
    const cluster = elsewhere(running, { s3Uri: `s3://${Bucket}`, keep: 2 });
    const at = (name) => ({ Bucket, Key: folderOf(cluster).Key + name });
    const first = await take(cluster);
    const record = JSON.parse(String(await read(recordBeside(first.s3Uri))));
    async function plant(day, changes) {
      const id = `2020010${day}T000000Z-0000000`;
      await rig.aws.s3.putObject({ ...at(`${id}.db`), Body: 'data' });
      const Body = typeof changes === 'string' ? changes : JSON.stringify({ ...record, id, ...changes });
      if (changes) await rig.aws.s3.putObject({ ...at(`${id}.json`), Body });
      return { id };
    }
    const former = await plant(1, { authority: 'sha256:other' });
    const unreadable = await plant(2, '{"id":');
    const [, ...scheduled] = await Promise.all([3, 4, 5].map((day) => plant(day, { reason: 'scheduled' })));
    // What a killed worker leaves, long ago and just now, and a file of someone else's.
    await plant(6);
    await rig.aws.s3.createMultipartUpload(at('20200107T000000Z-0000000.db'));
    await rig.aws.s3.createMultipartUpload(at(`${first.id}0.db`));
    await rig.aws.s3.putObject({ ...at('mine.db'), Body: 'data' });

    const newest = [await take(cluster), await take(cluster)];
    expect(await contentsOf(cluster)).toEqual([
      ...[former, unreadable, ...scheduled, ...newest].flatMap(filesOf),
      'mine.db',
      `upload ${first.id}0.db`,
    ]);
    const { snapshots, warnings } = await rig.millwright.listSnapshots({ cluster });
    expect(snapshots.map(({ id }) => id)).toEqual([former, ...scheduled, ...newest].map(({ id }) => id).reverse());
    expect(warnings).toEqual([expect.stringContaining(`${unreadable.id}.json does not describe a snapshot`)]);
  });

  test('a cluster with no settings, or whose keys are not held, is refused', async () => {
    const cluster = rig.cluster();
    await rig.millwright.createMachine(request(cluster, { store: 'ignition-inline' }));
    expect(await failureOf(take(cluster))).toMatchObject({ type: 'InvalidRequest' });
    expect(await failureOf(take(elsewhere(cluster)))).toMatchObject({
      type: 'Conflict',
      message: expect.stringContaining('does not hold its keys'),
    });
  });
});

const INLINE = { store: 'cloud-init-inline' };
const rollout = { hooks: false };
const reasonsOf = async (cluster) => (await listed(cluster)).map(({ reason }) => reason).reverse();

test('each request saves etcd once before it changes masters, and changes no working one if it cannot', async () => {
  const { millwright } = rig;
  const cluster = { ...described(), watch: false };
  const { snapshots, ...without } = cluster;
  const [m0, m1, m2] = masters(INLINE);
  const node = machine({ ...INLINE, name: 'n0' });
  const larger = masters({ ...INLINE, spec: { instanceType: 'm5.xlarge' } }, ['m0']);
  const desired = (machines, changes = {}) => ({ cluster, machines, rollout, allowReplace: true, ...changes });
  const warningsOf = async (...args) => (await millwright.planCluster(desired(...args))).warnings.join('\n');

  await millwright.applyCluster(desired([m0]));
  await millwright.applyCluster(desired([{ ...m0, spec: { ...m0.spec, additionalTags: { a: 'b' } } }, node]));
  await millwright.deleteMachine({ cluster: bare(cluster), name: 'n0', rollout });
  expect(await reasonsOf(cluster)).toEqual([]);
  expect(await warningsOf(larger)).toContain('snapshots have no schedule');
  expect(await warningsOf(larger)).toContain(`a snapshot of etcd is saved to ${snapshots.s3Uri}`);
  expect(await warningsOf(larger, { cluster: without })).toMatch(/no snapshot of etcd is taken[^]*no longer saved/);

  const requests = [
    () => millwright.createMachine({ cluster: without, ...m1 }),
    () => millwright.createMachines({ cluster: without, machines: [m2] }),
    () => millwright.replaceMachine({ cluster: without, ...m0, rollout }),
    () => millwright.applyCluster(desired([...larger, m1], { prune: true })),
    () => millwright.deleteMachines({ cluster: bare(cluster), names: ['m0'], rollout }),
  ];
  const before = idsOf(rig, cluster);
  const denial = rig.faults.deny('s3:CreateMultipartUpload');
  for (const send of requests)
    expect(await failureOf(send())).toMatchObject({
      type: 'AccessDenied',
      message: expect.stringMatching(/control plane was not changed.*without cluster.snapshots/),
    });
  expect([idsOf(rig, cluster), launchesOf(rig, cluster).length]).toEqual([before, 2]);

  denial.remove();
  for (const send of requests) await send();
  const { warnings } = await millwright.deleteCluster({ cluster: bare(cluster) });
  expect(warnings).toContainEqual(expect.stringContaining(`stay in ${snapshots.s3Uri}`));
  expect(await reasonsOf(cluster)).toEqual([
    'before a create of m1',
    'before a create of m2',
    'before a replacement of m0',
    'before an apply of m0, m2',
    'before a delete of m0',
  ]);
});

test('the watch saves on schedule and before it heals, and reports trouble until that is mended', async () => {
  const { kubernetes, snapshots } = described({ every: '1s', keep: 1 });
  const machines = masters({ ...INLINE, heal: { every: '100ms', after: '100ms' } });
  const { cluster, ids, told, untilCalm, untilReplaced } = await watched(
    rig,
    { machines },
    { changes: { kubernetes, snapshots } },
  );
  await until(async () => (await reasonsOf(cluster)).includes('scheduled'));
  const age = new RegExp(`^millwright_snapshot_age_seconds{.*"${cluster.name}".*} \\d(\\.|$)`, 'm');
  await until(async () => age.test(await (await fetch(`http://${metricsAddress}/metrics`)).text()));

  const noDeletes = rig.faults.deny('s3:DeleteObject');
  await told(/Old snapshots cannot be deleted: s3:DeleteObject/);
  rig.proxy.setCondition(ids[0], RETIREMENT);
  await untilReplaced(ids[0]);
  expect(await reasonsOf(cluster)).toContain('before the healing of m0');

  const noUploads = rig.faults.deny('s3:CreateMultipartUpload');
  await told(/Snapshots are failing. The newest is of .*iam-policy/);
  await rig.proxy.interrupt(ids[1]);
  await untilReplaced(ids[1]);

  for (const denial of [noUploads, noDeletes]) denial.remove();
  await untilCalm();
});

test('files that ask for snapshots of a cluster which can have none are refused', async () => {
  const external = { endpoints: ['https://etcd:2379'], caFile: '/a', certFile: '/b', keyFile: '/c' };
  const keyless = { cluster: elsewhere(rig.cluster()), machines: masters(INLINE) };
  const outside = { cluster: described(), machines: [kubeadmMaster({ clusterConfiguration: { etcd: { external } } })] };
  for (const [desired, why] of [
    [keyless, 'does not hold its keys'],
    [outside, 'its etcd is external'],
  ]) {
    const message = expect.stringContaining(why);
    expect((await rig.millwright.planCluster(desired)).refusals).toContainEqual(message);
    expect(await failureOf(rig.millwright.applyCluster(desired))).toMatchObject({ type: 'Conflict', message });
    expect(launchesOf(rig, desired.cluster)).toEqual([]);
  }

  const cluster = elsewhere(outside.cluster, { s3Uri: `s3://${outside.cluster.s3Bucket.name}/etcd` });
  await expect(rig.millwright.planCluster({ cluster, machines: [] })).rejects.toThrow(
    'must not be in cluster.s3Bucket',
  );
});
