import { beforeAll, expect, test } from 'vitest';
import { until } from '../support/waiting.js';
import { useTemplate } from './cluster.js';
import { NEW_VERSION, OLD_VERSION } from './programs.js';
import { containersOn, installWithSnapshots, lose, mastersOf, saveAndGoOn, stateOf, succeed } from './restore.js';

const cluster = useTemplate({ masters: 3, nodes: 2, withProviderIds: true });
beforeAll(() => installWithSnapshots(cluster));

const nodes = () => cluster.hosts.live().filter(({ isMaster }) => !isMaster);
const launches = () => cluster.rig.proxy.launches.length;
const memberOf = ({ instanceId }) => `example-md-0-${instanceId.slice(2)}`;

test('two of three masters are lost, and one command restores', async () => {
  const { snapshot, expectRestored } = await saveAndGoOn(cluster);
  const [third, ...two] = mastersOf(cluster);
  const [survivors, containers] = [nodes(), await containersOn(cluster, nodes())];
  expect(await cluster.run('restore --yes')).toMatchObject({
    code: 1,
    stderr: expect.stringContaining('still has its quorum'),
  });
  await lose(cluster, two);

  const before = launches();
  const restoring = succeed(cluster, 'restore --yes');
  await Promise.race([restoring, until(() => launches() > before, 120_000)]);
  expect(stateOf(cluster, third)).toBe('stopped');
  await Promise.race([restoring, until(() => launches() === before + 3, 300_000)]);
  expect(stateOf(cluster, third)).toBe('stopped');
  const { stderr } = await restoring;

  expect(stderr).toMatch(new RegExp(`snapshot ${snapshot.id} is \\w+ old.*volumes and load balancers`));
  expect(stateOf(cluster, third)).toBe('terminated');
  expect(nodes()).toEqual(survivors);
  await expectRestored();
  expect(await containersOn(cluster, survivors)).toEqual(containers);
});

test("all masters and Temporal's database are lost, and a node that joined after the snapshot is replaced", async () => {
  const { expectRestored } = await saveAndGoOn(cluster);
  const [survivor, gone] = nodes();
  const containers = await containersOn(cluster, [survivor]);
  await succeed(cluster, `replace ${memberOf(gone)}`);
  const late = nodes().find((node) => node !== survivor);
  await lose(cluster, mastersOf(cluster));
  await cluster.loseDatabase();

  await succeed(cluster, 'restore --yes');
  expect([survivor.isUp, stateOf(cluster, late)]).toEqual([true, 'terminated']);
  await expectRestored();
  expect(await containersOn(cluster, [survivor])).toEqual(expect.arrayContaining(containers));
});

test('an upgrade does not begin without its snapshot, and that snapshot takes the upgrade back', async () => {
  cluster.versionInFiles(NEW_VERSION);
  const before = launches();
  const denial = cluster.rig.proxy.inject({
    match: ({ service, write }) => service === 's3' && write,
    // A restore leaves a scheduled snapshot due, and that would use up a single denial.
    times: Infinity,
    fault: { error: 'AccessDenied', status: 403 },
  });
  expect(await cluster.run('apply --yes --allow-replace')).toMatchObject({
    code: 1,
    stderr: expect.stringContaining('snapshot'),
  });
  expect(launches()).toBe(before);
  denial.remove();

  await succeed(cluster, 'apply --yes --allow-replace');
  await cluster.expectVersion(NEW_VERSION);
  const { snapshots } = JSON.parse((await succeed(cluster, 'snapshots --json')).stdout);
  const { id, kubernetesVersion } = snapshots.find(({ reason }) => /before/.test(reason));
  expect(kubernetesVersion).toBe(OLD_VERSION);

  const restore = `restore --yes --force --allow-replace --snapshot ${id}`;
  expect(await cluster.run(restore)).toMatchObject({
    code: 2,
    stderr: expect.stringContaining(`Put ${OLD_VERSION} in the files`),
  });
  cluster.versionInFiles(OLD_VERSION);
  await succeed(cluster, restore);
  await cluster.expectWhole();
  await cluster.expectVersion(OLD_VERSION);
});
