import { expect, test } from 'vitest';
import { freePort } from '../../testing/servers/ports.js';
import { runCommand } from '../support/command.js';
import { bare, masters, needsAttention, pool } from '../support/fleets.js';
import { refuse, serve } from '../support/hooks.js';
import { machine, request } from '../support/requests.js';
import { useRig } from '../support/use-rig.js';
import { failureOf, until } from '../support/waiting.js';

const rig = useRig();

const LARGER = { spec: { instanceType: 'm5.xlarge' } };
const run = (words: string[], cluster, settings = {}) =>
  runCommand([...words, '--cluster', cluster.name], { ...rig.settings, ...settings });
const jsonOf = async (words, cluster) => JSON.parse((await run([...words, '--json'], cluster)).stdout);

/** An `afterCreate` that lets so many calls pass. */
function failingAfter(passes: number) {
  return serve(rig, { afterCreate: () => (passes-- > 0 ? undefined : refuse()), beforeDelete: () => undefined });
}

test('list, get, describe and clusters know of pools and of instance ids', async () => {
  const cluster = rig.cluster();
  const { machines } = await rig.millwright.applyCluster({
    cluster,
    machines: [machine()],
    pools: [pool({ replicas: 2 })],
  });
  const [named, member] = machines;
  expect((await run(['list'], cluster)).stdout).toMatch(new RegExp(`m0 .*${member.name} .*workers +2/2`, 's'));

  for (const command of ['get', 'describe']) {
    expect(await jsonOf([command, 'workers'], cluster)).toMatchObject({
      machines: [{ pool: 'workers' }, { pool: 'workers' }],
      pools: [{ name: 'workers', replicas: 2, running: 2, outdated: 0 }],
    });
    const found = await jsonOf([command, named.instanceId, member.instanceId], cluster);
    expect(found.machines.map(({ name }) => name)).toEqual(['m0', member.name]);
    expect((await run([command, named.instanceId], rig.cluster())).code).not.toBe(0);
  }

  const listed = async () => JSON.parse((await runCommand('clusters --json', rig.settings)).stdout).clusters;
  await expect
    .poll(listed, { timeout: 20_000 })
    .toContainEqual(expect.objectContaining({ name: cluster.name, machines: 1, members: 2, instances: 3 }));
});

test('a roll that fails half way says what it left, and needs attention until it is settled', async () => {
  const cluster = rig.cluster();
  const [before, after] = [{}, LARGER].map((changes) => ({
    cluster,
    pools: [pool({ replicas: 5, ...changes })],
    allowReplace: true,
  }));
  await rig.millwright.applyCluster(before);
  const failure = await failureOf(
    rig.millwright.applyCluster({ ...after, rollout: { maxSurge: 1, hooks: failingAfter(2) } }),
  );
  const left = expect.stringMatching(/2 new members and 3 old.*To go back/);
  expect(failure).toMatchObject({ type: 'HookFailed', message: left });
  expect((await rig.millwright.auditCluster({ cluster })).findings).toMatchObject([
    { kind: 'unfinished', id: 'workers', detail: left },
  ]);
  expect((await rig.millwright.listMachines({ cluster })).pools).toMatchObject([
    { replicas: 5, running: 5, outdated: 3 },
  ]);
  const { warnings } = await rig.millwright.scalePool({ cluster, name: 'workers', replicas: 6 });
  expect(warnings).toEqual([expect.stringContaining('3 outdated members, and launches its latest spec')]);
  await until(() => needsAttention(rig, cluster));

  await rig.millwright.applyCluster(before);
  await until(async () => !(await needsAttention(rig, cluster)));
  expect((await rig.millwright.auditCluster({ cluster })).findings).toEqual([]);
});

test('a roll of masters that fails says which it has replaced', async () => {
  const cluster = rig.cluster();
  await rig.millwright.applyCluster({ cluster, machines: masters() });
  const roll = { cluster, machines: masters(LARGER), allowReplace: true, rollout: { hooks: failingAfter(1) } };
  expect((await failureOf(rig.millwright.applyCluster(roll))).message).toMatch(
    /Replaced so far: m0\. Not replaced: m1, m2\..*go back/,
  );
});

test('history says who changed what, why, and with what outcome, and leaves out reads and other clusters', async () => {
  const cluster = rig.cluster();
  const files = { cluster, machines: [machine()], pools: [pool({ replicas: 1 })], reason: 'from the file' };
  await runCommand('apply -f - --yes', { ...rig.settings, MILLWRIGHT_ACTOR: 'pipeline' }, files);
  await run(['scale', 'workers', '--replicas', '2', '--by', 'on call', '--reason', '\u001b[2J*load*\nspike'], cluster);
  await failureOf((await rig.startRaw('scalePool', { cluster, name: 'typo', replicas: 1, by: 'Go' })).result());
  await rig.millwright.auditCluster({ cluster });
  await rig.millwright.deleteCluster({ cluster: { ...bare(cluster), region: 'us-west-2' } });
  await rig.millwright.deleteCluster({ cluster, by: 'installer' }, { key: cluster.name });

  await expect
    .poll(async () => (await jsonOf(['history'], cluster)).history, { timeout: 20_000 })
    .toMatchObject([
      { what: 'deleteCluster', by: 'installer', outcome: 'succeeded' },
      { what: 'scalePool typo to 1', by: 'Go', outcome: 'failed', failure: { type: 'InvalidRequest' } },
      { what: 'scalePool workers to 2', by: 'on call', reason: '\u001b[2J*load*\nspike' },
      { what: 'applyCluster: create machine m0, create pool workers', by: 'pipeline', reason: 'from the file' },
    ]);
  const { stdout } = await run(['history', '--limit', '3'], cluster);
  expect([stdout.trim().split('\n').length, stdout.includes('\u001b')]).toEqual([4, false]);
});

test('every worker has the same metrics of pools and trouble, a new one too', async () => {
  const cluster = rig.cluster();
  const ports = [await freePort(), await freePort()];
  const scrape = async (port) =>
    (await (await fetch(`http://127.0.0.1:${port}/metrics`)).text())
      .split('\n')
      .filter((line) => line.includes(`cluster="${cluster.name}"`) || line.startsWith('millwright_overview_up'))
      .map((line) => line.replace(/cluster="[^"]*",(region="[^"]*",account="\d*",)?/, ''));
  await rig.replaceWorker({ MILLWRIGHT_HTTP_ADDRESS: `127.0.0.1:${ports[0]}` });
  const { machines } = await rig.millwright.applyCluster({ cluster, pools: [pool({ heal: { every: '500ms' } })] });
  await rig.aws.ec2.stopInstances({ InstanceIds: [machines[0].instanceId] });
  rig.faults.noCapacity();
  await failureOf(rig.millwright.createMachines({ cluster, machines: [machine({ timeouts: { capacity: '0s' } })] }));
  const waiting = await rig.millwright.start('createMachine', request(cluster));
  await rig.addWorker({ MILLWRIGHT_HTTP_ADDRESS: `127.0.0.1:${ports[1]}` });

  const expected = [
    'millwright_failed_operations{workflow="createMachines",type="NoCapacity"} 1',
    'millwright_needs_attention{status="failed"} 1',
    'millwright_needs_attention{status="unhealthy"} 1',
    'millwright_needs_attention{status="waiting"} 1',
    'millwright_overview_up 1',
    'millwright_pool_running_members{pool="workers"} 2',
    'millwright_pool_wanted_members{pool="workers"} 3',
  ];
  for (const port of ports)
    await expect.poll(async () => (await scrape(port)).sort(), { timeout: 20_000, interval: 500 }).toEqual(expected);

  await waiting.cancel();
  await rig.millwright.deleteCluster({ cluster });
  await expect
    .poll(() => scrape(ports[0]), { timeout: 20_000, interval: 500 })
    .not.toContainEqual(expect.stringMatching(/pool|attention|failed/));
});
