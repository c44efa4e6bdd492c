import { expect, test } from 'vitest';
import { until } from '../support/waiting.js';
import { useTemplate } from './cluster.js';

const cluster = useTemplate({ masters: 3, nodes: 2 });

test('the worker is killed at each stage of the first apply, and the cluster is started once', async () => {
  const { rig, hosts, balancer } = cluster;
  const isKeys = ({ params }) => String(params.Name).includes('/keys/');
  const keysAreMade = rig.proxy.inject({ action: 'CreateSecret', match: isKeys, times: 1, fault: 'lose-reply' }).hit;
  const moments = [
    () => keysAreMade,
    () => until(() => hosts.live().length === 1),
    () => until(() => hosts.live().some(balancer.isTarget), 300_000),
    () => until(() => hosts.live().length >= 4, 300_000),
  ];

  const first = cluster.start('apply --yes');
  for (const moment of moments) {
    await moment();
    await rig.replaceWorker();
  }
  first.child.kill('SIGKILL');

  const { code, stderr } = await cluster.run('apply --yes');
  expect(code, stderr).toBe(0);
  expect([hosts.starts(), rig.proxy.launches.length]).toEqual([1, 5]);
  await cluster.signIn();
  await cluster.deployWorkload();
  await cluster.expectWhole();
});
