import { execFile } from 'node:child_process';
import { cpSync, existsSync, mkdirSync, mkdtempSync, readdirSync, readFileSync, rmSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { fileURLToPath, pathToFileURL } from 'node:url';
import { promisify } from 'node:util';
import { afterAll, beforeAll, describe, expect, test } from 'vitest';
import { EXAMPLES, startProgram } from '../support/command.js';
import { useRig } from '../support/use-rig.js';

const CHECKOUT = fileURLToPath(new URL('../..', import.meta.url));
const scratch = mkdtempSync(join(tmpdir(), 'millwright-package-'));

/** `npm run` adds variables and a PATH that lead back to the checkout, and a consumer has neither. */
const env = {
  ...Object.fromEntries(Object.entries(process.env).filter(([name]) => !/^(npm_|NODE_ENV$|NODE_PATH$)/.test(name))),
  PATH: process.env.PATH.split(':')
    .filter((folder) => !folder.includes('node_modules'))
    .join(':'),
};

async function run(cwd: string, command: string, ...args: string[]) {
  try {
    return (await promisify(execFile)(command, args, { cwd, env })).stdout;
  } catch (error) {
    throw new Error(`${error.message}\n${error.stdout}`);
  }
}

const SOURCES = {
  async 'npm pack'() {
    await run(CHECKOUT, 'npm', 'pack', '--pack-destination', scratch);
    const tarball = readdirSync(scratch).find((name) => name.endsWith('.tgz'));
    return join(scratch, tarball);
  },

  /** A repository of the working tree, so that changes which are not committed yet are tested too. */
  async 'a git URL'() {
    const repository = join(scratch, 'repository');
    const files = await run(CHECKOUT, 'git', 'ls-files', '-z', '--cached', '--others', '--exclude-standard');
    for (const file of files.split('\0').filter((name) => name && existsSync(join(CHECKOUT, name)))) {
      cpSync(join(CHECKOUT, file), join(repository, file));
    }
    const author = ['-c', 'user.name=test', '-c', 'user.email=test@example.com', '-c', 'commit.gpgsign=false'];
    await run(repository, 'git', 'init');
    await run(repository, 'git', 'add', '.');
    await run(repository, 'git', ...author, 'commit', '--quiet', '--message', 'Snapshot');
    return `git+${pathToFileURL(repository)}`;
  },
};

const project = (name: string) => join(scratch, `project from ${name}`);

async function install(name: string, ...packages: string[]) {
  mkdirSync(project(name));
  writeFileSync(join(project(name), 'package.json'), JSON.stringify({ private: true, type: 'module' }));
  await run(project(name), 'npm', 'install', '--prefer-offline', '--no-audit', '--no-fund', ...packages);
}

/** The path and version of each package in a folder's lock file whose path matches. */
function lockedIn(folder: string, pattern: RegExp) {
  const { packages } = JSON.parse(readFileSync(join(folder, 'package-lock.json'), 'utf8'));
  return Object.keys(packages).flatMap((path) => (pattern.test(path) ? `${path} ${packages[path].version}` : []));
}

// Before the rig starts: packing builds afresh, and would pull the files from under its worker.
beforeAll(async () => {
  for (const [name, makeSource] of Object.entries(SOURCES)) {
    await install(name, await makeSource(), 'typescript@5', '@types/node@20');
  }
  const packed = await run(CHECKOUT, 'npm', 'run', '--silent', 'pack:client', '--', scratch);
  await install('the client', join(scratch, packed.trim().split('\n').at(-1)));
});
afterAll(() => rmSync(scratch, { recursive: true, force: true }));

const rig = useRig();
const TSC = ['--strict', '--skipLibCheck', '--module', 'nodenext'];

describe.each(Object.keys(SOURCES))('installed from %s', (name) => {
  test("the AWS SDK and Temporal's are the locked ones, in one copy that the project shares", () => {
    const sdks = /@(aws|aws-sdk|smithy|temporalio)\/[^/]+$/;
    expect(lockedIn(project(name), sdks)).toEqual(lockedIn(CHECKOUT, sdks));
  });

  test('millwright demo runs', async () => {
    const printed = await run(project(name), 'node_modules/.bin/millwright', 'demo');
    expect(printed).toMatch(/nothing is left\s+The demo passed/);
  });

  test('a consumer compiles against every export, and can load them', async () => {
    cpSync(new URL('./consumer.ts', import.meta.url), join(project(name), 'consumer.ts'));
    await run(project(name), 'node_modules/.bin/tsc', ...TSC, 'consumer.ts');
    expect(JSON.parse(await run(project(name), 'node', 'consumer.js'))).toEqual({
      kinds: ['function', 'function', 'function'],
      hasBundle: true,
      required: expect.arrayContaining(['cluster', 'spec']),
    });
  });
});

test.each([
  ['millwright-aws', 'npm pack'],
  ['millwright-aws-client', 'the client'],
])('the example installer runs on %s', async (packageName, name) => {
  const [installer, network] = ['installer.js', 'network.json'].map((file) => join(project(name), file));
  writeFileSync(installer, readFileSync(join(EXAMPLES, 'installer.js'), 'utf8').replace('millwright-aws', packageName));
  writeFileSync(network, JSON.stringify({ cluster: rig.network }));

  const { ended } = startProgram([process.execPath, installer, 'openshift', network], rig.settings);
  expect(await ended).toMatchObject({ code: 0, stderr: '' });
  expect((await rig.kinds()).filter((kind) => kind !== 'target')).toEqual(['instance', 'instance', 'instance']);
  await rig.millwright.deleteCluster({ cluster: { name: 'example', region: 'us-east-1', ...rig.network } });
});

test("the test kit's example passes", async () => {
  const folder = project('npm pack');
  cpSync(join(folder, 'node_modules/millwright-aws/examples/testing/install.test.js'), join(folder, 'install.test.js'));
  expect(await run(folder, 'node', '--test', '--test-reporter=tap', 'install.test.js')).toMatch(
    /# pass [1-9]\d*\n# fail 0/,
  );
});

describe('millwright-aws-client', () => {
  const folder = project('the client');

  test('installs in under 70 MB, with no worker and no AWS SDK', async () => {
    const installed = Object.keys(JSON.parse(readFileSync(join(folder, 'package-lock.json'), 'utf8')).packages);
    expect(installed).toContain('node_modules/@temporalio/client');
    expect(installed.filter((path) => /@aws-sdk|@smithy|@temporalio\/(worker|core-bridge)/.test(path))).toEqual([]);
    expect(parseInt(await run(folder, 'du', '-sk', 'node_modules')) * 1024).toBeLessThan(70e6);
  });

  test('has the exports of millwright-aws, and types that a fake can be written against', async () => {
    cpSync(new URL('./client-consumer.ts', import.meta.url), join(folder, 'consumer.ts'));
    await run(folder, join(project('npm pack'), 'node_modules/.bin/tsc'), ...TSC, 'consumer.ts');
    const exported = (name: string) => ['node', '-e', `import('${name}').then((all) => console.log(Object.keys(all)))`];
    expect(await run(folder, ...exported('millwright-aws-client'))).toBe(
      await run(project('npm pack'), ...exported('millwright-aws')),
    );
  });
});
