import { fileURLToPath } from 'node:url';
import { DefaultLogger, Runtime, Worker } from '@temporalio/worker';
import { expect, test } from 'vitest';
import { REVISION } from '../../model/migration.js';
import * as workflows from '../../workflows/index.js';
import * as written from '../../workflows/unstamped.js';
import { readHistories } from './histories.js';

const workflowBundle = { codePath: fileURLToPath(new URL('../../dist/workflow-bundle.js', import.meta.url)) };

Runtime.install({ logger: new DefaultLogger('ERROR'), telemetryOptions: { logging: { filter: 'ERROR' } } });

async function failuresOf(histories) {
  // A workflow tells by the start of its ID whether the engine started it.
  const idOf = ({ events }) => events[0].workflowExecutionStartedEventAttributes.workflowId;
  const runs = histories.map(({ name, history }) => ({ workflowId: `${idOf(history)} in ${name}`, history }));
  const failures = [];
  for await (const { workflowId, error } of Worker.runReplayHistories({ workflowBundle }, runs)) {
    if (error) failures.push(`${workflowId}: ${error.message}`);
  }
  return failures;
}

test('a worker is given every workflow', () => {
  expect(Object.keys(workflows).sort()).toEqual(Object.keys(written).sort());
});

test('every workflow has a recorded history, and creates and changes have one for each way of ending', () => {
  const names = readHistories().map(({ name }) => name);
  const wanted = [
    ...Object.keys(workflows).map((workflow) => `${workflow}.`),
    ...['createMachine', 'createMachines', 'applyCluster', 'changeMachine', 'convergePool'].flatMap((workflow) =>
      ['completed', 'failed', 'cancelled'].map((status) => `${workflow}.${status}`),
    ),
    ...['machineRecord', 'clusterRecord', 'poolRecord', 'watchCluster'].map((workflow) => `${workflow}.running`),
  ];
  expect(wanted.filter((start) => !names.some((name) => name.startsWith(start)))).toEqual([]);
});

test("every recorded history replays on today's workflows", async () => {
  const advice =
    'If this revision has been released, raise REVISION in model/migration.ts. Then run: npm run record-histories';
  expect(await failuresOf(readHistories()), advice).toEqual([]);
});

test.each(['machineRecord', 'createMachine'])('a %s of another revision fails its first task', async (workflow) => {
  // The doctor's trial is a child, which is stamped in another way than a caller's request.
  const isChild = ({ events }) => events[0].workflowExecutionStartedEventAttributes.workflowId.includes('/doctor/');
  const altered = readHistories().find(
    ({ name, history }) => name.startsWith(`${workflow}.completed`) && !isChild(history),
  );
  const [{ workflowExecutionStartedEventAttributes: start }] = altered.history.events;
  const marker = altered.history.events.map((event) => event.markerRecordedEventAttributes).find(Boolean);
  if (marker) marker.details.result.payloads[0].data = Buffer.from(JSON.stringify({ revision: REVISION + 1 }));
  else start.memo.fields.workflowRevision.data = Buffer.from(String(REVISION + 1));
  expect(await failuresOf([altered])).toEqual([expect.stringContaining(`has revision ${REVISION + 1}`)]);
});

test('a history that today would take another course does not', async () => {
  const altered = readHistories().find(({ name }) => name.startsWith('deleteMachine.completed'));
  const { activityType } = altered.history.events
    .map((event) => event.activityTaskScheduledEventAttributes)
    .find(Boolean);
  activityType.name = 'somethingElse';
  expect(await failuresOf([altered])).toEqual([expect.stringMatching(/nondetermin/i)]);
});
