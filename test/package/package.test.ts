import { execFile } from 'node:child_process';
import { cpSync, existsSync, mkdirSync, mkdtempSync, readdirSync, rmSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { fileURLToPath, pathToFileURL } from 'node:url';
import { promisify } from 'node:util';
import { afterAll, beforeAll, describe, expect, test } from 'vitest';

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

afterAll(() => rmSync(scratch, { recursive: true, force: true }));

describe.each(Object.entries(SOURCES))('installed from %s', (name, makeSource) => {
  const project = join(scratch, `project from ${name}`);

  beforeAll(async () => {
    mkdirSync(project);
    writeFileSync(join(project, 'package.json'), JSON.stringify({ private: true, type: 'module' }));
    cpSync(new URL('./consumer.ts', import.meta.url), join(project, 'consumer.ts'));
    const packages = [await makeSource(), 'typescript@5', '@types/node@20'];
    await run(project, 'npm', 'install', '--prefer-offline', '--no-audit', '--no-fund', ...packages);
  });

  test('millwright demo runs', async () => {
    expect(await run(project, 'node_modules/.bin/millwright', 'demo')).toMatch(/nothing is left\s+The demo passed/);
  });

  test('a consumer compiles against every export, and can load them', async () => {
    await run(project, 'node_modules/.bin/tsc', '--strict', '--skipLibCheck', '--module', 'nodenext', 'consumer.ts');
    expect(JSON.parse(await run(project, 'node', 'consumer.js'))).toEqual({
      kinds: ['function', 'function', 'function'],
      hasBundle: true,
      required: expect.arrayContaining(['cluster', 'spec']),
    });
  });
});
