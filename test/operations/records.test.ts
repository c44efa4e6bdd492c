import { Client } from '@temporalio/client';
import { MockActivityEnvironment } from '@temporalio/testing';
import pLimit from 'p-limit';
import { expect, onTestFinished, test } from 'vitest';
import { changeRecord } from '../../activities/records/store.js';
import { jsonBytes } from '../../contract/core/lists.js';
import { runCommand } from '../support/command.js';
import { actionsOf, bare, idsOf, pool } from '../support/fleets.js';
import { machine, noise } from '../support/requests.js';
import { useRig } from '../support/use-rig.js';
import { until } from '../support/waiting.js';

const rig = useRig();

const INLINE = { store: 'cloud-init-inline' };
const LONG_TAGS = Object.fromEntries(Array.from({ length: 38 }, (_, index) => [noise(120) + index, noise(250)]));

test('a state that no memo could hold is kept whole, also when its record is terminated', async () => {
  // The watch would open the pool's record again, before or after the plan.
  const cluster = rig.cluster({ additionalTags: LONG_TAGS, watch: false });
  const wanted = { cluster, machines: [machine(INLINE)], pools: [pool({ ...INLINE, replicas: 1 })] };
  await rig.millwright.applyCluster(wanted);
  const place = `${rig.account}/${cluster.region}/${cluster.name}`;

  for (const path of [`machine/${place}/m0`, `pool/${place}/workers`]) {
    const record = rig.temporal.workflow.getHandle(`millwright/${path}`);
    expect(jsonBytes((await record.describe()).memo)).toBeLessThan(1000);
    await record.terminate();
  }
  expect(actionsOf(await rig.millwright.planCluster(wanted))).toEqual(['recover m0', 'recover workers']);
  await rig.millwright.scalePool({ cluster, name: 'workers', replicas: 2 });
  await rig.aws.ec2.deleteTags({
    Resources: idsOf(rig, cluster),
    Tags: [{ Key: 'millwright/machine' }, { Key: 'millwright/pool' }],
  });
  await rig.millwright.deleteCluster({ cluster: bare(cluster) });
  expect(await rig.kinds()).toEqual([]);
});

test('records whose memos add up to more than a reply can hold are listed', async () => {
  const cluster = rig.cluster();
  const memo = (name) => ({ machine: name, record: { queue: [], ledger: { note: noise(45_000) } } });
  const records = await pLimit(10).map(Array(110).keys(), (index) =>
    rig.temporal.workflow.start('machineRecord', {
      workflowId: `millwright/machine/${rig.account}/${cluster.region}/${cluster.name}/m${index}`,
      taskQueue: 'unserved',
      memo: memo(`m${index}`),
    }),
  );
  onTestFinished(() => Promise.all(records.map((record) => record.terminate())));
  const query = `WorkflowId STARTS_WITH 'millwright/machine/${rig.account}/${cluster.region}/${cluster.name}/'`;
  await until(async () => (await rig.temporal.workflow.count(query)).count === 110);

  expect((await rig.millwright.listMachines({ cluster })).machines).toEqual([]);
  const { stdout } = await runCommand('clusters -o json', rig.settings);
  expect(JSON.parse(stdout).clusters).toContainEqual(expect.objectContaining({ name: cluster.name, machines: 110 }));
});

test.for([0, 1])("whoever opens a record late does not lose a delete's fence, after %i earlier runs", async (runs) => {
  const { name } = rig.cluster();
  const address = { kind: 'cluster', id: `millwright/cluster/${rig.account}/nowhere/${name}`, cluster: name, name };
  const amend = (temporal, amendment) =>
    new MockActivityEnvironment({ taskQueue: rig.taskQueue }).run(() =>
      changeRecord({ temporal, searchable: false }, address, { amendments: [amendment] }),
    );
  async function fence(runId) {
    await amend(rig.temporal, { fence: { workflowId: 'delete', runId } });
    await rig.temporal.workflow.getHandle(address.id).result();
  }
  if (runs > 0) await fence('earlier');

  // Two runs open and close between this client's read and its start.
  let meanwhile;
  const startWithDetails = async (input, next) => {
    await (meanwhile ??= fence('first').then(() => fence('second')));
    return next(input);
  };
  const slow = new Client({ connection: rig.temporal.connection, interceptors: { workflow: [{ startWithDetails }] } });
  const { ledger } = await amend(slow, { enrol: { machines: { late: 'node' }, requestedAt: 0 } });
  expect([ledger.deletes.slice(runs).map(({ runId }) => runId), ledger.machines]).toEqual([['first', 'second'], {}]);
});

test("a record's replies to writes do not store its ledger again", async () => {
  const cluster = rig.cluster();
  const { instanceId } = await rig.millwright.createMachine({ cluster, ...machine(INLINE) });
  const record = rig.temporal.workflow.getHandle(
    `millwright/machine/${rig.account}/${cluster.region}/${cluster.name}/m0`,
  );

  const replies = (await record.fetchHistory()).events.flatMap(
    (event) => event.workflowExecutionUpdateCompletedEventAttributes?.outcome.success.payloads ?? [],
  );
  expect(replies.length).toBeGreaterThan(0);
  for (const { data } of replies) expect(Buffer.from(data).toString()).not.toContain(instanceId);
  expect(JSON.stringify((await record.describe()).memo)).toContain(instanceId);
});
