import { fileURLToPath } from 'node:url';
import { DefaultLogger, Runtime, Worker } from '@temporalio/worker';
import { expect, test } from 'vitest';
import * as workflows from '../../workflows/index.js';
import { readHistories } from './histories.js';

const workflowBundle = { codePath: fileURLToPath(new URL('../../dist/workflow-bundle.js', import.meta.url)) };

Runtime.install({ logger: new DefaultLogger('ERROR'), telemetryOptions: { logging: { filter: 'ERROR' } } });

async function failuresOf(histories) {
  const runs = histories.map(({ name, history }) => ({ workflowId: name, history }));
  const failures = [];
  for await (const { workflowId, error } of Worker.runReplayHistories({ workflowBundle }, runs)) {
    if (error) failures.push(`${workflowId}: ${error.message}`);
  }
  return failures;
}

test('every workflow has a recorded history, and creates and changes have one for each way of ending', () => {
  const names = readHistories().map(({ name }) => name);
  const wanted = [
    ...Object.keys(workflows).map((workflow) => `${workflow}.`),
    ...['createMachine', 'createMachines', 'applyCluster', 'changeMachine', 'convergePool'].flatMap((workflow) =>
      ['completed', 'failed', 'cancelled'].map((status) => `${workflow}.${status}`),
    ),
    ...['machineRecord', 'clusterRecord', 'poolRecord', 'healPool'].map((workflow) => `${workflow}.running`),
  ];
  expect(wanted.filter((start) => !names.some((name) => name.includes(`/${start}`)))).toEqual([]);
});

test("every recorded history replays on today's workflows", async () => {
  expect(await failuresOf(readHistories())).toEqual([]);
});

test('a history that today would take another course does not', async () => {
  const altered = readHistories().find(({ name }) => name.includes('/deleteMachine.completed'));
  const { activityType } = altered.history.events
    .map((event) => event.activityTaskScheduledEventAttributes)
    .find(Boolean);
  activityType.name = 'somethingElse';
  expect(await failuresOf([altered])).toEqual([expect.stringMatching(/nondetermin/i)]);
});
