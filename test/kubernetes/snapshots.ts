import type { Cluster } from './cluster.js';

export async function applyWithSnapshots(cluster: Cluster, settings = {}) {
  const Bucket = `snapshots-${Date.now()}`;
  await cluster.rig.aws.s3.createBucket({ Bucket });
  const snapshots = { s3Uri: `s3://${Bucket}/etcd`, ...settings };
  cluster.edit('network.json', (text) => JSON.stringify({ cluster: { ...JSON.parse(text).cluster, snapshots } }));
  await cluster.millwright('apply', '--yes');
}

export async function snapshotsOf({ rig }: Cluster, reason: string) {
  const { snapshots } = await rig.millwright.listSnapshots({ cluster: { name: 'example', region: rig.region } });
  return snapshots.filter((snapshot) => snapshot.reason === reason);
}
