import { gzipSync } from 'node:zlib';
import { RequestError } from '../contract/failures.js';
import { MAX_USER_DATA_BYTES } from '../contract/limits.js';
import type { Payload } from './payload.js';

/** The payload itself as user data. Ignition cannot read gzip, so `compress` is for cloud-init only. */
export function inlineUserData(payload: Payload, { compress }: { compress: boolean }): Buffer {
  return compress && payload.format === 'cloud-init' ? gzipSync(payload.data) : payload.data;
}

/** `wayOut` is the sentence that tells the caller what to change. */
export function checkUserDataSize(userData: Buffer, wayOut: string): void {
  if (userData.length > MAX_USER_DATA_BYTES) {
    throw RequestError.at(
      'bootstrap',
      `the instance's user data would be ${userData.length} bytes, and EC2 takes ${MAX_USER_DATA_BYTES}. ${wayOut}`,
    );
  }
}
