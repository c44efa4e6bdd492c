import { gunzipSync, gzipSync } from 'node:zlib';
import fc from 'fast-check';
import PostalMime from 'postal-mime';
import { describe, expect, test, vi } from 'vitest';
import { type Payload, readPayload } from '../../bootstrap/payload.js';
import { RequestError } from '../../contract/failures.js';
import { MAX_BOOTSTRAP_BYTES } from '../../contract/limits.js';

vi.setConfig({ testTimeout: 30_000 });

const SECRET = 'hunter2';
const BOM = '\uFEFF';
const IGNITION = '{"ignition":{"version":"3.2.0"}}\n';
const CLOUD_CONFIG = '#cloud-config\nhostname: a\n';
const SCRIPT = '#!/bin/sh\necho a\n';

const crlf = (text: string) => text.replaceAll('\n', '\r\n');
const base64 = (content: string | Buffer) => Buffer.from(content).toString('base64');
const part = (type: string, body: string) => `Content-Type: ${type}\n\n${body}`;
const base64Part = (type: string, content: string | Buffer) =>
  `Content-Type: ${type}\nContent-Transfer-Encoding: base64\n\n${base64(content)}\n`;
const multipart = (boundary: string, parts: string[]) =>
  `Content-Type: multipart/mixed;\n boundary="${boundary}"\nMIME-Version: 1.0\n\n` +
  `${parts.map((text) => `--${boundary}\n${text}\n`).join('')}--${boundary}--\n`;
const mime = (...parts: string[]) => multipart('==(1+1)?==', parts);

const cloudInit = (raw: string | Buffer) => readPayload('cloud-init', Buffer.from(raw));

async function refusal(format: Payload['format'], raw: string | Buffer) {
  try {
    await readPayload(format, Buffer.from(raw));
  } catch (error) {
    expect(error).toBeInstanceOf(RequestError);
    const { problems, message, cause } = error as RequestError;
    expect(problems.map(({ path }) => path)).toEqual(['bootstrap']);
    expect(message).not.toContain(SECRET);
    expect(cause).toBeUndefined();
    return message;
  }
  return expect.unreachable('the data was accepted');
}

describe.each([
  ['ignition', IGNITION],
  ['cloud-init', CLOUD_CONFIG],
] as const)('%s data', (format, clean) => {
  const utf16 = (text: string) => Buffer.from(text, 'utf16le');

  test.each([
    ['a byte-order mark', Buffer.from(BOM + clean), 'byte-order mark'],
    ['UTF-16LE', utf16(BOM + clean), 'UTF-16'],
    ['UTF-16BE', utf16(BOM + clean).swap16(), 'UTF-16'],
    ['a byte-order mark inside gzip', gzipSync(BOM + clean), 'byte-order mark'],
  ])('with %s is repaired, with a warning', async (_name, raw, warning) => {
    const payload = await readPayload(format, raw);
    expect(payload.data.toString()).toBe(clean);
    expect(payload.warnings).toEqual([expect.stringContaining(warning)]);
  });

  test('that is already gzipped is inflated', async () => {
    expect(await readPayload(format, gzipSync(clean))).toMatchObject({ data: Buffer.from(clean), warnings: [] });
  });

  test.each([
    ['empty', '', 'is empty'],
    ['blank', ' \r\n\t', 'is empty'],
    ['only a byte-order mark', BOM, 'is empty'],
    ['gzipped nothing', gzipSync(''), 'is empty'],
    ['Latin-1', Buffer.from(`${clean}# ${SECRET} é`, 'latin1'), 'not UTF-8'],
    ['UTF-16LE with no mark', utf16(clean), 'not UTF-8'],
    ['UTF-16BE with no mark', utf16(clean).swap16(), 'not UTF-8'],
    ['UTF-16 that was cut short', utf16(BOM + clean).subarray(0, -1), 'not UTF-8'],
    ['UTF-16 with half a character', utf16(`${BOM}${clean}\uD800\n`), 'not UTF-8'],
    ['half a gzip stream', gzipSync(clean).subarray(0, 20), 'cut short'],
    ['too large', clean.padEnd(MAX_BOOTSTRAP_BYTES + 1), `is ${MAX_BOOTSTRAP_BYTES + 1} bytes`],
    ['too large once inflated', gzipSync(clean.padEnd(MAX_BOOTSTRAP_BYTES + 1)), 'inflates past'],
  ])('that is %s is refused', async (_name, raw, cause) => {
    expect(await refusal(format, raw)).toContain(cause);
  });

  test('may be as large as the limit', async () => {
    expect((await readPayload(format, Buffer.from(clean.padEnd(MAX_BOOTSTRAP_BYTES)))).data.length).toBe(
      MAX_BOOTSTRAP_BYTES,
    );
  });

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

describe('an Ignition config', () => {
  test.each(['2.0.0', '2.3.0', '3.0.0', '3.6.0'])('of version %s keeps every byte', async (version) => {
    const data = Buffer.from(`{ "ignition":\r\n { "version": "${version}" }, "note": "é" }`);
    expect(await readPayload('ignition', data)).toEqual({
      format: 'ignition',
      data,
      ignitionVersion: version,
      warnings: [],
    });
  });

  test.each([
    [`{\n"a": 1,\n"b" "${SECRET}"}`, 'not valid JSON (line 3)'],
    [`{"token": ${SECRET}}`, 'not valid JSON'],
    [`# made by hand\nvariant: fcos\nversion: 1.5.0\npassword: ${SECRET}`, 'looks like Butane'],
    ['{"variant": "fcos", "version": "1.5.0"}', 'looks like Butane'],
    [CLOUD_CONFIG, 'Set bootstrap.format to "cloud-init"'],
    ['null', 'has no ignition.version'],
    ['{"ignition": {}}', 'has no ignition.version'],
    ['{"ignition": {"version": "3.2"}}', 'ignition.version 3.2 is not supported'],
    ['{"ignition": {"version": 3.2}}', 'ignition.version is not supported'],
    ['{"ignition": {"version": "3.7.0-experimental"}}', '3.7.0-experimental is not supported'],
    [`{"ignition": {"version": "${SECRET}"}}`, 'ignition.version is not supported'],
  ])('%j is refused', async (text, cause) => {
    expect(await refusal('ignition', text)).toContain(cause);
  });
});

describe('cloud-init data', () => {
  const laughs = Array.from({ length: 30 }, (_, n) => `a${n + 1}: &a${n + 1} [*a${n}, *a${n}]\n`).join('');

  test.each([
    ['a script', SCRIPT],
    ['a script with a carriage return of its own', '#!/bin/sh\nprintf "a\r\n"\n'],
    ['a script with a replacement character and a zero byte', '#!/bin/sh\necho \uFFFD\0\n'],
    ['a template that is not yet YAML', '## template: jinja\n#cloud-config\n{% if v1 %}\na: {{ b }}: c\n{% endif %}\n'],
    ['an include', '#include\nhttps://example.com/a\n'],
    ['a boothook', '#cloud-boothook\necho a: b: c\n'],
    ['an archive', '#cloud-config-archive\n- content: a\n'],
    ['a JSON patch', '#cloud-config-jsonp\n[]\n'],
    ['a header in capitals after a blank line', '\n#Cloud-Config\na: é\n'],
    ['tabs in comments, quotes and blocks', '#cloud-config\na: "\t" #\tb\nc: &d |\n  all:\n  \tmake\ne: [\'\t\']\n'],
    ['a repeated key', '#cloud-config\na: 1\na: 2\n'],
    ['a quoted string that is not indented', '#cloud-config\na:\n  b: "one\ntwo"\n'],
    ['a flow list that is not indented', '#cloud-config\na:\n  b: [\n1,\n2\n]\n'],
    ['a bracket that closes in the first column', '#cloud-config\na:\n- b: {\nc: "d\ne"\n}\n  f: [g,\nh]\n'],
    ['a comment that touches a value', '#cloud-config\na: "b"# c\nd: [e]# f\n'],
    ['aliases that would expand a billion times', `#cloud-config\na0: &a0 x\n${laughs}`],
    ['anchors, merges and tags', '#cloud-config\na: &a {b: !!binary aGk=}\nc: {<<: *a, d: !!python/unicode e}\n'],
    ['MIME', mime(part('text/cloud-config', CLOUD_CONFIG), base64Part('text/x-shellscript', SCRIPT))],
    ['MIME with a gzipped part', mime(base64Part('application/x-gzip', gzipSync(SCRIPT)))],
    ['MIME with a part for a custom handler', mime(base64Part('application/x-mine', Buffer.of(0xff, 0xfe, 1)))],
    [
      "MIME with CRLF around its parts, as Go's library writes it",
      crlf(mime(part('text/plain', '@'))).replace('@', SCRIPT),
    ],
  ])('keeps every byte of %s', async (_name, text) => {
    expect(await cloudInit(text)).toEqual({ format: 'cloud-init', data: Buffer.from(text), warnings: [] });
  });

  test('keeps every byte of any script, and gets the same bytes back from what Windows makes of it', async () => {
    const line = fc.string({ unit: 'grapheme' }).filter((text) => !/[\r\n]/.test(text));
    await fc.assert(
      fc.asyncProperty(fc.array(line), fc.constantFrom('utf8', 'utf16le' as const), async (lines, encoding) => {
        const script = ['#!/bin/sh', ...lines, ''].join('\n');
        expect((await cloudInit(script)).data.toString()).toBe(script);
        expect((await cloudInit(Buffer.from(BOM + crlf(script), encoding))).data.toString()).toBe(script);
      }),
    );
  });

  test.each([SCRIPT, CLOUD_CONFIG, '#!/bin/sh\n\necho a\n'])('repairs CR line ends in %j', async (text) => {
    const { data, warnings } = await cloudInit(text.replaceAll('\n', '\r'));
    expect(data.toString()).toBe(text);
    expect(warnings).toEqual(['bootstrap: the data had CR line ends, which were changed to LF']);
  });

  test.each([SCRIPT, '## template: jinja\n#cloud-config\n', mime(part('text/plain', SCRIPT))])(
    'loses the blank line before %j',
    async (text) => {
      expect(await cloudInit(`\n${text}`)).toMatchObject({
        data: Buffer.from(text),
        warnings: [expect.stringContaining('white space')],
      });
    },
  );

  test.each([
    ['an empty cloud-config', '#cloud-config\n', 'no settings'],
    ['a part with no header', mime(part('text/plain', SCRIPT), part('text/plain', 'a')), 'MIME part 2 has no header'],
    ['a part with no blank line', mime(`Content-Type: text/x-shellscript\n${SCRIPT}`), 'MIME part 1 has no blank line'],
    ['more YAML than is checked', `#cloud-config\n${'a: b\n'.repeat(100_000)}`, 'too much YAML to be checked'],
    ['a mislabelled template', mime(part('text/cloud-config', '## template: jinja\na: b')), 'will not be rendered'],
  ])('warns of %s', async (_name, text, warning) => {
    expect(await cloudInit(text)).toMatchObject({
      data: Buffer.from(text),
      warnings: [expect.stringContaining(warning)],
    });
  });

  test('is put in base64 if it is not ASCII and cloud-init would mistake it for MIME', async () => {
    const script = '#!/bin/sh\necho MIME-Version: é\n';
    expect((await cloudInit(script)).data.toString()).toBe(
      `MIME-Version: 1.0\nContent-Transfer-Encoding: base64\n\n${base64(script)}\n`,
    );
  });

  const nested = (depth: number): string =>
    depth === 0 ? part('text/plain', SCRIPT) : multipart(`level${depth}.`, [nested(depth - 1)]);
  const halfTheLimit = base64Part('application/gzip', gzipSync(SCRIPT.padEnd(MAX_BOOTSTRAP_BYTES / 2 + 1)));

  test.each([
    ['YAML with no header', `password: ${SECRET}\n`, 'no header that cloud-init knows'],
    ['a space in the header', '# cloud-config\na: b\n', 'no header that cloud-init knows'],
    ['base64', base64(CLOUD_CONFIG), 'no header that cloud-init knows'],
    ['an Ignition config', IGNITION, 'Set bootstrap.format to "ignition"'],
    ['broken YAML', `#cloud-config\na: b\npassword: ${SECRET}: c\n`, 'not valid YAML (line 3, column 11)'],
    ['a tab', `#cloud-config\na:\n\t- b\n\t- ${SECRET}\n`, 'not valid YAML'],
    ['a tab after a key', `#cloud-config\na: " #"\nb:\t${SECRET}\n`, 'a tab on line 3'],
    ['a tab at the end of a line', `#cloud-config\na: "${SECRET} #"\t\n`, 'a tab on line 2'],
    ['a password that reads as a tag', `#cloud-config\npassword: !${SECRET} a\n`, 'not valid YAML'],
    ['a password that reads as an alias', `#cloud-config\npassword: *${SECRET}\n`, 'not valid YAML'],
    ['a quote that never closes', `#cloud-config\na:\n  b: "${SECRET}\nc: "d"\n`, 'not valid YAML'],
    ['a bracket that never closes', `#cloud-config\na:\n  b: [${SECRET}\nc: d\n`, 'not valid YAML'],
    ['a fault after a value that is not indented', `#cloud-config\na: [\n1\n]\nb: ${SECRET}: c\n`, '(line 5,'],
    ['binary content that was cut short', '#cloud-config\na: !!binary aGk\n', 'not valid YAML (line 2,'],
    ['a colour code', `#cloud-config\na: \x1b[1m${SECRET}\n`, 'a control character on line 2'],
    ['endless brackets', `#cloud-config\na: ${'['.repeat(50_000)}`, 'not valid YAML'],
    ['two documents', `#cloud-config\na: b\n---\nc: ${SECRET}\n`, 'not valid YAML'],
    ['a list', `#cloud-config\n- ${SECRET}\n`, 'not a YAML mapping'],
    ['an archive that is a mapping', '#cloud-config-archive\na: b\n', 'not a YAML list'],
    [
      'broken YAML in a part',
      mime(part('text/plain', SCRIPT), base64Part('text/cloud-config', `a: "${SECRET}`)),
      'MIME part 2 is not valid YAML',
    ],
    ['MIME with no version', mime(part('text/plain', SCRIPT)).replace('MIME-Version: 1.0\n', ''), 'no MIME-Version'],
    ['MIME with the wrong boundary', mime(part('text/plain', SCRIPT)).replace('(1+1)', 'other'), 'no part'],
    ['a gzip part that is not gzip', mime(base64Part('application/gzip', SECRET)), 'is not gzip'],
    ['parts that together inflate too far', mime(halfTheLimit, halfTheLimit), 'inflates past'],
    ['endless parts', mime(...Array<string>(1001).fill(part('text/plain', SCRIPT))), 'over 1000 MIME parts'],
    ['an endless boundary', multipart(SECRET.repeat(6000), [part('text/plain', SCRIPT)]), 'boundary of over 998'],
    ['endless headers', mime(`${SECRET}:\n`.repeat(900_000)), 'too many MIME headers'],
    ['endless nesting', nested(11), 'nested too deep'],
  ])('refuses %s', async (_name, text, cause) => {
    expect(await refusal('cloud-init', text)).toContain(cause);
  });

  describe('in a MIME part', () => {
    const saved = BOM + crlf(SCRIPT);
    const untouched = part('text/cloud-config', CLOUD_CONFIG);
    const quotedPrintable =
      'Content-Type: text/plain\nContent-Transfer-Encoding: quoted-printable\n\n=EF=BB=BF#!/bin/sh=0D=0Aec=\nho a=0D=0A';

    test.each([
      ['plain', part('text/x-shellscript', saved), part('text/x-shellscript', SCRIPT)],
      ['base64', base64Part('text/plain', saved), base64Part('text/plain', SCRIPT)],
      ['UTF-16', base64Part('text/plain', Buffer.from(saved, 'utf16le')), base64Part('text/plain', SCRIPT)],
      ['quoted-printable', quotedPrintable, base64Part('text/plain', SCRIPT)],
      ['nested', multipart('in', [part('text/plain', saved)]), multipart('in', [part('text/plain', SCRIPT)])],
    ])('that is %s is repaired, and its neighbour is left alone', async (_name, before, after) => {
      const payload = await cloudInit(mime(untouched, before));
      expect(payload.data.toString()).toBe(mime(untouched, after));
      expect(payload.warnings).toContainEqual(expect.stringMatching(/MIME part 2(\.1)? had CRLF/));
    });

    const accented = '#!/bin/sh\necho é\n';

    test.each([
      ['plain', part('text/plain', accented)],
      ['gzipped', base64Part('application/gzip', gzipSync(accented))],
    ])('that is %s and not ASCII is put in base64', async (_name, before) => {
      const after = mime(base64Part('text/plain', accented));
      expect(await cloudInit(mime(before))).toMatchObject({
        data: Buffer.from(after),
        warnings: [expect.stringContaining('MIME part 1 is not ASCII')],
      });
      expect((await cloudInit(after)).warnings).toEqual([]);
    });

    test('that is gzipped is repaired', async () => {
      const repaired = (await cloudInit(mime(base64Part('application/gzip', gzipSync(saved))))).data.toString();
      expect(gunzipSync(Buffer.from(/base64\n\n([^-]+)/.exec(repaired)?.[1] ?? '', 'base64')).toString()).toBe(SCRIPT);
    });
  });
});

describe('data for a system with no cloud-init', () => {
  const systems = [
    ['Talos', 'version: v1alpha1\nmachine:\n  type: controlplane\n'],
    ['Bottlerocket', '[settings.host-containers.admin]\nenabled = true\n'],
    ['Windows', '<powershell>\r\nRename-Computer a\r\n</powershell>\r\n'],
    ['nodeadm', '---\napiVersion: node.eks.aws/v1alpha1\nkind: NodeConfig\n'],
  ];

  test.each(systems)('from %s is refused as cloud-init, with the advice to send it raw', async (_name, text) => {
    expect(await refusal('cloud-init', text)).toContain('set bootstrap.format to "raw"');
  });

  test.each([
    ...systems,
    ['gzip', gzipSync(SCRIPT)],
    ['UTF-16 with CRLF', Buffer.from(BOM + crlf(SCRIPT), 'utf16le')],
    ['no text at all', Buffer.of(0x1f, 0x8b, 0xff, 0)],
  ])('keeps every byte of %s when raw', async (_name, raw) => {
    const data = Buffer.from(raw);
    expect(await readPayload('raw', data)).toEqual({ format: 'raw', data, warnings: [] });
  });

  test('is refused when raw and empty', async () => {
    expect(await refusal('raw', '')).toContain('is empty');
  });
});

test("a parser's own failure is a refusal that does not quote it", async () => {
  vi.spyOn(PostalMime.prototype, 'parse').mockRejectedValueOnce(new RangeError(SECRET));
  expect(await refusal('cloud-init', mime(part('text/plain', SCRIPT)))).toContain('could not be checked');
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

describe('cloud-config that was joined from two Windows files', () => {
  const dataOf = async (text) => (await readPayload('cloud-init', Buffer.from(text))).data.toString();

  test.each([
    [`${BOM}${crlf(CLOUD_CONFIG)}${BOM}fqdn: b\r\n`, `${CLOUD_CONFIG}fqdn: b\n`],
    [`${CLOUD_CONFIG.trim()}${BOM}#cloud-config\nfqdn: b\n`, `${CLOUD_CONFIG}#cloud-config\nfqdn: b\n`],
    [`## template: jinja\n${CLOUD_CONFIG}${BOM}fqdn: b\n`, `## template: jinja\n${CLOUD_CONFIG}fqdn: b\n`],
  ])('keeps every key: %j', async (joined, clean) => {
    expect(await dataOf(joined)).toBe(clean);
  });

  test('is refused if both have one key', async () => {
    expect(await refusal('cloud-init', `${CLOUD_CONFIG}${BOM}hostname: b\n`)).toContain('both have the key on line 3');
  });

  test("leaves the mark that begins a file's content", async () => {
    const text = `#cloud-config\nwrite_files:\n  - content: |\n      ${BOM}a\n`;
    expect(await dataOf(text)).toBe(text);
  });
});
