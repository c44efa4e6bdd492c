import { gzipSync } from 'node:zlib';
import { RequestError } from '../contract/core/failures.js';
import { MAX_USER_DATA_BYTES } from '../contract/core/limits.js';
import type { MachineSpec } from '../contract/schemas/spec.js';
import { type SecretStore, storeFor } from '../contract/bootstrap.js';
import { splitIntoChunks } from './chunks.js';
import { ignitionPointer } from './ignition.js';
import type { Payload } from './payload.js';

/** How data gets to a machine. `warnings` are about the route: the payload has its own. */
export type Route = { warnings: string[] } & (
  { store: 'inline'; userData: Buffer } | { store: SecretStore; chunkCount: number } | { store: 's3' }
);

export const FEWER_AUTHORITIES = 'Give spec.ignition.tls.certificateAuthorities as URLs, or give fewer';

const RAW_STAYS =
  "bootstrap: raw data is the instance's user data, which cannot be removed, and which every process on the machine " +
  'and whoever may describe the instance can read';

/** Refuses data that does not fit the spec's store. This needs no AWS, so `validate` can run it too. */
export function checkDelivery(payload: Payload, spec: MachineSpec): Route {
  const store = storeFor(payload.format, spec);
  if (payload.holdsNodeConfig && store !== 'inline') {
    throw RequestError.at(
      'bootstrap',
      'the data holds a NodeConfig, which nodeadm looks for only in the user data itself. ' +
        'Set spec.cloudInit.insecureSkipSecretsManager: true, or set bootstrap.format to "raw"',
    );
  }
  if (store !== 'inline' && store !== 's3') {
    return { store, chunkCount: splitIntoChunks(store, payload.data).length, warnings: [] };
  }

  const warnings = payload.format === 'raw' ? [RAW_STAYS] : [];
  if (store === 'inline') return { store, userData: inlineUserData(payload, spec), warnings };

  // Only the worker knows the source's URL, so the real pointer is a little longer than this one.
  if (payload.format === 'ignition') {
    withinUserDataLimit(ignitionPointer({ ...spec.ignition, payload, source: '' }), FEWER_AUTHORITIES);
  }
  return { store, warnings };
}

function inlineUserData({ format, data }: Payload, spec: MachineSpec): Buffer {
  if (format === 'raw') return withinUserDataLimit(data, 'Raw data has no other store: make it smaller');
  // Ignition cannot read gzip.
  if (format === 'ignition') return withinUserDataLimit(data, 'Use spec.ignition.storageType ClusterObjectStore');
  return spec.uncompressedUserData === false
    ? withinUserDataLimit(gzipSync(data), 'Remove insecureSkipSecretsManager')
    : withinUserDataLimit(data, 'Remove insecureSkipSecretsManager, or set uncompressedUserData: false');
}

/** `wayOut` is the sentence that tells the caller what to change. */
export function withinUserDataLimit(userData: Buffer, wayOut: string): Buffer {
  if (userData.length <= MAX_USER_DATA_BYTES) return userData;
  const problem = `the instance's user data would be ${userData.length} bytes, and EC2 takes ${MAX_USER_DATA_BYTES}`;
  throw RequestError.at('bootstrap', `${problem}. ${wayOut}`);
}
