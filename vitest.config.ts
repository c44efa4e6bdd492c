import { readdirSync, readFileSync } from 'node:fs';
import { defineConfig } from 'vitest/config';

const project = (name: string, options = {}) => ({
  test: { name, include: [`test/${name}/*.test.ts`], setupFiles: 'test/support/isolate.ts', ...options },
});

/** `vi.mock` misses a module that an earlier file has loaded, and leaks into later files, unless its file is isolated. */
const mocking = readdirSync('test/unit')
  .map((name) => `test/unit/${name}`)
  .filter((path) => readFileSync(path, 'utf8').includes('vi.mock('));

const onServers = {
  globalSetup: 'test/support/global-setup.ts',
  // Each file has a rig of its own, and loading the SDKs afresh for each would take longer than many of the tests.
  isolate: false,
  testTimeout: 90_000,
  hookTimeout: 180_000,
};

export default defineConfig({
  test: {
    // Much of a test's time is spent waiting, so more files run at once than two cores would suggest.
    maxWorkers: 3,
    projects: [
      project('unit', { testTimeout: 60_000, isolate: false, exclude: mocking }),
      project('unit-mocked', { testTimeout: 60_000, include: mocking }),
      project('limits', { testTimeout: 60_000 }),
      project('replay', { testTimeout: 60_000 }),
      project('e2e', onServers),
      project('operations', onServers),
      project('upgrade', { ...onServers, testTimeout: 180_000, hookTimeout: 600_000 }),
      project('faults', { ...onServers, testTimeout: 400_000, maxConcurrency: 8 }),
      project('languages', { ...onServers, hookTimeout: 600_000 }),
      project('deploy', { ...onServers, hookTimeout: 900_000 }),
      project('ui', {
        expect: { poll: { timeout: 60_000, interval: 250 } },
        testTimeout: 180_000,
        hookTimeout: 240_000,
      }),
    ],
  },
});
