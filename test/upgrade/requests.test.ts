import { afterAll, beforeAll, expect, inject, test } from 'vitest';
import { ApplicationFailure } from '@temporalio/client';
import { runCommand, startCommand } from '../support/command.js';
import { idsOf, liveOf, pool } from '../support/fleets.js';
import { launchesOf, recordOf } from '../support/outcomes.js';
import { machine, noise, request } from '../support/requests.js';
import type { Rig } from '../support/rig.js';
import { failureOf, until, untilProgress } from '../support/waiting.js';
import { PATIENCE_MS } from './old-work.js';
import { RELEASES } from './release.js';
import { runsOn, startOnRelease, stopRelease } from './upgrade.js';

// Requests that would end otherwise if they were only sent again. Each is held in a cluster of its own.

let rig: Rig, old, work;
let isHeld = true;
const faults = [];

const nodes = (instanceType = 'm5.large', names = ['a', 'b']) =>
  names.map((name) => machine({ name, store: 'ignition-inline', spec: { instanceType } }));
const typesOf = (cluster) => liveOf(rig, cluster).map(({ tags, instanceType }) => `${tags.Name} ${instanceType}`);
const mentioning =
  (...words) =>
  ({ params }) =>
    words.every((word) => JSON.stringify(params).includes(word));
const launchOf = (cluster, name) => mentioning(cluster.name, `"${name}"`);
const QUOTA = { error: 'VcpuLimitExceeded' };

/** Fails a call until the workers have been swapped. */
function hold(action, match, fault = '500') {
  faults.push(rig.proxy.inject({ action, match, times: Infinity, fault }));
  return faults.at(-1).hit;
}

/** Serves a hook whose calls, from the `nth` on, never return until the workers have been swapped. */
function holdHook(hook, nth = 1, others = {}) {
  let calls = 0;
  const { hooks } = old.serveHooks({
    ...others,
    [hook]: () => ++calls < nth || !isHeld || new Promise(() => undefined),
  });
  return { rollout: { hooks }, reached: () => until(() => calls >= nth, PATIENCE_MS), calls: () => calls };
}

const untilQueued = (record, length) =>
  until(async () => (await record.describe()).memo.record.queue.length === length, PATIENCE_MS);

async function halfMadeBatch(cluster) {
  const reached = hold('RunInstances', launchOf(cluster, 'b'), 'throttle');
  const fault = faults.at(-1);
  const operation = await old.start('createMachines', { cluster, machines: nodes(), onFailure: 'rollback' });
  await Promise.all([reached, untilProgress(operation, /^ready/, PATIENCE_MS)]);
  return { operation, fault };
}

const HOLDS = {
  async scaleThenScale(cluster) {
    await old.applyCluster({ cluster, pools: [pool({ replicas: 1 })] });
    const reached = hold('RunInstances', mentioning(cluster.name));
    const first = await old.start('scalePool', { cluster, name: 'workers', replicas: 3 });
    await reached;
    const operation = await old.start('scalePool', { cluster, name: 'workers', replicas: 2 });
    const record = `millwright/pool/${rig.account}/${cluster.region}/${cluster.name}/workers`;
    await untilQueued(rig.temporal.workflow.getHandle(record), 2);
    return { operation, firstId: first.workflowId };
  },
  async deleteThenCreate(cluster) {
    const { instanceId } = await old.createMachine({ cluster, ...nodes()[0] });
    const reached = hold('TerminateInstances', mentioning(instanceId));
    const first = await old.start('deleteMachine', { cluster, name: 'a' });
    await reached;
    const operation = await old.start('createMachine', { cluster, ...nodes()[0] });
    await untilQueued(recordOf(rig, cluster, 'a'), 2);
    return { operation, firstId: first.workflowId };
  },
  async lateApply(cluster) {
    await old.applyCluster({ cluster, machines: nodes() });
    const { rollout, reached } = holdHook('beforeDelete');
    const roll = { cluster, allowReplace: true };
    const operation = await old.start('applyCluster', { ...roll, machines: nodes('m5.xlarge'), rollout });
    await reached();
    await old.applyCluster({ ...roll, machines: nodes('m5.2xlarge', ['b']) });
    return { operation };
  },
  async approved(cluster) {
    await old.applyCluster({ cluster, machines: nodes() });
    const { rollout, reached } = holdHook('beforeDelete', 2);
    const wanted = { cluster, machines: nodes('m5.xlarge'), allowReplace: true, rollout };
    const approved = (await old.planCluster(wanted)).changes.map(({ id }) => id);
    const operation = await old.start('applyCluster', { ...wanted, approved });
    await reached();
    return { operation };
  },
  async replaced(cluster) {
    await old.createMachine({ cluster, ...nodes()[0] });
    const { rollout, reached, calls } = holdHook('afterDelete');
    const operation = await old.start('replaceMachine', { cluster, ...nodes()[0], rollout });
    await reached();
    return { operation, calls };
  },
  async renewed(cluster) {
    await old.applyCluster({ cluster, pools: [pool({ replicas: 2 })] });
    const { rollout, reached } = holdHook('beforeDelete', 2);
    const operation = await old.start('replacePool', { cluster, name: 'workers', rollout });
    await reached();
    return { operation };
  },
  async withdrawing(cluster) {
    await old.applyCluster({ cluster, machines: nodes() });
    const afterCreate = () => (isHeld ? Promise.reject(ApplicationFailure.nonRetryable('wrong kernel')) : undefined);
    const { rollout, reached } = holdHook('beforeDelete', 1, { afterCreate });
    const wanted = { cluster, machines: nodes('m5.xlarge'), allowReplace: true, rollout };
    const operation = await old.start('applyCluster', wanted);
    await reached();
    return { operation };
  },
  failingLater: halfMadeBatch,
  canceledBatch: halfMadeBatch,
  async rollingBack(cluster) {
    const { operation, fault } = await halfMadeBatch(cluster);
    const reached = hold('TerminateInstances', mentioning(idsOf(rig, cluster)[0]));
    rig.proxy.inject({ action: 'RunInstances', match: launchOf(cluster, 'b'), fault: QUOTA });
    fault.remove();
    await reached;
    return { operation };
  },
  async stopped(cluster) {
    const { rollout, reached } = holdHook('afterCreate');
    await old.createMachine({ cluster, ...nodes()[0] });
    const operation = await old.start('replaceMachine', { cluster, ...nodes()[0], rollout });
    await reached();
    const terminating = hold('TerminateInstances', mentioning(idsOf(rig, cluster)[1]));
    const { workflowId: deleteId } = await old.start('deleteMachine', { cluster, name: 'a' });
    await terminating;
    return { operation, deleteId };
  },
  async trial(cluster) {
    const isTrial = (call) => mentioning(cluster.name, 'millwright-doctor')(call) && !mentioning('DryRun')(call);
    const reached = hold('RunInstances', isTrial, 'lose-reply');
    const operation = await old.start('checkAccount', { cluster, machines: nodes(), launch: true });
    await reached;
    return { operation };
  },
  async fenced(cluster) {
    await old.createMachine({ cluster, ...nodes()[0] });
    const fault = rig.proxy.inject({
      match: mentioning(cluster.name),
      action: 'DescribeInstances',
      times: Infinity,
      fault: '500',
    });
    const operation = await old.start('deleteCluster', { cluster });
    await fault.hit;
    return { operation, fault };
  },
  async followed(cluster) {
    const input = { cluster, ...nodes()[0] };
    await old.createMachine({ cluster, ...nodes()[1] }, { key: `${cluster.name}/closed` });
    const fault = rig.proxy.inject({
      action: 'RunInstances',
      match: mentioning(cluster.name),
      times: Infinity,
      fault: '500',
    });
    const operation = await old.start('createMachine', input, { key: `${cluster.name}/open` });
    await fault.hit;
    return { operation, input, fault };
  },
  async large(cluster) {
    const additionalTags = Object.fromEntries(Array.from({ length: 30 }, () => [`t${noise(120)}`, noise(250)]));
    const input = request({ ...cluster, additionalTags }, { store: 'ignition-inline', spec: { additionalTags } });
    return { input, made: await old.createMachine(input), memo: (await recordOf(rig, cluster).describe()).memo };
  },
  async scheduled(cluster) {
    const reached = hold('DescribeInstances', mentioning(cluster.name));
    const { scheduleId } = await old.scheduleAudit({ cluster }, { every: '2s' });
    await reached;
    return { scheduleId };
  },
};

beforeAll(async () => {
  ({ rig, old } = await startOnRelease(inject('servers'), RELEASES['0.3.0']));
  const held = Object.entries(HOLDS).map(async ([name, begin]) => {
    const cluster = rig.cluster();
    return [name, { cluster, ...(await begin(cluster)) }];
  });
  work = Object.fromEntries(await Promise.all(held));

  await stopRelease(rig, work);
  await work.canceledBatch.operation.cancel();
  rig.proxy.inject({
    action: 'RunInstances',
    match: launchOf(work.failingLater.cluster, 'b'),
    times: Infinity,
    fault: QUOTA,
  });
  for (const fault of faults) fault.remove();
  isHeld = false;
});

afterAll(async () => {
  await rig?.millwright.unscheduleAudit({ cluster: work.scheduled.cluster });
  await old?.close();
  await rig?.stop();
});

const resultOf = async (workflowId) => (await rig.millwright.attach(workflowId)).result();

test('the library and the command line, waiting while the workers are swapped, get their result', async () => {
  const { operation, fault, cluster } = work.followed;
  const result = operation.result();
  const command = startCommand(['attach', operation.workflowId, '--json'], rig.settings);
  await command.untilPrinted(/No worker is answering/);
  await rig.addWorker();
  await until(async () => (await rig.millwright.attach(operation.workflowId)).runId !== operation.runId, PATIENCE_MS);
  await untilProgress(operation, /^(preparing|launching)/, PATIENCE_MS);
  fault.remove();

  const { instanceId } = await result;
  expect(await command.ended).toMatchObject({ code: 0, stdout: expect.stringContaining(instanceId) });
  expect(launchesOf(rig, cluster)).toHaveLength(2);
});

test("a cluster's delete keeps its fence", async () => {
  const { cluster, operation, fault } = work.fenced;
  const late = await rig.millwright.start('createMachine', { cluster, ...nodes()[1] });
  await until(async () => (await late.progress()).machines[0].phase === 'failed', PATIENCE_MS);
  fault.remove();
  expect(await failureOf(late.result())).toMatchObject({ type: 'Aborted' });
  await operation.result();
  expect(liveOf(rig, cluster)).toEqual([]);
});

test('keys, results and the history of requests open, and a moved request shows once', async () => {
  const { cluster, input, operation } = work.followed;
  const again = await rig.millwright.createMachine(input, { key: `${cluster.name}/open` });
  expect(again).toEqual(await operation.result());
  const closed = await rig.millwright.start(
    'createMachine',
    { cluster, ...nodes()[1] },
    { key: `${cluster.name}/closed` },
  );
  expect(await closed.result()).toMatchObject({ name: 'b' });
  expect(await closed.progress()).toEqual({ machines: [] });
  expect(await runCommand(['attach', closed.workflowId], rig.settings)).toMatchObject({ code: 0 });

  const ask = async (command) =>
    JSON.parse((await runCommand([command, '--cluster', cluster.name, '--json'], rig.settings)).stdout);
  expect((await ask('history')).history.map(({ what, outcome }) => `${what} ${outcome}`)).toEqual([
    'createMachine a succeeded',
    'createMachine b succeeded',
  ]);
  expect((await ask('operations')).operations).toEqual([]);
});

test('two scales of a pool keep their order', async () => {
  const { cluster, operation, firstId } = work.scaleThenScale;
  expect((await resultOf(firstId)).pools).toMatchObject([{ running: 3 }]);
  await operation.result();
  await expect.poll(() => liveOf(rig, cluster).length, { timeout: PATIENCE_MS }).toBe(2);
});

test('a delete does not remove the machine of a create that was waiting for it', async () => {
  const { cluster, operation, firstId } = work.deleteThenCreate;
  const [{ instanceId }] = await Promise.all([operation.result(), resultOf(firstId)]);
  expect([idsOf(rig, cluster), launchesOf(rig, cluster).length]).toEqual([[instanceId], 2]);
});

test('an apply does not undo a newer one', async () => {
  const { cluster, operation } = work.lateApply;
  expect(await failureOf(operation.result())).toMatchObject({ type: 'Conflict' });
  expect(typesOf(cluster).sort()).toEqual(['a m5.xlarge', 'b m5.2xlarge']);
});

test('an approved plan that is half done is finished', async () => {
  const { cluster, operation } = work.approved;
  expect((await operation.result()).changes).toMatchObject([{ action: 'replace' }, { action: 'replace' }]);
  expect([typesOf(cluster), launchesOf(rig, cluster).length]).toEqual([['a m5.xlarge', 'b m5.xlarge'], 4]);
});

test.each([
  ['replaced', 1],
  ['renewed', 2],
])('what was all but %s is not replaced again', async (name, size) => {
  const { cluster, operation } = work[name];
  await operation.result();
  const launched = launchesOf(rig, cluster).map(({ instanceId }) => instanceId);
  await expect.poll(() => idsOf(rig, cluster), { timeout: PATIENCE_MS }).toEqual(launched.slice(size));
  expect(launched).toHaveLength(2 * size);
});

test('an afterDelete that had not returned is called again', async () => {
  await work.replaced.operation.result();
  expect(work.replaced.calls()).toBe(2);
});

test('a successor that was being withdrawn goes, and the roll fails for its own reason', async () => {
  const { cluster, operation } = work.withdrawing;
  const failure = await failureOf(operation.result());
  expect(failure).toMatchObject({ type: 'HookFailed', message: expect.stringContaining('wrong kernel') });
  expect([typesOf(cluster).sort(), launchesOf(rig, cluster).length]).toEqual([['a m5.large', 'b m5.large'], 3]);
});

test.each([
  ['failingLater', 'QuotaExceeded'],
  ['rollingBack', 'QuotaExceeded'],
  ['canceledBatch', 'Canceled'],
])('the batch %s rolls back the machine that it had made', async (name, type) => {
  const { cluster, operation } = work[name];
  expect(await failureOf(operation.result())).toMatchObject({ type });
  expect(launchesOf(rig, cluster).filter(({ tags }) => tags.Name === 'a')).toHaveLength(1);
  expect(liveOf(rig, cluster)).toEqual([]);
});

test('a replacement that a delete had stopped stays stopped', async () => {
  const { cluster, operation, deleteId } = work.stopped;
  expect(await failureOf(operation.result())).toMatchObject({ type: 'Aborted' });
  await resultOf(deleteId);
  expect([liveOf(rig, cluster), launchesOf(rig, cluster).length]).toEqual([[], 2]);
});

test("an account's check leaves no trial machine", async () => {
  const { cluster, operation } = work.trial;
  expect((await operation.result()).checks).toContainEqual(
    expect.objectContaining({ name: 'trial-cleanup', outcome: 'ok' }),
  );
  expect(liveOf(rig, cluster)).toEqual([]);
});

test('a record that is too large for its memo keeps its state', async () => {
  const { cluster, input, made, memo } = work.large;
  expect(memo.record).toHaveProperty('elsewhere');
  const { cluster: described, ...one } = input;
  const { changes } = await rig.millwright.planCluster({ cluster: described, machines: [one] });
  expect(changes).toMatchObject([{ action: 'none' }]);
  await rig.millwright.deleteMachine({ cluster, name: made.name });
  expect(liveOf(rig, cluster)).toEqual([]);
});

test('a schedule goes on auditing', async () => {
  const filter = "WorkflowType = 'auditCluster' AND ExecutionStatus = 'Completed'";
  await until(async () => (await runsOn(rig, filter)).length > 1, PATIENCE_MS);
});
