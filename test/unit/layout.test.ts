import { readdirSync, readFileSync } from 'node:fs';
import { dirname, join } from 'node:path';
import { fileURLToPath } from 'node:url';
import { expect, test } from 'vitest';

const ROOT = fileURLToPath(new URL('../..', import.meta.url));
const read = (path) => readFileSync(join(ROOT, path), 'utf8');

/** Each source file with the files that it imports, by type-only and lazy imports too. */
function importsOfSource() {
  const files = JSON.parse(read('tsconfig.json'))
    .include.flatMap((folder) => readdirSync(join(ROOT, folder), { recursive: true }).map((name) => join(folder, name)))
    .filter((file) => file.endsWith('.ts'));
  const importsOf = (file) =>
    [...read(file).matchAll(/(?:from |import\()'(\..*?)\.js'/g)].map(([, path]) => join(dirname(file), `${path}.ts`));
  return new Map(files.map((file) => [file, importsOf(file)]));
}

function circlesIn(imports) {
  const circles = [];
  const done = new Set();
  function visit(file, path) {
    if (path.includes(file)) circles.push([...path.slice(path.indexOf(file)), file].join(' > '));
    else if (!done.has(file)) for (const imported of imports.get(file) ?? []) visit(imported, [...path, file]);
    done.add(file);
  }
  for (const file of imports.keys()) visit(file, []);
  return circles;
}

test('no file imports itself, however indirectly', () => {
  expect(circlesIn(importsOfSource())).toEqual([]);
});

test('an import that closes a circle is found', () => {
  const imports = importsOfSource();
  imports.get('model/ledger.ts').push('workflows/machine/lock.ts');
  expect(circlesIn(imports)).toContainEqual(expect.stringContaining('model/ledger.ts > workflows/machine/lock.ts'));
});
