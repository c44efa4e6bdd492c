import { gunzipSync, gzipSync } from 'node:zlib';
import PostalMime from 'postal-mime';
import { describe, expect, test, vi } from 'vitest';
import {
  base64Part,
  BOM,
  CLOUD_CONFIG,
  cloudInit,
  crlf,
  mime,
  multipart,
  part,
  refusal,
  SCRIPT,
  SECRET,
} from '../fixtures/bootstrap-data.js';

describe('cloud-init data in a MIME part', () => {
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

  test('that starts with two zero bytes is not taken for UTF-16', async () => {
    const data = mime(untouched, base64Part('text/plain', Buffer.of(0, 0, 65, 66)));
    expect(await cloudInit(data)).toMatchObject({
      data: Buffer.from(data),
      warnings: [expect.stringMatching(/MIME part 2.*ignored/)],
    });
  });

  test('that is gzipped is repaired', async () => {
    const repaired = (await cloudInit(mime(base64Part('application/gzip', gzipSync(saved))))).data.toString();
    expect(gunzipSync(Buffer.from(/base64\n\n([^-]+)/.exec(repaired)?.[1] ?? '', 'base64')).toString()).toBe(SCRIPT);
  });
});

test("a parser's own failure is a refusal that does not quote it", async () => {
  vi.spyOn(PostalMime.prototype, 'parse').mockRejectedValueOnce(new RangeError(SECRET));
  expect(await refusal('cloud-init', mime(part('text/plain', SCRIPT)))).toContain('could not be checked');
});
