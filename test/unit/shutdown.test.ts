import { expect, test } from 'vitest';
import { startProcess } from '../../testing/servers/process.js';

const STUCK_WORKER = `
  import { createLogger } from './worker/logging.js';
  import { stopSignal } from './worker/shutdown.js';
  const logger = createLogger('info');
  stopSignal(logger, 100);
  setInterval(() => undefined, 1000);
  logger.info('started');`;

test('a drain that does not end in time is given up, with a reason and exit code 1', async () => {
  const worker = startProcess(process.execPath, ['--import=tsx', '--input-type=module', '--eval', STUCK_WORKER]);
  await worker.waitUntil(() => worker.output().includes('started'));
  expect(await worker.stop()).toEqual({ code: 1, signal: null });
  expect(worker.output()).toMatch(/"Stopping".*"level":"error".*Could not drain within 0.1s/s);
});
