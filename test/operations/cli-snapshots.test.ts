import { randomUUID } from 'node:crypto';
import { join } from 'node:path';
import { defaultPayloadConverter } from '@temporalio/common';
import { expect, onTestFinished, test } from 'vitest';
import { object } from '../fixtures/manifests.js';
import { folderWith, runCommand, untilAsked } from '../support/command.js';
import { machine } from '../support/requests.js';
import { useRig } from '../support/use-rig.js';

const rig = useRig();

const snapshotOf = (id: string, hoursAgo: number) => ({
  ...{ id, s3Uri: `s3://saved/prod/${id}.db`, takenAt: new Date(Date.now() - hoursAgo * 3_600_000).toISOString() },
  ...{ reason: 'scheduled', revision: 7, bytes: 2_500_000, sha256: '00', kubernetesVersion: 'v1.33.1' },
});
const [NEWER, OLDER] = [snapshotOf('newer', 3), snapshotOf('older', 5)];
const CHANGE = {
  id: 'c1',
  kind: 'machine',
  name: 'm0',
  action: 'replace',
  fields: [{ path: 'snapshot', to: 'newer' }],
};

/** A restore needs Kubernetes, so this answers in the worker's place. `sent` has the requests that reached it. */
function standIn() {
  const taskQueue = randomUUID();
  const { workflowService, connection, options } = rig.temporal;
  const [sent, stop] = [[], new AbortController()];
  const resultOf = (workflow, { dryRun }) => {
    if (workflow === 'listSnapshots') return { snapshots: [NEWER, OLDER] };
    const warnings = [dryRun ? 'Later writes would be lost.' : 'The data is 3h old.'];
    return { changes: [CHANGE], machines: [], warnings, snapshot: NEWER, account: rig.account, requestId: 'r1' };
  };
  async function serve() {
    for (;;) {
      const poll = { namespace: options.namespace, taskQueue: { name: taskQueue }, identity: 'stand-in' };
      const { taskToken, history, query, workflowType } = await connection.withDeadline(Date.now() + 70_000, () =>
        workflowService.pollWorkflowTaskQueue(poll),
      );
      if (query || !history) continue;
      const request = defaultPayloadConverter.fromPayload(
        history.events[0].workflowExecutionStartedEventAttributes.input.payloads[0],
      );
      sent.push(request);
      const result = { payloads: [defaultPayloadConverter.toPayload(resultOf(workflowType.name, request))] };
      const commands = [{ commandType: 4, completeWorkflowExecutionCommandAttributes: { result } }];
      await workflowService.respondWorkflowTaskCompleted({ namespace: options.namespace, taskToken, commands });
    }
  }
  const serving = connection
    .withAbortSignal(stop.signal, serve)
    .catch((error) => stop.signal.aborted || Promise.reject(error));
  onTestFinished(async () => {
    stop.abort();
    await serving;
  });

  const cluster = rig.cluster({ snapshots: { s3Uri: 's3://saved' } });
  const paused = object('Cluster', cluster.name, { spec: { paused: true } });
  const files = [paused, { cluster, machines: [machine({ role: 'control-plane' })] }];
  const file = join(folderWith({ 'cluster.json': files }), 'cluster.json');
  const settings = { ...rig.settings, MILLWRIGHT_TASK_QUEUE: taskQueue };
  return {
    sent,
    run: (words: string) => runCommand(`${words} -f ${file}`, settings),
    ask: (words: string) => untilAsked(`${words} -f ${file}`, settings),
  };
}

test('snapshots are listed with their ages', async () => {
  const { stdout } = await standIn().run('snapshots');
  expect(stdout).toMatch(/^SNAPSHOT .*\nnewer +3h +v1.33.1 +2.5 MB +scheduled\nolder +5h /);
});

test('a restore, even of paused files, shows its snapshot and plan, and does just that on a yes', async () => {
  const { sent, ask, run } = standIn();
  const key = `--key ${randomUUID()}`;
  const { shown, answer } = await ask(`restore --snapshot newer --force ${key}`);
  expect(shown).toMatch(/newer +3h +v1.33.1[^]*replace machine m0[^]*Later writes would be lost/);
  expect(sent).toMatchObject([{ dryRun: true, snapshot: 'newer', force: true }]);
  expect(await answer('y')).toMatchObject({ code: 0, stdout: expect.stringContaining('The data is 3h old') });
  expect(sent[1]).toMatchObject({ snapshot: NEWER.s3Uri, force: true, approved: ['r1', 'c1'] });
  expect(sent[1].dryRun).toBeUndefined();

  const again = (id) => run(`restore --snapshot ${id} --force ${key}`);
  expect(await Promise.all(['newer', 'older'].map(again))).toMatchObject([
    { code: 0 },
    { code: 1, stderr: expect.stringContaining('differs in snapshot') },
  ]);
  expect(sent).toHaveLength(2);
  expect(JSON.parse((await run('history --json')).stdout).history).toMatchObject([
    { what: 'restoreCluster from newer' },
  ]);
});

test('a dry run, and a restore that cannot ask, go no further than the plan', async () => {
  const { sent, run } = standIn();
  expect(await Promise.all([run('restore --dry-run --yes'), run('restore')])).toMatchObject([
    { code: 0, stdout: expect.stringContaining('1 to replace') },
    { code: 2, stderr: expect.stringContaining('Add --yes') },
  ]);
  expect(sent).toMatchObject([{ dryRun: true }, { dryRun: true }]);
});
