import { createDecipheriv, createHash } from 'node:crypto';
import { readFileSync } from 'node:fs';
import { gunzipSync, gzipSync } from 'node:zlib';
import fc from 'fast-check';
import { CompactEncrypt } from 'jose';
import { describe, expect, test, vi } from 'vitest';
import { RequestError } from '../../contract/core/failures.js';
import { MAX_BOOTSTRAP_BYTES } from '../../contract/core/limits.js';
import { generateKey, parseKeys } from '../../sealing/keys.js';
import { seal, unseal } from '../../sealing/seal.js';

vi.setConfig({ testTimeout: 30_000 });

const SECRET = 'hunter2-do-not-quote';
const data = Buffer.from(SECRET);
const keys = parseKeys(generateKey());

function encrypt(plaintext: Uint8Array, header: object = {}) {
  return new CompactEncrypt(plaintext)
    .setProtectedHeader({ alg: 'dir', enc: 'A256GCM', kid: keys[0].id, ...header })
    .encrypt(keys[0].bytes);
}

async function refusal(sealed: string, ring = keys) {
  const error = await unseal(sealed, ring).catch((thrown: unknown) => thrown);
  expect(error).toBeInstanceOf(RequestError);
  const { problems, message } = error as RequestError;
  expect(problems.map(({ path }) => path)).toEqual(['bootstrap.sealed']);
  expect(message).not.toContain(SECRET);
  return message;
}

describe('keys', () => {
  test('a generated key is 32 fresh bytes, and its id comes from their SHA-256', () => {
    const text = generateKey();
    const [key] = parseKeys(text);
    expect(key.bytes).toHaveLength(32);
    expect(key.id).toBe(createHash('sha256').update(Buffer.from(text, 'base64url')).digest('hex').slice(0, 16));
    expect(generateKey()).not.toBe(text);
  });

  test('a list keeps its order, through spaces, padding and a trailing comma', () => {
    const [first, second] = [generateKey(), generateKey()];
    expect(parseKeys(` ${first} , ${second}=,\n`)).toEqual([...parseKeys(first), ...parseKeys(second)]);
  });

  test.each([undefined, '', ' , '])('%j names the setting and keygen', (text) => {
    expect(() => parseKeys(text)).toThrow(/MILLWRIGHT_SEAL_KEYS is not set.*millwright keygen/);
  });

  test.each([
    ['short', generateKey().slice(1)],
    ['long', `${generateKey()}A`],
    ['in hex', 'ab'.repeat(32)],
    ['in quotes', `"${generateKey()}"`],
  ])('a key that is %s is named by its place, not its value', (_name, bad) => {
    expect(() => parseKeys(`${generateKey()},${bad}`)).toThrow(
      new Error('MILLWRIGHT_SEAL_KEYS: key 2 is not 32 bytes in base64url. Make one with `millwright keygen`.'),
    );
  });
});

describe('sealing', () => {
  test('any bytes come back', async () => {
    await fc.assert(
      fc.asyncProperty(fc.uint8Array({ maxLength: 4096, size: 'max' }), async (bytes) => {
        expect(await unseal(await seal(bytes, keys), keys)).toEqual(Buffer.from(bytes));
      }),
    );
  });

  test('the result opens with plain AES-GCM and gzip, as another language would open it', async () => {
    const [header = '', wrappedKey, nonce = '', ciphertext = '', tag = ''] = (await seal(data, keys)).split('.');
    const decipher = createDecipheriv('aes-256-gcm', keys[0].bytes, Buffer.from(nonce, 'base64url'))
      .setAAD(Buffer.from(header))
      .setAuthTag(Buffer.from(tag, 'base64url'));

    expect(JSON.parse(Buffer.from(header, 'base64url').toString())).toEqual({
      alg: 'dir',
      enc: 'A256GCM',
      kid: keys[0].id,
    });
    expect(wrappedKey).toBe('');
    expect(gunzipSync(Buffer.concat([decipher.update(ciphertext, 'base64url'), decipher.final()]))).toEqual(data);
  });

  test('the documented test vector opens', async () => {
    const page = readFileSync(new URL('../../docs/sealing.md', import.meta.url), 'utf8');
    const vector = JSON.parse(/```json\n(.*?)```/s.exec(page)?.[1] ?? '');
    const ring = parseKeys(vector.key);
    expect(ring[0].id).toBe(vector.kid);
    expect((await unseal(vector.sealed, ring)).toString()).toBe(vector.data);
  });

  test('during a rotation the first key seals and both open', async () => {
    const [older, newer] = [generateKey(), generateKey()];
    const both = parseKeys(`${newer},${older}`);
    expect(await unseal(await seal(data, parseKeys(older)), both)).toEqual(data);
    expect(await unseal(await seal(data, both), parseKeys(newer))).toEqual(data);
  });

  test('an unknown key is named, with the keys that are held', async () => {
    const held = parseKeys(`${generateKey()},${generateKey()}`);
    expect(await refusal(await seal(data, keys), held)).toContain(
      `sealed with key ${keys[0].id}, and this worker holds only ${held[0].id}, ${held[1]?.id}`,
    );
  });

  test('a flipped bit in the nonce, ciphertext or tag is refused', async () => {
    const segments = (await seal(data, keys)).split('.');
    await fc.assert(
      fc.asyncProperty(fc.constantFrom(2, 3, 4), fc.nat(), async (segment, bit) => {
        const bytes = Buffer.from(segments[segment]!, 'base64url');
        bytes[(bit >> 3) % bytes.length]! ^= 1 << (bit & 7);
        expect(await refusal(segments.with(segment, bytes.toString('base64url')).join('.'))).toContain('changed after');
      }),
    );
  });

  test('any other string is refused', async () => {
    const dotted = fc.array(fc.base64String(), { maxLength: 6 }).map((segments) => segments.join('.'));
    await fc.assert(
      fc.asyncProperty(fc.oneof(fc.string(), dotted), async (text) => {
        expect(await refusal(text)).toMatch(/not a compact JWE|no usable kid/);
      }),
    );
  });

  test.each([
    ['plain text', async () => SECRET, 'not a compact JWE'],
    ['another cipher', () => encrypt(gzipSync(data), { enc: 'A128CBC-HS256' }), 'not a compact JWE'],
    ['a wrapped key', () => encrypt(gzipSync(data), { alg: 'A256KW' }), 'not a compact JWE'],
    ['no kid', () => encrypt(gzipSync(data), { kid: undefined }), 'no usable kid'],
    ['a secret as the kid', () => encrypt(gzipSync(data), { kid: SECRET }), 'no usable kid'],
    ['data that was not gzipped', () => encrypt(data), 'not gzip'],
    ['an unfinished gzip stream', () => encrypt(gzipSync(data).subarray(0, -4)), 'cut short'],
  ])('%s is refused', async (_name, make, cause) => {
    expect(await refusal(await make())).toContain(cause);
  });

  test('data may inflate to the limit and no further', async () => {
    expect((await unseal(await seal(Buffer.alloc(MAX_BOOTSTRAP_BYTES), keys), keys)).length).toBe(MAX_BOOTSTRAP_BYTES);
    expect(await refusal(await seal(Buffer.alloc(MAX_BOOTSTRAP_BYTES + 1), keys))).toContain('inflates past');
  });

  test('a megabyte that holds a gigabyte is refused', async () => {
    const bomb = Buffer.concat(Array<Buffer>(1024).fill(gzipSync(Buffer.alloc(1024 * 1024))));
    expect(await refusal(await encrypt(bomb))).toContain('inflates past');
  });
});
