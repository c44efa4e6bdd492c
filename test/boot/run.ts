/** Gets everything that needs the network, then runs the boot tests in a namespace that has none. `--prepare` stops between. */
import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { existsSync } from 'node:fs';
import { ensureTools } from '../../testing/servers/tools.js';
import { customDatasources, STOCK } from './datasources.js';
import { BUILD_SCRIPT, type Image, IMAGES } from './images.js';

const PACKAGE_BY_COMMAND = { debootstrap: 'debootstrap', ip: 'iproute2', openssl: 'openssl', unshare: 'util-linux' };

/** Shows the command's output only if it fails. */
async function quietly(command: string, ...args: string[]): Promise<void> {
  const child = spawn(command, args, { env: { ...process.env, DEBIAN_FRONTEND: 'noninteractive' } });
  const output: Buffer[] = [];
  for (const stream of [child.stdout, child.stderr]) stream.on('data', (chunk: Buffer) => output.push(chunk));
  const [status] = await once(child, 'close');
  if (status !== 0) throw new Error(`${command} ${args.join(' ')} failed:\n${Buffer.concat(output).toString()}`);
}

async function installHostPackages(): Promise<void> {
  const folders = (process.env.PATH ?? '').split(':');
  const missing = Object.entries(PACKAGE_BY_COMMAND)
    .filter(([command]) => !folders.some((folder) => existsSync(`${folder}/${command}`)))
    .map(([, name]) => name);
  if (missing.length === 0) return;
  console.log(`Installing ${missing.join(', ')} with apt-get.`);
  await quietly('apt-get', 'update');
  await quietly('apt-get', 'install', '--yes', '--no-install-recommends', 'debian-archive-keyring', ...missing);
}

async function buildImage({ suite, path }: Image): Promise<void> {
  if (existsSync(path)) return;
  console.log(`Building Debian ${suite} in ${path}. This happens once, and takes about two minutes.`);
  await quietly('sh', BUILD_SCRIPT, suite, path);
}

if (process.platform !== 'linux' || process.getuid?.() !== 0) {
  console.error('The boot tests need root on Linux, for namespaces and chroot. Run them with sudo.');
  process.exit(1);
}

for (const { label, name } of [STOCK, ...customDatasources()]) console.log(`Datasource ${label}: ${name}`);

await installHostPackages();
await Promise.all([ensureTools({ log: console.log }), ...IMAGES.map(buildImage)]);
if (process.argv.includes('--prepare')) process.exit(0);

const vitest = ['node_modules/.bin/vitest', 'run', '--config', 'test/boot/vitest.config.ts', ...process.argv.slice(2)];
const tests = spawn('unshare', ['--net', 'sh', '-c', 'ip link set lo up && exec "$@"', 'sh', ...vitest], {
  stdio: 'inherit',
});
const [status] = await once(tests, 'close');
process.exitCode = status ?? 1;
