import { defineConfig } from 'vitest/config';

const setupFiles = 'test/support/isolate.ts';

const onServers = {
  globalSetup: 'test/support/global-setup.ts',
  setupFiles,
  testTimeout: 90_000,
  hookTimeout: 180_000,
};

export default defineConfig({
  test: {
    // Most of a test's time is spent waiting, so more files run at once than there are cores.
    maxWorkers: 3,
    projects: [
      { test: { name: 'unit', include: ['test/unit/**/*.test.ts'], setupFiles, testTimeout: 60_000 } },
      { test: { name: 'e2e', include: ['test/e2e/**/*.test.ts'], ...onServers } },
      {
        test: {
          name: 'faults',
          include: ['test/faults/*.test.ts'],
          ...onServers,
          testTimeout: 400_000,
          maxConcurrency: 6,
        },
      },
    ],
  },
});
