// Packs millwright-aws-client: the files that millwright-aws's main and child exports reach, and the packages that they import.
// Its one optional argument is the folder for the tarball.
import { execFileSync } from 'node:child_process';
import { cpSync, mkdtempSync, readFileSync, rmSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { dirname, join, resolve } from 'node:path';
import { fileURLToPath } from 'node:url';
import ts from 'typescript';

const destination = resolve(process.argv[2] ?? '.');
process.chdir(fileURLToPath(new URL('..', import.meta.url)));

const full = JSON.parse(readFileSync('package.json', 'utf8'));
const entries = ['.', './child'];
const files = new Set(entries.flatMap((entry) => Object.values(full.exports[entry]).map((path) => join(path))));
const dependencies = {};

// A loop over a set also visits what is added meanwhile.
for (const file of files) {
  for (const { fileName: name } of ts.preProcessFile(readFileSync(file, 'utf8')).importedFiles) {
    if (name.startsWith('.')) {
      files.add(join(dirname(file), file.endsWith('.d.ts') ? name.replace(/\.js$/, '.d.ts') : name));
    } else if (!name.startsWith('node:')) {
      const [dependency] = /^(@[^/]+\/)?[^/]+/.exec(name);
      if (!full.dependencies[dependency]) throw new Error(`${file} imports ${dependency}, which is not a dependency.`);
      dependencies[dependency] = full.dependencies[dependency];
    }
  }
}

const { version, keywords, license, type, engines, exports } = full;
const manifest = {
  name: `${full.name}-client`,
  description: `The client library of ${full.name}, without its worker, command line or AWS SDK`,
  ...{ version, keywords, license, type, engines, dependencies },
  exports: Object.fromEntries([...entries, './schemas/*', './package.json'].map((path) => [path, exports[path]])),
};
const readme = `# ${manifest.name}

${manifest.description}. It has all that \`import ... from '${full.name}'\` has, and the JSON Schemas.
The manual is in \`${full.name}\`: start with \`docs/installer.md\`.
`;

const stage = mkdtempSync(join(tmpdir(), 'millwright-client-'));
try {
  for (const path of [...files, 'schemas']) cpSync(path, join(stage, path), { recursive: true });
  writeFileSync(join(stage, 'package.json'), `${JSON.stringify(manifest, null, 2)}\n`);
  writeFileSync(join(stage, 'README.md'), readme);
  execFileSync('npm', ['pack', stage, '--loglevel', 'warn', '--pack-destination', destination], { stdio: 'inherit' });
} finally {
  rmSync(stage, { recursive: true });
}
