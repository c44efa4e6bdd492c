import { expect, test } from 'vitest';
import { liveOf } from '../support/fleets.js';
import { launchesOf, recordOf } from '../support/outcomes.js';
import { machine, noise, request } from '../support/requests.js';
import { useRig } from '../support/use-rig.js';
import { failureOf, FOR_EVER, until } from '../support/waiting.js';

const rig = useRig({ MILLWRIGHT_AWS_TIMEOUT: '3s' });

const inline = (cluster, options = {}) => request(cluster, { store: 'ignition-inline', ...options });
const describeRun = ({ workflowId, runId }) => rig.temporal.workflow.getHandle(workflowId, runId).describe();

test('a thousand machines with twenty bad tag keys each are an InvalidRequest', async () => {
  const additionalTags = Object.fromEntries(Array.from({ length: 20 }, (_, index) => [`aws:${noise(60)}${index}`, '']));
  const machines = Array.from({ length: 1000 }, (_, index) => ({
    ...machine({ name: `m${index}`, spec: { additionalTags } }),
    bootstrap: undefined,
  }));
  const handle = await rig.startRaw('createMachines', {
    cluster: rig.cluster(),
    machines,
    bootstrap: machine().bootstrap,
  });
  const { cause } = await failureOf(handle.result());
  expect(cause).toMatchObject({ type: 'InvalidRequest', message: expect.stringContaining('and 19990 more') });
});

test('long filters are not copied into the history with each attempt for capacity', async () => {
  const cluster = rig.cluster();
  const values = [rig.network.subnets[0].id, ...Array.from({ length: 199 }, () => noise(230))];
  const fallbacks = Array(20).fill({ subnet: { filters: [{ name: 'subnet-id', values }] } });
  rig.proxy.configure({ capacity: [{ instances: 0 }] });
  const create = await rig.millwright.start(
    'createMachine',
    request(cluster, { fallbacks, timeouts: { capacity: '0s' } }),
  );

  expect(await failureOf(create.result())).toMatchObject({ type: 'NoCapacity' });
  // The spec in each of the cluster's three subnets, and each fallback.
  expect(rig.proxy.count('RunInstances')).toBe(3 + 20);
  expect((await describeRun(create)).historySize).toBeLessThan(5e6);
  expect(await rig.kinds()).toEqual(['bucket']);
});

test('the history that callers on one name cost grows in step with their number', async () => {
  async function eventsFor(callers) {
    const cluster = rig.cluster();
    rig.proxy.configure({ pendingMs: FOR_EVER });
    const creates = await Promise.all(
      Array.from({ length: callers }, () => rig.millwright.start('createMachine', inline(cluster))),
    );
    await until(
      async () =>
        (
          await recordOf(rig, cluster)
            .describe()
            .catch(() => undefined)
        )?.memo.record.queue.length === callers,
    );
    rig.proxy.configure({ pendingMs: 0 });
    await Promise.all(creates.map((create) => create.result()));
    const runs = await Promise.all([...creates.map(describeRun), recordOf(rig, cluster).describe()]);
    return runs.reduce((sum, { historyLength }) => sum + historyLength, 0);
  }
  expect((await eventsFor(16)) / (await eventsFor(4))).toBeLessThan(4.4);
});

test('a listing that cannot read AWS says why it waits, and then ends', async () => {
  rig.proxy.inject({ times: Infinity, fault: 'expired' });
  const cluster = rig.cluster();
  const operations = await Promise.all(
    ['listMachines', 'auditCluster', 'deleteCluster'].map((workflow) => rig.millwright.start(workflow, { cluster })),
  );
  for (const operation of operations)
    await until(async () => /credentials.*expired/.test((await operation.progress()).detail));
  for (const read of operations.slice(0, 2)) {
    expect(await failureOf(read.result())).toMatchObject({
      type: 'Timeout',
      message: expect.stringMatching(/credentials.*expired/),
    });
  }
  await rig.proxy.reset();
  await operations[2].result();
});

test('a fallback is tried when a quota refuses the spec, or its instance dies for lack of capacity', async () => {
  const cluster = rig.cluster();
  rig.proxy.inject({ action: 'RunInstances', fault: { error: 'MaxSpotInstanceCountExceeded' } });
  const spot = { name: 'spot', spec: { marketType: 'Spot' }, fallbacks: [{ marketType: 'OnDemand' }] };
  expect(await rig.millwright.createMachine(inline(cluster, spot))).toMatchObject({ marketType: 'OnDemand' });

  rig.proxy.configure({ dieAtLaunch: { code: 'Server.InsufficientInstanceCapacity', message: 'No room' } });
  const made = await rig.millwright.createMachine(inline(cluster, { fallbacks: [{ instanceType: 'm5.xlarge' }] }));
  expect(made).toMatchObject({ instanceType: 'm5.xlarge' });
  expect([launchesOf(rig, cluster).length, liveOf(rig, cluster).length]).toEqual([3, 2]);
});

test('SIGTERM in mid-batch hands the work over, and exits 0', async () => {
  const cluster = rig.cluster();
  const machines = Array.from({ length: 20 }, (_, index) => machine({ name: `m${index}`, store: 'secrets-manager' }));
  const batch = await rig.millwright.start('createMachines', { cluster, machines });
  await rig.proxy.waitFor('RunInstances');
  expect(await rig.worker.stop()).toEqual({ code: 0, signal: null });

  await rig.addWorker();
  await batch.result();
  expect(launchesOf(rig, cluster)).toHaveLength(20);
});
