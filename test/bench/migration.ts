import assert from 'node:assert/strict';
import { setTimeout as sleep } from 'node:timers/promises';
import { round, sized, SMALL_CONFIG } from './figures.js';
import { asBatch } from './machines.js';
import { onFreshStage } from './stage.js';

const COUNT = sized(1000);

/** From the start of the new worker until every machine's record has been opened again. */
export function migration() {
  return onFreshStage({ settings: { MILLWRIGHT_RATE_LIMITS: 'off' }, isRelease: true }, async (stage) => {
    const count = async (status: string) =>
      (await stage.temporal.workflow.count(`WorkflowType = 'machineRecord' AND ExecutionStatus = '${status}'`)).count;
    await asBatch(stage, COUNT, SMALL_CONFIG).create();
    await stage.worker.kill();

    const earlierCalls = stage.proxy.calls.length;
    const { seconds, actions } = await stage.measure(async () => {
      await stage.addWorker();
      while ((await count('Terminated')) < COUNT || (await count('Running')) < COUNT) await sleep(500);
    });
    const billed = Object.values(actions).reduce((total, some) => total + some, 0);
    console.table({
      [`${COUNT} records`]: { seconds: round(seconds), 'Temporal actions each': round(billed / COUNT) },
    });
    // A worker asks who it is as it starts. The migration itself needs nothing of AWS.
    const called = stage.proxy.calls.slice(earlierCalls).map(({ action }) => action);
    assert.deepEqual(called, ['GetCallerIdentity']);
  });
}
