import { gzipSync } from 'node:zlib';
import { describe, expect, test } from 'vitest';
import { readPayload } from '../../bootstrap/payload.js';
import { MAX_BOOTSTRAP_BYTES } from '../../contract/core/limits.js';
import { BOM, CLOUD_CONFIG, crlf, IGNITION, refusal, SCRIPT, SECRET } from '../fixtures/bootstrap-data.js';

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
