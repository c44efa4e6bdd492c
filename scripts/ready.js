// Installs the dependencies and builds, if either is missing or out of date.
import { execSync } from 'node:child_process';
import { existsSync, readdirSync, readFileSync, statSync } from 'node:fs';
import { join } from 'node:path';
import { fileURLToPath } from 'node:url';

process.chdir(fileURLToPath(new URL('..', import.meta.url)));

const changedAt = (path) => (existsSync(path) ? statSync(path).mtimeMs : 0);
const filesIn = (folder) => readdirSync(folder, { recursive: true }).map((name) => join(folder, name));

if (!existsSync('node_modules/.package-lock.json')) execSync('npm ci --include=dev', { stdio: 'inherit' });

const sources = [...JSON.parse(readFileSync('tsconfig.json', 'utf8')).include, 'scripts'].flatMap(filesIn);
if (sources.some((path) => changedAt(path) > changedAt('dist/.built'))) execSync('npm run build', { stdio: 'inherit' });
