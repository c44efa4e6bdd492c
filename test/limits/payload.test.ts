import fc from 'fast-check';
import { describe, expect, test } from 'vitest';
import { type Payload, readPayload } from '../../bootstrap/payload.js';
import { BOM, CLOUD_CONFIG, cloudInit, IGNITION, refusal, SCRIPT, SECRET } from '../fixtures/bootstrap-data.js';

describe.each([
  ['ignition', IGNITION],
  ['cloud-init', CLOUD_CONFIG],
] as const)('%s data', (format, clean) => {
  test('however garbled is refused without being quoted, or comes out needing no more repair', async () => {
    const piece = fc.oneof(
      fc.constantFrom(
        SECRET,
        BOM,
        '\n',
        '\r\n',
        '\r',
        ' ',
        '\t',
        '"',
        ': ',
        '{',
        '[',
        '!',
        '*',
        '&',
        '\n--b\n',
        '\n--b--',
      ),
      fc.constantFrom(SCRIPT, CLOUD_CONFIG, 'Content-Type: text/cloud-config\n', 'Content-Transfer-Encoding: base64\n'),
      fc.string({ unit: 'grapheme', maxLength: 4 }),
    );
    const start = fc.constantFrom(
      '',
      clean,
      '#!',
      'MIME-Version: 1.0\nContent-Type: multipart/mixed; boundary=b\n\n--b\n',
    );
    await fc.assert(
      fc.asyncProperty(start, fc.array(piece), async (first, rest) => {
        const raw = Buffer.from(first + rest.join(''));
        let payload: Payload;
        try {
          payload = await readPayload(format, raw);
        } catch {
          expect(await refusal(format, raw)).toMatch(/^bootstrap: (?!.*could not be checked)/);
          return;
        }
        expect(payload.warnings.join()).not.toContain(SECRET);
        expect((await readPayload(format, payload.data)).data.toString()).toBe(payload.data.toString());
      }),
      { numRuns: 2000, seed: 20260101 },
    );
  });
});

describe('cloud-init data', () => {
  test.each([
    ['more YAML than is checked', `#cloud-config\n${'a: b\n'.repeat(100_000)}`, 'too much YAML to be checked'],
  ])('warns of %s', async (_name, text, warning) => {
    expect(await cloudInit(text)).toMatchObject({
      data: Buffer.from(text),
      warnings: [expect.stringContaining(warning)],
    });
  });

  test.each([['endless brackets', `#cloud-config\na: ${'['.repeat(50_000)}`, 'not valid YAML']])(
    'refuses %s',
    async (_name, text, cause) => {
      expect(await refusal('cloud-init', text)).toContain(cause);
    },
  );
});

test('a cloud-config is accepted however the later lines of a quoted or bracketed value are indented', async () => {
  const lineBreak = fc.nat(8).map((indent) => '\n'.padEnd(indent + 1));
  const value = fc
    .tuple(fc.constantFrom('"a@b"', "'a@b'", '[@a,@"b@c"@]', '{a: [b,@c],@d: e@}'), fc.infiniteStream(lineBreak))
    .map(([shape, breaks]) => shape.replaceAll('@', () => breaks.next().value));
  await fc.assert(
    fc.asyncProperty(fc.array(value, { minLength: 1 }), async (values) => {
      const text = `#cloud-config\nlist:\n${values.map((one) => `  - key: ${one}\n`).join('')}`;
      expect(await cloudInit(text)).toMatchObject({ data: Buffer.from(text), warnings: [] });
      expect(await refusal('cloud-init', `${text} - misplaced\n`)).toContain('not valid YAML');
    }),
    { numRuns: 300, seed: 20260101 },
  );
});
