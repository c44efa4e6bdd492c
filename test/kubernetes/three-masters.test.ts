import { setTimeout as sleep } from 'node:timers/promises';
import { expect, test } from 'vitest';
import { useCluster } from './cluster.js';
import { NEW_VERSION } from './programs.js';

const cluster = useCluster({ masters: 3, nodes: 2, hasSlowBalancer: true });

const apply = () => cluster.run(`apply --yes --allow-replace --kubeconfig ${cluster.kubeconfig}`);
const masters = () => cluster.hosts.live().filter(({ isMaster }) => isMaster);

test('three masters and a pool go to the next minor version in one apply, and no master that has left etcd gets traffic', async () => {
  cluster.versionInFiles(NEW_VERSION);
  const old = masters();
  const servedWithoutMember = new Set<string>();
  let isRolling = true;
  const watching = (async () => {
    for (; isRolling; await sleep(500)) {
      const members = await cluster.etcdMembers();
      for (const { nodeName } of old.filter(cluster.balancer.isTarget))
        if (!members.includes(nodeName)) servedWithoutMember.add(nodeName);
    }
  })();
  expect(await apply().finally(() => (isRolling = false))).toMatchObject({ code: 0 });
  await watching;
  expect([...servedWithoutMember]).toEqual([]);
  expect(await cluster.casualties()).toEqual([]);
  await cluster.expectWhole();
  await cluster.expectVersion(NEW_VERSION);
});

test('a dead master of three is replaced', async () => {
  await cluster.rig.proxy.interrupt(masters()[0].instanceId);
  expect(await apply()).toMatchObject({ code: 0 });
  await cluster.expectWhole();
});

test('with two dead, it refuses and says that etcd needs a restore', async () => {
  const { proxy } = cluster.rig;
  const launched = proxy.launches.length;
  for (const { instanceId } of masters().slice(0, 2)) await proxy.interrupt(instanceId);
  expect(await apply()).toMatchObject({
    code: 1,
    stderr: expect.stringMatching(/etcd has lost its quorum.*`millwright restore`/s),
  });
  expect(proxy.launches).toHaveLength(launched);
  expect(masters()).toHaveLength(1);
});
