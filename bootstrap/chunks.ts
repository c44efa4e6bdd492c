import { gzipSync } from 'node:zlib';
import { RequestError } from '../contract/core/failures.js';
import type { SecretStore } from '../contract/bootstrap.js';

export const CHUNK_LIMITS: Record<SecretStore, { bytes: number; count: number }> = {
  // Fits a secret's 65,536 bytes whether AWS counts them before base64 or after.
  'secrets-manager': { bytes: 49_152, count: 64 },
  // A parameter holds 4,096 characters of base64. At three writes a second, 128 chunks take most of a minute.
  'ssm-parameter-store': { bytes: 3_072, count: 128 },
};

/** Gzips `data` and cuts it to the store's size. The same data gives the same chunks, so an upload can be retried. */
export function splitIntoChunks(store: SecretStore, data: Buffer): Buffer[] {
  const limit = CHUNK_LIMITS[store];
  const compressed = gzipSync(data);
  const count = Math.ceil(compressed.length / limit.bytes);
  if (count > limit.count) {
    throw RequestError.at(
      'bootstrap',
      `the data is ${compressed.length} bytes gzipped, and ${store} takes ${limit.count * limit.bytes} ` +
        `(${limit.count} chunks). Set spec.cloudInit.secureSecretsBackend to "s3"`,
    );
  }
  return Array.from({ length: count }, (_, index) =>
    compressed.subarray(index * limit.bytes, (index + 1) * limit.bytes),
  );
}
