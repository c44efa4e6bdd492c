import { expect, test } from 'vitest';
import { until } from '../support/waiting.js';
import { useCluster } from './cluster.js';
import { NEW_VERSION } from './programs.js';

const cluster = useCluster({ masters: 3, nodes: 2 });

test('the worker and then the adapter are killed in mid-upgrade, and the same command finishes the work', async () => {
  const { rig } = cluster;
  const command = `apply --yes --allow-replace --kubeconfig ${cluster.kubeconfig}`;
  const untilLaunched = (count: number) => until(() => rig.proxy.launches.length >= count, 400_000);
  cluster.versionInFiles(NEW_VERSION);

  const first = cluster.start(command);
  await untilLaunched(6);
  await rig.replaceWorker();

  // The second master's successor is then in etcd, and so is the master that it replaces.
  await untilLaunched(7);
  await expect.poll(() => cluster.etcdMembers()).toHaveLength(4);
  first.child.kill('SIGKILL');

  expect(await cluster.run(command)).toMatchObject({ code: 0 });
  expect(rig.proxy.launches).toHaveLength(10);
  expect(await cluster.casualties()).toEqual([]);
  await cluster.expectWhole();
  await cluster.expectVersion(NEW_VERSION);
});
