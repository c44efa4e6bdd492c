import { gzipSync } from 'node:zlib';
import fc from 'fast-check';
import { describe, expect, test } from 'vitest';
import { readPayload } from '../../bootstrap/payload.js';
import { MAX_BOOTSTRAP_BYTES } from '../../contract/core/limits.js';
import {
  base64,
  base64Part,
  BOM,
  CLOUD_CONFIG,
  cloudInit,
  crlf,
  IGNITION,
  mime,
  multipart,
  part,
  refusal,
  SCRIPT,
  SECRET,
} from '../fixtures/bootstrap-data.js';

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
