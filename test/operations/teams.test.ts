import { randomUUID } from 'node:crypto';
import { Client } from '@temporalio/client';
import { beforeAll, expect, test } from 'vitest';
import { Millwright } from '../../client/index.js';
import { describeInstance } from '../support/account.js';
import { startCommand } from '../support/command.js';
import { actionsOf, bare, idsOf, pool } from '../support/fleets.js';
import { launchesOf } from '../support/outcomes.js';
import { machine } from '../support/requests.js';
import { useRig } from '../support/use-rig.js';
import { failureOf, until } from '../support/waiting.js';
import { afterLooks, attentionOf } from '../support/watch.js';

// One AWS account. The rig's namespace is `default`, and the other team's name is too long for a tag.

const rig = useRig();
const namespace = `team-b-${randomUUID()}-${'x'.repeat(150)}`;
let other: Millwright;

beforeAll(async () => {
  const { connection, workflowService } = rig.temporal;
  await workflowService.registerNamespace({ namespace, workflowExecutionRetentionPeriod: { seconds: 86_400 } });
  await rig.addWorker({ TEMPORAL_NAMESPACE: namespace });
  const client = new Client({ connection, namespace });
  other = new Millwright({ client, taskQueue: rig.taskQueue, sealKeys: rig.sealKey });
});

const m0 = machine({ name: 'm0', store: 'secrets-manager' });
const recordOn = async (id: string) =>
  (await describeInstance(rig.aws, id)).Tags.find(({ Key }) => Key === 'millwright/record').Value;
const managersOf = (cluster) =>
  Promise.all(idsOf(rig, cluster).map(async (id) => / ns=\w+:(default|team-b)/.exec(await recordOn(id))?.[1]));

async function applied(changes = {}, heal = false) {
  const files = { cluster: rig.cluster(changes), machines: [m0], pools: [pool({ replicas: 1, heal })] };
  await rig.millwright.applyCluster(files);
  return files;
}

async function expectRefusals(client: Millwright, files, words: RegExp) {
  const { cluster } = files;
  const requests = {
    applyCluster: { ...files, machines: [], prune: true },
    createMachine: { cluster, ...m0, name: 'm1' },
    createMachines: { cluster, machines: [{ ...m0, name: 'm1' }] },
    replaceMachine: { cluster, ...m0 },
    completeBootstrap: { cluster, name: 'm0' },
    deleteMachine: { cluster, name: 'm0', force: true },
    deleteMachines: { cluster, names: ['m0'] },
    releaseMachines: { cluster, names: ['m0'] },
    scalePool: { cluster, name: 'workers', replicas: 2 },
    replacePool: { cluster, name: 'workers' },
    deletePool: { cluster, name: 'workers' },
    auditCluster: { cluster, fix: true },
    snapshotCluster: { cluster },
    deleteBootstrapBucket: { cluster },
    deleteCluster: { cluster: bare(cluster), force: true },
  };
  const [holdings, calls] = [await rig.holdings(), rig.proxy.calls.length];
  const refusal = { type: 'Conflict', message: expect.stringMatching(words) };
  await Promise.all(
    Object.entries(requests).map(async ([workflow, request]) =>
      expect(await failureOf(client[workflow](request)), workflow).toMatchObject(refusal),
    ),
  );
  expect(rig.proxy.calls.slice(calls).filter(({ write }) => write)).toEqual([]);
  expect(await rig.holdings()).toEqual(holdings);
}

test('another namespace reads a cluster, and changes nothing of it', async () => {
  const files = await applied({ watch: false });
  const { cluster } = files;
  const ids = idsOf(rig, cluster);
  const refusal = /managed by the Temporal namespace default\..*takeOver \(--take-over\)/;
  await expectRefusals(other, files, refusal);
  expect((await failureOf(other.releaseMachines({ cluster }))).message).toMatch(refusal);
  const adoption = { ...m0, cluster: rig.cluster(), spec: { ...m0.spec, instanceID: ids[0] }, bootstrap: undefined };
  expect((await failureOf(other.createMachine({ ...adoption, adopt: true }))).message).toMatch(/namespace default\./);

  expect((await other.listMachines({ cluster })).machines.map(({ instanceId }) => instanceId)).toEqual(ids);
  expect((await other.planCluster(files)).refusals).toEqual([expect.stringMatching(refusal)]);
  expect(await managersOf(cluster)).toEqual(['default', 'default']);
});

test('after a takeover only the new namespace changes and heals the cluster', async () => {
  const files = await applied({}, { every: '200ms', after: '1s' });
  const { cluster } = files;
  const [, member] = idsOf(rig, cluster);
  const unwatched = { ...files, cluster: { ...cluster, watch: false } };
  const settings = { ...rig.settings, TEMPORAL_NAMESPACE: namespace };
  const { code, stderr } = await startCommand('apply -f - --yes --take-over', settings, unwatched).ended;
  expect([code, stderr]).toEqual([0, expect.stringContaining('taken over from the Temporal namespace default')]);
  expect(await managersOf(cluster)).toEqual(['team-b', 'team-b']);
  expect(actionsOf(await other.planCluster(unwatched))).toEqual(['none m0', 'none workers']);
  await expectRefusals(rig.millwright, files, /namespace team-b-.*millwright release/);

  await rig.aws.ec2.terminateInstances({ InstanceIds: [member] });
  await afterLooks(rig, cluster);
  expect(launchesOf(rig, cluster)).toHaveLength(2);
  expect(await attentionOf(rig, cluster)).toEqual([expect.stringMatching(/team-b-.*Nothing heals from here/)]);
  await other.applyCluster(files);
  expect(await managersOf(cluster)).toEqual(['team-b', 'team-b']);

  // The old watch must not bring back what the new namespace deletes.
  await other.deleteCluster({ cluster });
  await afterLooks(rig, cluster);
  expect([await rig.kinds(), launchesOf(rig, cluster).length]).toEqual([[], 3]);
  await rig.millwright.releaseMachines({ cluster });
  await until(async () => (await attentionOf(rig, cluster)).length === 0);
  await rig.millwright.createMachine({ cluster, ...m0 });
  expect(await managersOf(cluster)).toEqual(['default']);
});

test("the old namespace's deletes spare the instances although EC2 fails their check, and its release leaves AWS alone", async () => {
  const files = await applied({ watch: false });
  const { cluster } = files;
  await other.applyCluster({ ...files, takeOver: true });
  const holdings = await rig.holdings();
  rig.proxy.inject({ action: 'DescribeInstances', times: 3, fault: '500' });
  expect(await failureOf(rig.millwright.deleteCluster({ cluster }))).toMatchObject({ type: 'Conflict' });
  expect(await rig.holdings()).toEqual(holdings);
  rig.proxy.inject({ action: 'DescribeInstances', times: 3, fault: '500' });
  expect((await failureOf(rig.millwright.deleteMachine({ cluster, name: 'm0' }))).message).toMatch(/namespace team-b/);

  const calls = rig.proxy.calls.length;
  await rig.millwright.releaseMachines({ cluster });
  expect(rig.proxy.calls.slice(calls).filter(({ write }) => write)).toEqual([]);
  expect(await managersOf(cluster)).toEqual(['team-b', 'team-b']);

  await rig.millwright.applyCluster({ ...files, takeOver: true });
  expect([await managersOf(cluster), launchesOf(rig, cluster).length]).toEqual([['default', 'default'], 2]);
});

test('instances from before 0.4.0 show no drift and are refused to nobody, until a takeover names a namespace', async () => {
  const files = await applied({ watch: false });
  const { cluster } = files;
  for (const id of idsOf(rig, cluster)) {
    const Value = (await recordOn(id)).replace(/ ns=.*/, '');
    await rig.aws.ec2.createTags({ Resources: [id], Tags: [{ Key: 'millwright/record', Value }] });
  }
  expect(actionsOf(await rig.millwright.applyCluster(files))).toEqual(['none m0', 'none workers']);
  expect((await rig.millwright.auditCluster({ cluster })).findings).toEqual([]);
  expect((await other.planCluster(files)).refusals ?? []).toEqual([]);
  await other.completeBootstrap({ cluster, name: 'm0' });
  expect(await managersOf(cluster)).toEqual([undefined, undefined]);

  await rig.millwright.applyCluster({ ...files, takeOver: true });
  expect(await managersOf(cluster)).toEqual(['default', 'default']);
});
