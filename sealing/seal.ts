import { promisify } from 'node:util';
import { gzip } from 'node:zlib';
import { CompactEncrypt, compactDecrypt, decodeProtectedHeader, errors } from 'jose';
import { RequestError } from '../contract/core/failures.js';
import { inflate, isGzip } from './gzip.js';
import type { KeyRing, SealKey } from './keys.js';

const PATH = 'bootstrap.sealed';
const ALGORITHM = 'dir';
const ENCRYPTION = 'A256GCM';
const KEY_ID = /^[0-9a-f]{16}$/;

/** Gzips and encrypts `data` under the first key, as a compact JWE. See docs/sealing.md. */
export async function seal(data: Uint8Array, [key]: KeyRing): Promise<string> {
  return new CompactEncrypt(await promisify(gzip)(data))
    .setProtectedHeader({ alg: ALGORITHM, enc: ENCRYPTION, kid: key.id })
    .encrypt(key.bytes);
}

/** Opens what any of `keys` sealed. Every way that can fail is a `RequestError`. */
export async function unseal(sealed: string, keys: KeyRing): Promise<Buffer> {
  const compressed = await decrypt(sealed, findKey(readKeyId(sealed), keys));
  if (!isGzip(compressed)) {
    throw RequestError.at(PATH, 'opens, but what is inside is not gzip. Gzip the data before encrypting it');
  }
  return inflate(compressed, PATH);
}

function readKeyId(sealed: string): string {
  let kid: unknown;
  try {
    ({ kid } = decodeProtectedHeader(sealed));
  } catch {
    throw malformed();
  }
  // The id is quoted in messages, so any other text is refused.
  if (typeof kid !== 'string' || !KEY_ID.test(kid)) {
    throw RequestError.at(
      PATH,
      "has no usable kid in its header. Set it to the first 16 hex digits, in lower case, of the key's SHA-256",
    );
  }
  return kid;
}

function findKey(id: string, keys: KeyRing): SealKey {
  const key = keys.find((held) => held.id === id);
  if (!key) {
    throw RequestError.at(
      PATH,
      `is sealed with key ${id}, and this worker holds only ${keys.map((held) => held.id).join(', ')}. ` +
        "Add that key to the worker's MILLWRIGHT_SEAL_KEYS, or seal the data with one that it holds",
    );
  }
  return key;
}

async function decrypt(sealed: string, key: SealKey): Promise<Uint8Array> {
  try {
    const { plaintext } = await compactDecrypt(sealed, key.bytes, {
      keyManagementAlgorithms: [ALGORITHM],
      contentEncryptionAlgorithms: [ENCRYPTION],
    });
    return plaintext;
  } catch (error) {
    if (error instanceof errors.JWEDecryptionFailed) {
      throw RequestError.at(PATH, `does not open with key ${key.id}: it was changed after sealing. Seal it again`);
    }
    throw malformed();
  }
}

function malformed(): RequestError {
  return RequestError.at(
    PATH,
    `is not a compact JWE with alg "${ALGORITHM}" and enc "${ENCRYPTION}". Seal it as docs/sealing.md describes`,
  );
}
