import { mkdtempSync, rmSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { expect, inject, onTestFinished, test } from 'vitest';
import { startTemporal } from '../../testing/servers/temporal.js';
import { ensureTools } from '../../testing/servers/tools.js';
import { launchesOf } from '../support/outcomes.js';
import { machine, request } from '../support/requests.js';
import { startRig } from '../support/rig.js';
import { FOR_EVER, until } from '../support/waiting.js';
import { checkNoTwins } from './checker.js';
import { isChosen } from './sampling.js';

const crashTest = test.runIf(isChosen('crashes'));

const FOUR = ['a', 'b', 'c', 'd'].map((name) => machine({ name }));

async function newRig(servers = {}) {
  const rig = await startRig({ ...inject('servers'), ...servers }, { MILLWRIGHT_LAG_WINDOW: '6s' });
  onTestFinished(() => rig.stop());
  await rig.markBaseline();
  rig.proxy.configure({ lagMs: 1000 });
  return rig;
}

const instancesIn = async (rig) => (await rig.kinds()).filter((kind) => kind === 'instance').length;

crashTest(
  'a worker killed just after launching four machines ends with four, and with none after the delete',
  async () => {
    const rig = await newRig();
    const cluster = rig.cluster();
    const withhold = { after: () => until(() => rig.proxy.launches.length >= 4).then(() => killed) };
    const killed = until(() => rig.proxy.launches.length >= 4).then(() => rig.replaceWorker());
    rig.proxy.inject({ action: 'RunInstances', times: 4, fault: withhold });

    await rig.millwright.createMachines({ cluster, machines: FOUR });
    await killed;
    expect(launchesOf(rig, cluster)).toHaveLength(4);
    expect(await instancesIn(rig)).toBe(4);

    await rig.millwright.deleteCluster({ cluster });
    expect(await rig.kinds()).toEqual([]);
  },
);

crashTest('with two workers and the busy one killed, work resumes within 20 seconds', async () => {
  const rig = await newRig();
  const cluster = rig.cluster();
  const first = rig.worker;
  rig.proxy.configure({ pendingMs: FOR_EVER });
  const create = await rig.millwright.start('createMachine', request(cluster));
  await until(async () => (await create.progress()).machines[0].phase === 'starting');
  await rig.addWorker();

  await first.kill();
  const killedAt = Date.now();
  const resumed = await rig.proxy.waitFor(({ action, at }) => action === 'DescribeInstances' && at > killedAt + 1000);
  console.log(`Work resumed ${resumed.at - killedAt} ms after the kill.`);
  expect(resumed.at - killedAt).toBeLessThan(20_000);

  rig.proxy.configure({ pendingMs: 0 });
  await create.result();
  expect(launchesOf(rig, cluster)).toHaveLength(1);
});

crashTest('the Temporal server is killed and restarted on its database, mid-create and mid-delete', async () => {
  const folder = mkdtempSync(join(tmpdir(), 'millwright-'));
  const tools = await ensureTools();
  const dbFile = join(folder, 'temporal.db');
  let server = await startTemporal(tools, { dbFile });
  onTestFinished(() => server.kill().then(() => rmSync(folder, { recursive: true })));
  const rig = await newRig({ temporalAddress: server.address });
  const cluster = rig.cluster();

  /** The server dies between AWS's applying a call and the worker's hearing of it. */
  async function throughRestart(action, workflow, input) {
    const crash = rig.proxy.inject({ action, fault: { after: () => server.kill() } });
    const operation = await rig.millwright.start(workflow, input);
    await crash.hit;
    await server.exited;
    server = await startTemporal(tools, { dbFile, port: Number(server.address.split(':')[1]) });
    await until(() => rig.temporal.workflow.count().catch(() => undefined));
    return operation.result();
  }

  await throughRestart('RunInstances', 'createMachines', { cluster, machines: FOUR });
  checkNoTwins(rig, cluster);
  expect(await instancesIn(rig)).toBe(4);

  await throughRestart('TerminateInstances', 'deleteCluster', { cluster });
  expect(await rig.kinds()).toEqual([]);
});
