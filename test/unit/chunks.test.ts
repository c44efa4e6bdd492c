import { randomBytes } from 'node:crypto';
import { gunzipSync } from 'node:zlib';
import fc from 'fast-check';
import { describe, expect, test, vi } from 'vitest';
import { splitIntoChunks } from '../../bootstrap/chunks.js';

vi.setConfig({ testTimeout: 30_000 });

describe.each([
  { store: 'secrets-manager', valueLimit: 65_536, capacity: 3 * 1024 * 1024, chunks: 64 },
  { store: 'ssm-parameter-store', valueLimit: 4_096, capacity: 384 * 1024, chunks: 128 },
] as const)('$store', ({ store, valueLimit, capacity, chunks }) => {
  const noise = randomBytes(capacity);

  test('the chunks fit the store even in base64, join into the data, and are the same every time', () => {
    fc.assert(
      fc.property(fc.nat(3 * valueLimit), (length) => {
        const data = noise.subarray(0, length);
        const split = splitIntoChunks(store, data);
        for (const chunk of split) {
          expect(chunk.length).toBeGreaterThan(0);
          expect(chunk.toString('base64').length).toBeLessThanOrEqual(valueLimit);
        }
        expect(gunzipSync(Buffer.concat(split)).equals(data)).toBe(true);
        expect(Buffer.concat(splitIntoChunks(store, data)).equals(Buffer.concat(split))).toBe(true);
      }),
      { numRuns: 50 },
    );
  });

  test('the limit counts gzipped bytes', () => {
    expect(splitIntoChunks(store, Buffer.alloc(capacity + 1, 'a'))).toHaveLength(1);
    expect(splitIntoChunks(store, noise.subarray(0, capacity - 2048))).toHaveLength(chunks);
  });

  test('more than the limit is refused, with the way out', () => {
    expect(() => splitIntoChunks(store, noise)).toThrow(
      new RegExp(
        `^bootstrap: the data is \\d+ bytes gzipped, and ${store} takes ${capacity} .*secureSecretsBackend to "s3"`,
      ),
    );
  });
});
