import { defineConfig } from 'vitest/config';

export default defineConfig({
  test: {
    include: [process.env.KUBERNETES_BENCH ? 'test/kubernetes/*.bench.ts' : 'test/kubernetes/*.test.ts'],
    setupFiles: 'test/support/isolate.ts',
    globalSetup: 'test/support/global-setup.ts',
    // A control plane keeps two cores busy, and there is one address for its balancer.
    fileParallelism: false,
    reporters: 'verbose',
    expect: { poll: { timeout: 120_000, interval: 1000 } },
    testTimeout: 1_200_000,
    hookTimeout: 600_000,
  },
});
