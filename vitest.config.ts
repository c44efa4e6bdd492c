import { defineConfig } from 'vitest/config';

const onServers = {
  globalSetup: 'test/support/global-setup.ts',
  env: { AWS_EC2_METADATA_DISABLED: 'true', AWS_SDK_JS_NODE_VERSION_SUPPORT_WARNING_DISABLED: 'true' },
  testTimeout: 90_000,
  hookTimeout: 180_000,
};

export default defineConfig({
  test: {
    // Most of a test's time is spent waiting, so more files run at once than there are cores.
    maxWorkers: 3,
    projects: [
      { test: { name: 'unit', include: ['test/unit/**/*.test.ts'], testTimeout: 60_000 } },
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
