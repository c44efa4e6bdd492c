import { execFileSync } from 'node:child_process';
import { existsSync, writeFileSync } from 'node:fs';
import { dirname, join } from 'node:path';
import { beforeAll, expect, test } from 'vitest';
import { objectAt } from '../../activities/stores/snapshots.js';
import { useTemplate } from './cluster.js';
import { ETCDCTL, OLD_VERSION } from './programs.js';
import { succeed } from './restore.js';
import { applyWithSnapshots, snapshotsOf } from './snapshots.js';

const cluster = useTemplate({ masters: 1, nodes: 0 });
beforeAll(() => applyWithSnapshots(cluster, { every: '5s' }));

const etcdutl = (...words: string[]) =>
  execFileSync(join(dirname(ETCDCTL), 'etcdutl'), ['snapshot', ...words], { encoding: 'utf8', stdio: 'pipe' });

test('etcdutl alone reads a snapshot, which has what was written just before it', async () => {
  await cluster.signIn();
  const made = JSON.parse(await cluster.kubectl('create', 'configmap', 'just-before', '-o', 'json'));
  const { snapshot } = JSON.parse((await succeed(cluster, 'snapshot --json')).stdout);
  expect(snapshot).toMatchObject({ reason: 'requested', kubernetesVersion: OLD_VERSION });
  expect(snapshot.revision).toBeGreaterThanOrEqual(Number(made.metadata.resourceVersion));

  const [file, restored] = ['etcd.db', 'restored'].map((name) => join(cluster.hosts.root, name));
  const bytes = Buffer.from(
    await (await cluster.rig.aws.s3.getObject(objectAt(snapshot.s3Uri))).Body.transformToByteArray(),
  );
  writeFileSync(file, bytes);
  expect(bytes.includes('/registry/configmaps/default/just-before')).toBe(true);
  expect(JSON.parse(etcdutl('status', file, '--write-out=json')).revision).toBeGreaterThanOrEqual(snapshot.revision);
  etcdutl('restore', file, '--data-dir', restored);
  expect(existsSync(join(restored, 'member/snap/db'))).toBe(true);
});

test('a worker that is killed in an upload leaves nothing that counts, and the next finishes', async () => {
  const { rig } = cluster;
  const elsewhere = { name: 'example', region: rig.region, snapshots: { s3Uri: 's3://killed-in-an-upload' } };
  await rig.aws.s3.createBucket({ Bucket: 'killed-in-an-upload' });
  const match = ({ params }) => params.bucket === 'killed-in-an-upload';
  const crash = rig.proxy.inject({
    action: 'UploadPart',
    match,
    times: 1,
    fault: { after: () => rig.replaceWorker() },
  });
  const { snapshot } = await rig.millwright.snapshotCluster({ cluster: elsewhere });
  expect(crash.hits).toBe(1);
  expect((await rig.millwright.listSnapshots({ cluster: elsewhere })).snapshots).toEqual([snapshot]);
});

test('the watch takes them on schedule', async () => {
  await expect.poll(async () => (await snapshotsOf(cluster, 'scheduled')).length).toBeGreaterThan(1);
});
