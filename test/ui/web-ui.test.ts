import { join } from 'node:path';
import { afterAll, beforeAll, beforeEach, expect, test } from 'vitest';
import { loadManifests } from '../../client/index.js';
import { startMoto } from '../../testing/servers/moto.js';
import { startTemporal } from '../../testing/servers/temporal.js';
import { findTools } from '../../testing/servers/tools.js';
import { EXAMPLES } from '../support/command.js';
import { request } from '../support/requests.js';
import { type Rig, startRig } from '../support/rig.js';
import { failureOf, FOR_EVER, until, untilProgress } from '../support/waiting.js';
import { openWebUi } from './browser.js';

const COLUMNS = ['Status', 'MillwrightMachine', 'MillwrightPhase', 'MillwrightInstanceId', 'Type'];
const NO_CAPACITY = { error: 'InsufficientInstanceCapacity', status: 500 };

let temporal, moto;
let rig: Rig;
let ui: Awaited<ReturnType<typeof openWebUi>>;

beforeAll(async () => {
  const tools = await findTools({ log: console.log });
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

test("one filter shows a cluster's machines, with their phases and instances", async () => {
  const batch = await controlPlane();
  const { machines } = await rig.millwright.createMachines(batch);
  await rig.millwright.createMachine(request(rig.cluster({ name: 'example-2' })));
  rig.proxy.configure({ pendingMs: FOR_EVER });
  await untilProgress(
    await rig.millwright.start('createMachine', request(batch.cluster, { name: 'example-node-0' })),
    /^starting/,
  );

  const filter = 'MillwrightCluster="example" AND WorkflowType="machineRecord" AND ExecutionStatus="Running"';
  await expect
    .poll(async () => (await ui.rows(filter)).sort())
    .toEqual([
      ...machines.map(({ name, instanceId }) => `Running ${name} ready ${instanceId} machineRecord`),
      expect.stringMatching(/^Running example-node-0 starting i-\w+ machineRecord$/),
    ]);
  await ui.screenshot('machines');

  const byInstance = await ui.rows(`MillwrightInstanceId="${machines[1].instanceId}"`);
  expect(new Set(byInstance.map((row) => row.split(' ')[1]))).toEqual(new Set([machines[1].name]));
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
