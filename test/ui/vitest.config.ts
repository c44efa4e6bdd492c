import { defineConfig } from 'vitest/config';

export default defineConfig({
  test: {
    include: ['test/ui/*.test.ts'],
    env: { AWS_EC2_METADATA_DISABLED: 'true' },
    expect: { poll: { timeout: 60_000, interval: 250 } },
    testTimeout: 180_000,
    hookTimeout: 240_000,
  },
});
