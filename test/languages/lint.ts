// Lints the Go example and checks the Python one's types. It also downloads and compiles all that their tests need.
import assert from 'node:assert/strict';
import { join } from 'node:path';
import { buildGo, CACHE, GO, installPython, PYTHON, run } from './toolchains.js';

async function lintGo() {
  await buildGo();
  assert.equal(await run(GO, 'gofmt', '-d', '.'), '');
  await run(GO, 'go', 'vet', './...');
  await run(GO, 'go', 'test', '-c', '-o', join(CACHE, 'seal.test'), './seal');
  await run(GO, 'go', 'tool', 'go-jsonschema', '--help');
}

async function lintPython() {
  await run(PYTHON, ...(await installPython()), '-m', 'mypy', '--strict', '--cache-dir', join(CACHE, 'mypy'), '.');
}

await Promise.all([lintGo(), lintPython()]);
