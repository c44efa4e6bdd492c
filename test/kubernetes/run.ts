/** Gets everything that needs the network, then runs the tests in a namespace with no way out. `--prepare` stops between. */
import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { ensureTools } from '../../testing/servers/tools.js';
import { BRIDGE, GATEWAY } from './hosts.js';
import { installPrograms } from './programs.js';

if (process.platform !== 'linux' || process.getuid?.() !== 0) {
  console.error('The Kubernetes tests need root on Debian, for namespaces. Run them with sudo.');
  process.exit(1);
}

installPrograms();
await ensureTools({ log: console.log });
if (process.argv.includes('--prepare')) process.exit(0);

const network = `ip link set lo up
  ip link add ${BRIDGE} type bridge
  ip address add ${GATEWAY}/16 dev ${BRIDGE}
  ip link set ${BRIDGE} up
  exec "$@"`;
const vitest = [
  'node_modules/.bin/vitest',
  'run',
  '--config',
  'test/kubernetes/vitest.config.ts',
  ...process.argv.slice(2),
];
const [status] = await once(
  spawn('unshare', ['--net', 'sh', '-ec', network, 'sh', ...vitest], { stdio: 'inherit' }),
  'close',
);
process.exitCode = status ?? 1;
