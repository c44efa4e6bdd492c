import { truncate } from 'node:fs/promises';
import { join } from 'node:path';
import fc from 'fast-check';
import { describe, expect, test } from 'vitest';
import { loadManifests, ManifestError } from '../../client/index.js';
import { MAX_FILE_BYTES } from '../../client/manifests/limits.js';
import { load, object, problemsOf, REQUEST, SPEC, yaml } from '../fixtures/manifests.js';
import { folderWith } from '../support/command.js';

describe('limits', () => {
  test('aliases that multiply are refused without being expanded', async () => {
    const levels = Array.from({ length: 30 }, (_, at) => `a${at + 1}: &a${at + 1} [${`*a${at},`.repeat(9)}]`);
    expect(await problemsOf(load(['a0: &a0 x', ...levels].join('\n')))).toEqual([
      'in.yaml:7: has aliases that expand past 200000 values or 64 MiB, over all the files',
    ]);
  });

  test.each(['['.repeat(100_000), '- '.repeat(100_000)])('deep nesting is refused', async (content) => {
    expect(await problemsOf(load(content))).toEqual([expect.stringContaining('is nested more than 64 deep')]);
  });

  test('too many tokens are refused before parsing', async () => {
    expect(await problemsOf(load(`[${'1,'.repeat(1_000_000)}]`))).toEqual([expect.stringContaining('750000 tokens')]);
  });

  test('a folder of too many files is refused', async () => {
    const folder = folderWith(Object.fromEntries(Array.from({ length: 5001 }, (_, n) => [`${n}.yaml`, ''])));
    expect(await problemsOf(loadManifests([folder]))).toEqual([expect.stringContaining('5000')]);
  });

  test('a large file is refused without being read to its end', async () => {
    const file = join(folderWith({ 'huge.yaml': '' }), 'huge.yaml');
    await truncate(file, 1000 * MAX_FILE_BYTES);
    expect(await problemsOf(loadManifests([file]))).toEqual([`${file}: is larger than the limit of 16 MiB`]);
  });
});

test('a damaged file is loaded or refused, and its secret is never quoted', async () => {
  const secret = 'hunter2hunter2';
  const original = yaml(
    object('AWSCluster', 'prod', { spec: { region: 'us-west-2' } }),
    object('AWSMachine', 'a', { spec: SPEC }),
    object('Secret', 'a', { stringData: { value: `#!/bin/sh\nlogin ${secret}\n` } }),
    REQUEST,
  );
  const edit = fc.tuple(fc.nat(original.length), fc.nat(12), fc.constantFrom(...'"\'\n\t[]{}*&!|>-#%@\\ ', ''));
  await fc.assert(
    fc.asyncProperty(fc.array(edit, { minLength: 1, maxLength: 3 }), async (edits) => {
      const content = edits.reduce((text, [at, cut, put]) => text.slice(0, at) + put + text.slice(at + cut), original);
      const outcome = await load(content)
        .then((manifests) => [manifests.validate(), manifests.warnings, manifests.createRequest().cluster])
        .catch((error: unknown) => (error instanceof ManifestError ? error.details : Promise.reject(error)));
      expect(JSON.stringify(outcome)).not.toContain(secret);
    }),
    { numRuns: 400 },
  );
});
