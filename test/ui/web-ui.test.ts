import { join } from 'node:path';
import { afterAll, beforeAll, beforeEach, expect, test } from 'vitest';
import { loadManifests, webUiLinks } from '../../client/index.js';
import { startMoto } from '../../testing/servers/moto.js';
import { startTemporal } from '../../testing/servers/temporal.js';
import { ensureTools } from '../../testing/servers/tools.js';
import { EXAMPLES } from '../support/command.js';
import { liveOf, masters, pool } from '../support/fleets.js';
import { machine, request } from '../support/requests.js';
import { type Rig, startRig } from '../support/rig.js';
import { failureOf, FOR_EVER, until, untilProgress } from '../support/waiting.js';
import { openWebUi } from './browser.js';

const COLUMNS = ['Status', 'MillwrightMachine', 'MillwrightPhase', 'MillwrightInstanceId', 'Type'];
const NO_CAPACITY = { error: 'InsufficientInstanceCapacity', status: 500 };

let temporal, moto;
let rig: Rig;
let ui: Awaited<ReturnType<typeof openWebUi>>;

beforeAll(async () => {
  const tools = await ensureTools({ log: console.log });
  [temporal, moto] = await Promise.all([startTemporal(tools, { ui: true }), startMoto(tools)]);
  rig = await startRig({ temporalAddress: temporal.address, motoEndpoint: moto.endpoint });
  ui = await openWebUi(temporal.uiUrl, COLUMNS);
});
beforeEach(() => rig.proxy.reset());
afterAll(async () => {
  await Promise.all([ui?.close(), rig?.stop()]);
  await Promise.all([temporal?.kill(), moto?.stop()]);
});

async function controlPlane(cluster = {}) {
  const manifests = await loadManifests([join(EXAMPLES, 'openshift')], { cluster: { ...rig.network, ...cluster } });
  return manifests.createRequest();
}

function recordOf(kind: string, { region, name }, ...path: string[]) {
  return rig.temporal.workflow.getHandle(['millwright', kind, rig.account, region, name, ...path].join('/')).describe();
}

/** Holds the launch after a refused one, until the returned function is called. */
function refuseThenHold() {
  let release: () => void;
  const released = new Promise<void>((resolve) => (release = resolve));
  rig.proxy.inject({ action: 'RunInstances', fault: NO_CAPACITY });
  const { hit } = rig.proxy.inject({ action: 'RunInstances', fault: { before: () => released } });
  return { hit, release };
}

test('a normal install and removal show no failed workflow, task or activity', async () => {
  const batch = await controlPlane({ name: 'normal' });
  const { cluster } = batch;
  await rig.millwright.createMachines(batch);
  await rig.millwright.completeBootstrap({ cluster, name: 'example-bootstrap' });
  await rig.millwright.deleteMachine({ cluster, name: 'example-bootstrap' });
  await rig.millwright.deleteBootstrapBucket({ cluster });
  await rig.millwright.deleteCluster({ cluster });

  const { workflow } = rig.temporal;
  await until(async () => (await workflow.count('ExecutionStatus = "Running"')).count === 0);
  const statuses = (await ui.rows('')).map((row) => row.split(' ')[0]);
  expect(new Set(statuses)).toEqual(new Set(['Completed']));
  await ui.screenshot('normal-run');

  const failures = [];
  for await (const { type, workflowId, runId } of workflow.list()) {
    const { events } = await workflow.getHandle(workflowId, runId).fetchHistory();
    const kinds = events.map((event) => Object.keys(event).find((key) => key.endsWith('Attributes')));
    failures.push(...kinds.filter((kind) => /Failed|TimedOut/.test(kind)).map((kind) => `${type} ${kind}`));
  }
  expect(failures).toEqual([]);
});

test("the links show a cluster's inventory, what is in progress and what needs attention", async () => {
  const batch = await controlPlane();
  const { cluster } = batch;
  const node = (name: string, options = {}) => request(cluster, { name, store: 'ignition-inline', ...options });
  const { machines } = await rig.millwright.createMachines(batch);
  await rig.millwright.applyCluster({ cluster, pools: [pool({ name: 'example-workers', replicas: 6 })] });
  await rig.millwright.createMachine(request(rig.cluster({ name: 'example-2' })));

  const bestEffort = { ...cluster, bestEffortDeleteSecrets: true };
  await rig.millwright.createMachine(node('example-old', { cluster: bestEffort, store: 'secrets-manager' }));
  rig.proxy.inject({ action: 'DeleteSecret', times: Infinity, fault: { error: 'AccessDeniedException', status: 403 } });
  await rig.millwright.deleteMachine({ cluster: bestEffort, name: 'example-old' });
  rig.proxy.inject({ action: 'RunInstances', fault: { error: 'VcpuLimitExceeded' } });
  await failureOf(rig.millwright.createMachine(node('example-refused')));

  rig.proxy.configure({ pendingMs: FOR_EVER, capacity: [{ instanceType: 'm5.xlarge', instances: 0 }] });
  const starting = await rig.millwright.start('createMachine', node('example-node-0'));
  const stuck = await rig.millwright.start(
    'createMachine',
    node('example-node-1', { spec: { instanceType: 'm5.xlarge' }, timeouts: { capacity: '1h' } }),
  );
  await untilProgress(starting, /^starting/);
  await untilProgress(stuck, /capacity/);

  const links = webUiLinks(temporal.uiUrl, { cluster: cluster.name });
  const shown = (link: string) => expect.poll(async () => (await ui.rowsAt(link)).sort());
  await shown(links.inventory).toEqual([
    ...machines.map(({ name, instanceId }) => `Running ${name} ready ${instanceId} machineRecord`),
    expect.stringMatching(/^Running example-node-0 starting i-\w+ machineRecord$/),
    expect.stringMatching(/^Running example-node-1 \w+ machineRecord$/),
    expect.stringMatching(/^Running example-workers .*poolRecord$/),
  ]);
  await ui.screenshot('machines');
  await shown(links.inProgress).toEqual([
    expect.stringMatching(/^Running example-node-0 starting .*createMachine$/),
    'Running example-node-1 waiting createMachine',
  ]);
  await ui.screenshot('in-progress');
  const troubles = ['Running example-node-1 waiting createMachine', 'Running needs-attention clusterRecord'];
  await shown(links.needsAttention).toEqual(troubles);
  await ui.screenshot('needs-attention');
  await shown(webUiLinks(temporal.uiUrl, { taskQueue: rig.taskQueue }).needsAttention).toEqual(troubles);
  const { details } = await ui.metadata(await recordOf('cluster', cluster));
  await ui.screenshot('cluster-failures');
  expect(await details.locator('li').allInnerTexts()).toEqual([
    expect.stringMatching(/^machine example-old: deleteMachine left behind secret /),
    expect.stringMatching(/^machine example-refused: createMachine failed as QuotaExceeded: .*send the request again/),
  ]);

  const byInstance = await ui.rows(`MillwrightInstanceId="${machines[1].instanceId}"`);
  expect(new Set(byInstance.map((row) => row.split(' ')[1]))).toEqual(new Set([machines[1].name]));
  await stuck.cancel();
  await failureOf(stuck.result());
});

test("a rollout's details are a table that says which machine it is at, and what that waits for", async () => {
  const batch = await controlPlane({ name: 'rolling' });
  const before = batch.machines.filter(({ name }) => name.includes('master'));
  await rig.millwright.createMachines({ ...batch, machines: before });
  rig.proxy.configure({ newInstances: { targetHealth: 'Target.Timeout' } });
  const machines = before.map((master) => ({ ...master, spec: { ...master.spec, instanceType: 'm5.2xlarge' } }));
  const rolling = await rig.millwright.start('applyCluster', {
    cluster: batch.cluster,
    machines,
    allowReplace: true,
    rollout: { hooks: false },
  });
  const { name } = await untilProgress(rolling, /Target\.Timeout/);

  const { details } = await ui.metadata(rolling);
  await ui.screenshot('rollout');
  expect(await details.locator('tr', { hasText: name }).innerText()).toContain('Target.Timeout');
  await rolling.cancel();
  await failureOf(rolling.result());
});

test("a pool's details are a table of its size, with what it has lost", async () => {
  const cluster = rig.cluster();
  const pools = [pool({ heal: { every: '500ms' } })];
  const { machines } = await rig.millwright.applyCluster({ cluster, pools });
  await rig.proxy.interrupt(machines[0].instanceId);

  await expect
    .poll(async () => {
      await ui.open(await recordOf('pool', cluster, 'workers'), 'user-metadata');
      const details = ui.page.locator('iframe').last().contentFrame().locator('main');
      await details.waitFor();
      await ui.screenshot('pool');
      return [await details.locator('table').allInnerTexts(), await details.innerText()].map(String);
    })
    .toEqual([expect.stringMatching(/workers\s+3\s+3\s/), expect.stringContaining(machines[0].name)]);
});

test("a dead master shows on its own record and on its cluster's, until it is replaced", async () => {
  const cluster = rig.cluster({ name: 'watched' });
  const desired = {
    cluster,
    machines: masters({ kubernetesVersion: 'v1.33.4' }),
    pools: [pool({ heal: { every: '500ms' } })],
  };
  const { machines } = await rig.millwright.applyCluster(desired);
  const [master, member] = [machines.find(({ name }) => name === 'm2'), machines.find(({ pool }) => pool)];
  await Promise.all([master, member].map(({ instanceId }) => rig.faults.interrupt(instanceId)));
  await until(() => liveOf(rig, cluster).length === 5);

  const links = webUiLinks(temporal.uiUrl, { cluster: cluster.name });
  await expect.poll(() => ui.rowsAt(links.needsAttention)).toEqual(['Running needs-attention clusterRecord']);
  expect(await ui.rowsAt(links.inventory)).toContain(`Running m2 unhealthy ${master.instanceId} machineRecord`);
  await ui.screenshot('unhealthy-inventory');
  const detailsOf = async (...record) => (await ui.metadata(await recordOf(...record))).details.innerText();
  expect(await detailsOf('machine', cluster, 'm2')).toMatch(
    new RegExp(`m2: unhealthy\\s+Since \\S+Z, ${master.instanceId} is terminated`),
  );
  await ui.screenshot('unhealthy-machine');
  expect(await detailsOf('cluster', cluster)).toMatch(/Needs attention.*machine m2: .*terminated.*1\.33\.4/s);
  await ui.screenshot('unhealthy-cluster');

  await rig.millwright.replaceMachine({ cluster, ...desired.machines[2], rollout: { hooks: false } });
  await expect.poll(() => detailsOf('cluster', cluster)).toContain('Nothing needs attention');
  expect(await detailsOf('machine', cluster, 'm2')).toMatch(/m2: ready/);
  await rig.millwright.deleteCluster({ cluster });
});

test("each workflow's ID or summary names its cluster, and a child's its machine or pool", async () => {
  const cluster = rig.cluster({ name: 'named' });
  const since = new Date().toISOString();
  const desired = { cluster, machines: [machine({ name: 'solo' })], pools: [pool({ heal: { every: '500ms' } })] };
  const { machines } = await rig.millwright.applyCluster(desired);
  await rig.faults.interrupt(machines.find(({ pool }) => pool).instanceId);
  await until(() => liveOf(rig, cluster).length === 4);
  await rig.millwright.deleteMachines({ cluster, names: ['solo'] });
  await rig.millwright.deleteCluster({ cluster });

  const query = `StartTime > "${since}" AND MillwrightCluster = "named"`;
  const labels = {};
  for await (const { type, workflowId, runId } of rig.temporal.workflow.list({ query })) {
    const description = await rig.temporal.workflow.getHandle(workflowId, runId).describe();
    labels[type] = `${workflowId} ${await description.staticSummary()}`;
  }
  expect(Object.values(labels).filter((label) => !label.includes('named'))).toEqual([]);
  const naming = (name, types) => Object.fromEntries(types.map((type) => [type, expect.stringContaining(name)]));
  expect(labels).toMatchObject({
    ...naming('solo', ['createGroup', 'createInBatch', 'deleteGroup', 'deleteInBatch', 'machineRecord']),
    ...naming('workers', ['convergePool', 'healPool', 'deletePool', 'poolRecord']),
  });
});

test('a create says in plain words what it is, what it waits for and what it did', async () => {
  const { hit, release } = refuseThenHold();
  const options = { name: 'node-0', spec: { instanceType: 'm6i.xlarge' }, fallbacks: [{ instanceType: 'm5.xlarge' }] };
  const cluster = rig.cluster({
    name: 'prod',
    subnets: rig.network.subnets.slice(0, 1),
    s3Bucket: { name: 'prod-bootstrap' },
  });
  const operation = await rig.millwright.start('createMachine', request(cluster, options));
  await hit;

  const { summary, details } = await ui.metadata(operation);
  expect((await summary.innerText()).trim()).toBe('Create machine node-0 in cluster prod (us-east-1)');
  expect(await details.innerText()).toContain('no capacity for m6i.xlarge in us-east-1a, trying m5.xlarge');
  await ui.screenshot('details');

  release();
  const { instanceId } = await operation.result();
  await ui.open(operation, 'timeline');
  const labels = async () => (await ui.page.locator('svg text').allTextContents()).join('\n');
  for (const words of [
    'Store the bootstrap data in S3',
    'm5.xlarge in us-east-1a',
    `Wait until ${instanceId} is running`,
  ]) {
    await expect.poll(labels).toContain(words);
  }
  // The timeline shows summaries as plain text, so an escape meant for Markdown would show.
  expect(await labels()).not.toContain('\\');
  await ui.page.getByText('Store the bootstrap data').last().scrollIntoViewIfNeeded();
  await ui.screenshot('timeline');
});

test.each(['createMachine', 'createMachines'])(
  "Markdown in AWS's message stays text in the details of %s",
  async (workflow) => {
    const message =
      '**bold** _slant_ `code` ~~out~~ [link](http://127.0.0.1/a) ![image](http://127.0.0.1/b) <i>tag</i> &amp; www.example.com' +
      ' me@example.com mailto:me@example.com $1 and $2 --force';
    rig.proxy.inject({ action: 'RunInstances', fault: { error: 'VcpuLimitExceeded', message } });
    const { cluster, ...machine } = request(rig.cluster(), { store: 'ignition-inline' });
    const input = workflow === 'createMachine' ? { cluster, ...machine } : { cluster, machines: [machine] };
    const operation = await rig.millwright.start(workflow, input);
    await failureOf(operation.result());

    const { details } = await ui.metadata(operation);
    await ui.screenshot(`markdown-${workflow}`);
    expect(await details.innerText()).toContain(message);
    expect(await details.locator('a, img, em, i, code, del').allInnerTexts()).toEqual([]);
  },
);
