import { createHash, randomBytes } from 'node:crypto';

export interface SealKey {
  /** The `kid` of what this key seals. Not secret. */
  id: string;
  bytes: Uint8Array;
}

/** The first key seals, and every key opens. */
export type KeyRing = readonly [SealKey, ...SealKey[]];

const SETTING = 'MILLWRIGHT_SEAL_KEYS';
const KEY_BYTES = 32;
const KEY_ID_DIGITS = 16;

/** Node's decoder skips invalid characters, so a key's shape is checked first. Go and Python add the `=`. */
const BASE64URL_KEY = /^[\w-]{43}=?$/;

export function generateKey(): string {
  return randomBytes(KEY_BYTES).toString('base64url');
}

/** Reads the value of `MILLWRIGHT_SEAL_KEYS`. Its errors never repeat that value. */
export function parseKeys(text: string | undefined): KeyRing {
  const entries = (text ?? '')
    .split(',')
    .map((entry) => entry.trim())
    .filter((entry) => entry !== '');
  const [first, ...others] = entries.map(parseKey);
  if (first) return [first, ...others];
  const advice = 'Make a key with `millwright keygen`, and give the same one to workers and clients.';
  throw new Error(`${SETTING} is not set. ${advice}`);
}

function parseKey(entry: string, index: number): SealKey {
  if (!BASE64URL_KEY.test(entry)) {
    throw new Error(
      `${SETTING}: key ${index + 1} is not ${KEY_BYTES} bytes in base64url. Make one with \`millwright keygen\`.`,
    );
  }
  const bytes = Buffer.from(entry, 'base64url');
  return { id: createHash('sha256').update(bytes).digest('hex').slice(0, KEY_ID_DIGITS), bytes };
}
