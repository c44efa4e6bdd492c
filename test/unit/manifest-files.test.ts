import { mkdir, mkdtemp, rm, symlink, writeFile } from 'node:fs/promises';
import { tmpdir } from 'node:os';
import { dirname, join } from 'node:path';
import fc from 'fast-check';
import { describe, expect, onTestFinished, test } from 'vitest';
import { stringify } from 'yaml';
import { loadManifests } from '../../client/index.js';
import { CLUSTER, load, MACHINE, problemsOf, REQUEST, SPEC, yaml } from '../fixtures/manifests.js';

const SLOW = { timeout: 30_000 };
const CLEAN = yaml(REQUEST);
const EXPECTED = { cluster: CLUSTER, machines: [MACHINE] };

const utf16 = (text: string) => Buffer.from(text, 'utf16le');

async function folderWith(files: Record<string, string>) {
  const folder = await mkdtemp(join(tmpdir(), 'manifests-'));
  onTestFinished(() => rm(folder, { recursive: true }));
  for (const [name, content] of Object.entries(files)) {
    await mkdir(dirname(join(folder, name)), { recursive: true });
    await writeFile(join(folder, name), content);
  }
  return folder;
}

/** The clean request, with lines added at the start of its spec. */
function withInSpec(lines: string) {
  return CLEAN.replace('spec:\n', () => `spec:\n${lines.replace(/^/gm, '  ')}\n`);
}

describe('files as people save them', SLOW, () => {
  test.each<[string, string | Buffer]>([
    ['JSON', JSON.stringify(REQUEST)],
    ['JSON indented with tabs', JSON.stringify(REQUEST, null, '\t')],
    ['a JSON array', JSON.stringify([REQUEST])],
    ['empty documents', `---\n# nothing\n---\n${CLEAN}---\n\n---\nnull\n`],
    ['a byte-order mark', `\uFEFF${CLEAN}`],
    ['a byte-order mark from joining files', `---\n\uFEFF${CLEAN}`],
    ['CRLF', CLEAN.replaceAll('\n', '\r\n')],
    ['UTF-16 LE', utf16(`\uFEFF${CLEAN}`)],
    ['UTF-16 BE', utf16(`\uFEFF${CLEAN}`).swap16()],
    ["Go's nulls and empty strings", withInSpec('rootVolume: null\niamInstanceProfile: ""')],
  ])('%s loads like a clean file', async (_, content) => {
    expect((await load(content)).createRequest()).toEqual(EXPECTED);
  });

  test.each([
    ['spotMarketOptions: {maxPrice: 0.10}', { spotMarketOptions: { maxPrice: '0.10' } }],
    ['imageLookupOrg: 012345678901', { imageLookupOrg: '012345678901' }],
    ['imageLookupBaseOS: 22.10', { imageLookupBaseOS: '22.10' }],
    ['publicIP: yes', { publicIP: true }],
    [
      'additionalTags: {a: 007, b: True, c: 1e3, d: no, 1.50: 2025-01-01, e: }',
      { additionalTags: { a: '007', b: 'True', c: '1e3', d: 'no', '1.50': '2025-01-01', e: '' } },
    ],
    [
      'additionalSecurityGroups: [{filters: [{name: owner-id, values: [012345678901]}]}]',
      { additionalSecurityGroups: [{ filters: [{ name: 'owner-id', values: ['012345678901'] }] }] },
    ],
    [
      'rootVolume: &disk {size: 20, type: gp3}\nnonRootVolumes: [{<<: *disk, size: 30, deviceName: b}]',
      { rootVolume: { size: 20, type: 'gp3' }, nonRootVolumes: [{ size: 30, type: 'gp3', deviceName: 'b' }] },
    ],
  ])('%s means what was written', async (lines, fields) => {
    const { machines } = (await load(withInSpec(lines))).createRequest();
    expect(machines[0]?.spec).toEqual({ ...SPEC, ...fields });
  });

  test.each(['3.0', '3.2'])('an unquoted Ignition version %s keeps its text', async (version) => {
    const content = withInSpec(`ignition: {version: ${version}, storageType: UnencryptedUserData}`);
    const { machines } = (await load(content.replace('cloud-init', 'ignition'))).createRequest();
    expect(machines[0]?.spec.ignition?.version).toBe(version);
  });

  test('any tags and data survive any way of saving them', async () => {
    const text = fc.string({ unit: 'grapheme', minLength: 1, maxLength: 20 }).filter((one) => !/\$\{|\uFEFF/.test(one));
    const key = text.filter((one) => !/^(aws:|millwright\/)/i.test(one));
    const format = fc.constantFrom<(value: object) => string>(
      (value) => JSON.stringify(value, null, 2),
      (value) => stringify(value),
      (value) => stringify(value, { collectionStyle: 'flow' }),
      (value) => stringify({ kind: 'List', items: [value] }, { indent: 4, defaultStringType: 'QUOTE_SINGLE' }),
    );
    const encoding = fc.constantFrom<(saved: string) => Buffer>(
      (saved) => Buffer.from(saved),
      (saved) => Buffer.from(`\uFEFF${saved.replaceAll('\n', '\r\n')}`),
      (saved) => utf16(`\uFEFF${saved}`),
      (saved) => utf16(`\uFEFF${saved}`).swap16(),
    );
    const tags = fc.dictionary(key, text, { maxKeys: 8, noNullPrototype: true });
    await fc.assert(
      fc.asyncProperty(tags, text, format, encoding, async (additionalTags, data, write, encode) => {
        const machine = {
          ...MACHINE,
          spec: { ...SPEC, additionalTags },
          bootstrap: { format: 'cloud-init', text: data },
        };
        const manifests = await load(encode(write({ cluster: CLUSTER, ...machine })));
        expect(manifests.createRequest()).toEqual({ cluster: CLUSTER, machines: [machine] });
      }),
    );
  });
});

describe('problems', SLOW, () => {
  test('each has its file, line and field, and all come together', async () => {
    const content = withInSpec('instanceTyp: m5.large\nrootVolume:\n  size: 4').replace('us-west-2', 'mars');
    expect(await problemsOf(load(content))).toEqual([
      'in.yaml:3: cluster.region: must be an AWS region such as us-west-2',
      'in.yaml:7: spec.instanceTyp: unknown field; did you mean "instanceType"?',
      'in.yaml:9: spec.rootVolume.size: must be at least 8 (GiB)',
    ]);
  });

  test.each(['', '# nothing\n---\n'])(
    'a file of %j is named as empty, unless another has something',
    async (content) => {
      expect(await problemsOf(load(content))).toEqual(['in.yaml: holds no YAML or JSON document']);
      const files = [
        { file: 'empty.yaml', content },
        { file: 'in.yaml', content: CLEAN },
      ];
      expect((await loadManifests(files)).createRequest()).toEqual(EXPECTED);
    },
  );

  test('an absent field is reported at its parent', async () => {
    expect(await problemsOf(load(withInSpec('rootVolume: {size: 8, type: io1}')))).toEqual([
      'in.yaml:7: spec.rootVolume.iops: is required for io1 and io2 volumes',
    ]);
  });

  test.each([
    ['sshKeyName: ${SSH_KEY}', 'spec.sshKeyName: has the unexpanded variable ${SSH_KEY}'],
    ['tenancy: ${TENANCY:=hunter2}', 'spec.tenancy: has the unexpanded variable ${TENANCY}.'],
    ['publicIP: ${PUBLIC}', 'spec.publicIP: has the unexpanded variable ${PUBLIC}'],
    ['rootVolume: {size: ${SIZE}}', 'has the unexpanded variable ${SIZE}'],
  ])('%s is named as a variable', async (line, problem) => {
    expect(await problemsOf(load(withInSpec(line)))).toEqual([expect.stringContaining(`in.yaml:7: ${problem}`)]);
  });

  test("a shell's variables in bootstrap data are left alone", async () => {
    const bootstrap = { format: 'cloud-init', text: '#!/bin/sh\necho ${HOME}\n' };
    const { machines } = (await load(yaml({ ...REQUEST, bootstrap }))).createRequest();
    expect(machines[0]?.bootstrap).toEqual(bootstrap);
  });

  test.each<[string | Buffer, string]>([
    ['a: 1\nb: 2\na: 3\n', 'in.yaml:3: repeats the key on line 1'],
    ['a:\n\tb: 1\n', 'in.yaml:2: is not valid YAML or JSON: indent with spaces'],
    ['```yaml\na: 1\n```\n', 'in.yaml:1: is not valid YAML or JSON: remove the Markdown fence'],
    ['a: &a [*a]\n', 'in.yaml:1: has an alias with no anchor before it'],
    ['a: {{ .Values.name }}\n', 'in.yaml:1: has a list or an object as a key'],
    [Buffer.from('a: 1\nb: caf\xe9\n', 'latin1'), 'in.yaml:2: is neither UTF-8 nor UTF-16'],
    [utf16(CLEAN), 'in.yaml: is neither UTF-8 nor UTF-16 with a byte-order mark'],
    ['just some words\n', 'in.yaml:1: is neither a request'],
    ['metadata: {name: a}\nspec: {}\n', 'in.yaml:1: kind: is required'],
    [yaml({ cluster: CLUSTER, machnes: [] }), 'in.yaml:4: machnes: unknown field; did you mean "machines"?'],
  ])('%j is refused with its cause', async (content, problem) => {
    expect(await problemsOf(load(content))).toContainEqual(expect.stringContaining(problem));
  });
});

describe('folders', () => {
  test('are read in depth and in order, each file once, less what is hidden or unrelated', async () => {
    const request = (name: string) => yaml({ ...REQUEST, name });
    const folder = await folderWith({
      'node-10.yaml': request('ten'),
      'node-9.YML': request('nine'),
      'sub/more.json': JSON.stringify({ ...REQUEST, name: 'deep' }),
      '.old/gone.yaml': request('hidden'),
      'notes.txt': '{',
      'metadata.json': '{"infraID": "prod"}',
    });
    await symlink(folder, join(folder, 'sub', 'loop'));

    const manifests = await loadManifests([folder, join(folder, 'node-10.yaml')]);

    expect(manifests.createRequest().machines.map(({ name }) => name)).toEqual(['nine', 'ten', 'deep']);
    expect(manifests.warnings).toEqual([expect.stringContaining('metadata.json')]);
  });

  test('a path that does not exist is named', async () => {
    expect(await problemsOf(loadManifests(['no-such.yaml']))).toEqual([
      'no-such.yaml: cannot be read: no such file or directory',
    ]);
  });
});
