import { Client, Connection } from '@temporalio/client';
import { expect, inject, onTestFinished, test } from 'vitest';
import { Millwright } from '../../client/index.js';
import { startTemporal } from '../../testing/servers/temporal.js';
import { ensureTools } from '../../testing/servers/tools.js';
import { startRig } from '../support/rig.js';
import { runCommand } from '../support/command.js';
import { actionsOf, balancedCluster, bare, idsOf, liveOf, masters, peakOf, pool } from '../support/fleets.js';
import { launchesOf } from '../support/outcomes.js';
import { until } from '../support/waiting.js';

const LARGER = { spec: { instanceType: 'm5.xlarge' } };

/** A rig whose Temporal keeps its database in memory, so that killing it drops all that it knew. */
async function newRig() {
  const tools = await ensureTools();
  const servers = [await startTemporal(tools)];
  const rig = await startRig({ ...inject('servers'), temporalAddress: servers[0].address });
  onTestFinished(async () => {
    await rig.stop();
    await servers.at(-1).kill();
  });
  await rig.markBaseline();

  async function dropDatabase() {
    await rig.worker.kill();
    await rig.millwright.close();
    await servers[0].kill();
    servers.push(await startTemporal(tools));
    const settings = { ...rig.settings, TEMPORAL_ADDRESS: servers[1].address };
    await rig.addWorker(settings);
    const connection = await Connection.connect({ address: servers[1].address });
    const millwright = new Millwright({
      client: new Client({ connection }),
      taskQueue: rig.taskQueue,
      sealKeys: rig.sealKey,
    });
    return { millwright, settings };
  }
  return { rig, dropDatabase };
}

const filesOf = (cluster, { kubernetesVersion = 'v1.33.1', ofMasters = {}, ofPool = {} } = {}) => ({
  cluster,
  machines: masters({ kubernetesVersion, ...ofMasters }),
  pools: [pool({ kubernetesVersion: 'v1.33.1', heal: { every: '500ms' }, ...ofPool })],
  allowReplace: true,
  rollout: { hooks: false },
});

test('at rest: one apply makes the records again, launches nothing, and all works as before', async () => {
  const { rig, dropDatabase } = await newRig();
  const cluster = balancedCluster(rig);
  const files = filesOf(cluster, { ofMasters: { spec: { publicIP: true, elasticIpPool: {} } } });
  await rig.millwright.applyCluster(files);
  const ids = idsOf(rig, cluster);
  const { millwright, settings } = await dropDatabase();

  const upgraded = { ...files, machines: files.machines.map((one) => ({ ...one, kubernetesVersion: 'v1.34.0' })) };
  const ofUpgrade = ['replace m0', 'replace m1', 'replace m2'];
  expect(actionsOf(await millwright.planCluster(upgraded))).toEqual([...ofUpgrade, 'recover workers']);
  expect(actionsOf(await millwright.planCluster(files))).toEqual([
    'recover m0',
    'recover m1',
    'recover m2',
    'recover workers',
  ]);
  expect((await runCommand('apply -f - --yes', settings, files)).stdout).toMatch(/4 to recover/);
  expect([idsOf(rig, cluster), launchesOf(rig, cluster).length]).toEqual([ids, 6]);

  expect(actionsOf(await millwright.planCluster(files))).toEqual(['none m0', 'none m1', 'none m2', 'none workers']);
  expect(actionsOf(await millwright.planCluster(upgraded))).toEqual([...ofUpgrade, 'none workers']);
  expect((await millwright.auditCluster({ cluster })).findings).toEqual([]);
  const clusters = async () => JSON.parse((await runCommand('clusters --json', settings)).stdout).clusters;
  await expect.poll(clusters, { timeout: 20_000 }).toMatchObject([{ machines: 3, members: 3 }]);

  await rig.faults.interrupt(ids.at(-1));
  await until(() => liveOf(rig, cluster).length === 6);
  await millwright.deleteCluster({ cluster: bare(cluster) });
  expect(await rig.kinds()).toEqual([]);
});

test.each([
  ['masters', 'goes on', { ofMasters: LARGER }, 3],
  // The old instance of the half replaced master may have been drained, so its successor takes over before it is replaced.
  ['masters', 'goes back', { ofMasters: LARGER }, 4],
  ['a pool', 'goes on', { ofPool: LARGER }, 3],
  ['a pool', 'goes back', { ofPool: LARGER }, 3],
])(
  'in the middle of a roll of %s: one apply %s, and replaces nothing that was settled',
  async (_, way, change, launches) => {
    const { rig, dropDatabase } = await newRig();
    const cluster = balancedCluster(rig);
    await rig.millwright.applyCluster(filesOf(cluster));
    let passed = 0;
    const { hooks } = rig.millwright.serveHooks({
      afterCreate: () => (passed++ === 0 ? undefined : new Promise(() => undefined)),
      beforeDelete: () => undefined,
    });
    await rig.millwright.start('applyCluster', { ...filesOf(cluster, change), rollout: { hooks, maxSurge: 1 } });
    await until(() => passed === 2);
    const { millwright } = await dropDatabase();

    const files = filesOf(cluster, way === 'goes on' ? change : {});
    await millwright.applyCluster({ ...files, rollout: { hooks: false, maxSurge: 1 } });
    const types = (await millwright.listMachines({ cluster })).machines.map(({ instanceType }) => instanceType);
    expect(types.filter((type) => type === 'm5.xlarge')).toHaveLength(way === 'goes on' ? 3 : 0);
    expect([liveOf(rig, cluster).length, launchesOf(rig, cluster).length, peakOf(rig, cluster)]).toEqual([
      6,
      6 + launches,
      7,
    ]);
    expect(actionsOf(await millwright.planCluster(files))).toEqual(['none m0', 'none m1', 'none m2', 'none workers']);
    expect((await millwright.auditCluster({ cluster })).findings).toEqual([]);
    await millwright.deleteCluster({ cluster });
    expect(await rig.kinds()).toEqual([]);
  },
);
