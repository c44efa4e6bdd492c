import { execFileSync } from 'node:child_process';
import { join } from 'node:path';
import { describe, expect, test } from 'vitest';
import { parseAllDocuments, stringify } from 'yaml';
import { loadManifests } from '../../client/manifests/load.js';
import { exportOf, TOO_MUCH } from '../fixtures/large-files.js';
import { BOOTSTRAP, load, problemsOf, REQUEST, SPEC, yaml } from '../fixtures/manifests.js';
import { folderWith } from '../support/command.js';

const validate = (manifests) => manifests.validate();

test.each(Object.entries(TOO_MUCH))('%s is refused by a limit', async (_, [contents, refusal]) => {
  const files = contents().map((content, index) => ({ file: `${index}.yaml`, content }));
  expect(await problemsOf(loadManifests(files), validate)).toEqual([expect.stringMatching(refusal)]);
});

test('a named pipe in a folder is refused, and not waited for', async () => {
  const folder = folderWith({ 'request.json': REQUEST });
  execFileSync('mkfifo', [join(folder, 'pipe.yaml')]);
  expect(await problemsOf(loadManifests([folder]))).toEqual([
    expect.stringContaining('pipe.yaml: is not a regular file'),
  ]);
});

test('a hundred problems are listed, and the rest counted', async () => {
  const problems = await problemsOf(load(`[${'1,'.repeat(500)}]`.replaceAll(',', ',\n')), validate);
  expect([problems.length, problems.at(-1)]).toEqual([101, 'and 400 more']);
});

test('an export of 1,000 machines loads', async () => {
  const content = exportOf(1000);
  expect(content.length).toBeGreaterThan(8.4e6);
  expect((await load(content)).planRequest().machines).toHaveLength(1000);
});

describe("the API server's lists", () => {
  const original = exportOf(2);
  const [list, cluster] = parseAllDocuments(original).map((document) => document.toJS());

  test.each([
    ['as kubectl prints them', original],
    ['indented', yaml(list, cluster)],
    ['in JSON', JSON.stringify([list, cluster], null, 2)],
    ['on one line', JSON.stringify([list, cluster])],
    ['in flow style', stringify([list, cluster], { collectionStyle: 'flow' })],
  ])('are passed over %s, and lines keep their numbers', async (_, content) => {
    expect((await load(content)).planRequest().machines).toMatchObject([
      { name: 'm0', spec: SPEC },
      { name: 'm1', spec: SPEC },
    ]);
    const at = content.lastIndexOf('m6i.large');
    const line = content.slice(0, at).split('\n').length;
    const broken = `${content.slice(0, at)}m6i${content.slice(at + 'm6i.large'.length)}`;
    expect(await problemsOf(load(broken), validate)).toEqual([expect.stringContaining(`in.yaml:${line}: `)]);
  });

  test('are not looked for in bootstrap data, or in tags', async () => {
    const bootstrap = { ...BOOTSTRAP, text: '#cloud-config\nconditions:\n- a\nmanagedFields: [b]\n' };
    const spec = { ...SPEC, additionalTags: { conditions: 'some', managedFields: '-' } };
    expect((await load(yaml({ ...REQUEST, spec, bootstrap }))).createRequest().machines).toMatchObject([
      { spec, bootstrap },
    ]);
  });
});
