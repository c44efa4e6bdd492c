import { gunzipSync } from 'node:zlib';
import { RequestError } from '../contract/core/failures.js';
import { MAX_BOOTSTRAP_BYTES } from '../contract/core/limits.js';

export function isGzip(data: Uint8Array): boolean {
  return data[0] === 0x1f && data[1] === 0x8b;
}

/** Gunzips a caller's data, and stops at the limit: a megabyte of gzip can hold a gigabyte. */
export function inflate(compressed: Uint8Array, path: string): Buffer {
  try {
    return gunzipSync(compressed, { maxOutputLength: MAX_BOOTSTRAP_BYTES });
  } catch (error) {
    const tooLarge = `inflates past the limit of ${MAX_BOOTSTRAP_BYTES} bytes. Have the machine download its large files instead`;
    const damaged = 'holds gzip data that is damaged or cut short. Compress it again';
    throw RequestError.at(path, error instanceof RangeError ? tooLarge : damaged);
  }
}
