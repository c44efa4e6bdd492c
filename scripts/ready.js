// Installs the dependencies and builds, if either is missing or out of date.
import { spawnSync } from 'node:child_process';
import { existsSync, readdirSync, readFileSync, statSync } from 'node:fs';
import { join } from 'node:path';
import { fileURLToPath } from 'node:url';

process.chdir(fileURLToPath(new URL('..', import.meta.url)));

const readJson = (path) => JSON.parse(readFileSync(path, 'utf8'));
const changedAt = (path) => (existsSync(path) ? statSync(path).mtimeMs : 0);
const contentsOf = (folder) => [folder, ...readdirSync(folder, { recursive: true }).map((name) => join(folder, name))];

/** npm writes this list last, so an interrupted install has none. */
function isInstalled() {
  if (!existsSync('node_modules/.package-lock.json')) return false;
  const installed = readJson('node_modules/.package-lock.json').packages;
  const wanted = Object.entries(readJson('package-lock.json').packages).filter(
    ([path, { optional }]) => path && !optional,
  );
  return wanted.every(([path, { version }]) => installed[path]?.version === version);
}

function isBuilt() {
  const folders = [...readJson('tsconfig.json').include, 'scripts'];
  const inputs = [...folders.flatMap(contentsOf), 'tsconfig.json', 'node_modules/.package-lock.json'];
  return inputs.every((path) => changedAt(path) <= changedAt('dist/.built'));
}

/** npm says for itself why it failed. */
function npm(...args) {
  const { status, error } = spawnSync('npm', args, { stdio: 'inherit' });
  if (error) throw error;
  if (status !== 0) process.exit(status ?? 1);
}

if (!isInstalled()) npm('ci', '--engine-strict', '--include=dev', '--ignore-scripts', '--no-audit', '--no-fund');
if (!isBuilt()) npm('run', 'build');
