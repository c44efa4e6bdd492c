import { availableParallelism } from 'node:os';
import { defineConfig } from 'vitest/config';

export default defineConfig({
  test: {
    include: ['test/boot/*.test.ts'],
    globalSetup: 'test/boot/global-setup.ts',
    fileParallelism: false,
    // A boot keeps one core busy, apart from the few that wait on purpose.
    maxConcurrency: availableParallelism() + 1,
    testTimeout: 180_000,
    hookTimeout: 120_000,
  },
});
