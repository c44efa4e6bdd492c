import { describe, expect, test } from 'vitest';
import { readPayload } from '../../bootstrap/payload.js';
import { CLOUD_CONFIG, refusal, SECRET } from '../fixtures/bootstrap-data.js';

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
