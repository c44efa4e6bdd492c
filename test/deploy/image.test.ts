import { execFile } from 'node:child_process';
import { existsSync, mkdtempSync, readFileSync, rmSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { promisify } from 'node:util';
import { afterAll, beforeAll, expect, onTestFinished, test } from 'vitest';
import { freePort } from '../../testing/servers/ports.js';
import { startProcess } from '../../testing/servers/process.js';
import { request } from '../support/requests.js';
import { useRig } from '../support/use-rig.js';

const scratch = mkdtempSync(join(tmpdir(), 'millwright-image-'));
afterAll(() => rmSync(scratch, { recursive: true }));

const run = async (command: string, ...args: string[]) => (await promisify(execFile)(command, args)).stdout.trim();

const STORAGE = ['--storage-driver=vfs', `--root=${scratch}/storage`, `--runroot=${scratch}/run`];
const buildah = (...args: string[]) => run('buildah', ...STORAGE, ...args);

async function makeBase() {
  const [, name] = /^FROM (\S+:\S+)/m.exec(readFileSync('Dockerfile', 'utf8'));
  const base = await buildah('from', 'scratch');
  await run('cp', '--archive', `${await run('sh', 'test/deploy/build-base.sh')}/.`, await buildah('mount', base));
  await buildah('config', '--env=PATH=/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin', base);
  await buildah('commit', '--rm', base, `docker.io/library/${name}`);
}

/** Lends the build this machine's npm registry, authorities and cache, as mounts that the image does not keep. */
async function npmMounts() {
  const [registry, cache] = await Promise.all(['registry', 'cache'].map((key) => run('npm', 'config', 'get', key)));
  writeFileSync(`${scratch}/npmrc`, `registry=${registry}\ncafile=/root/ca.crt\nprefer-offline=true\naudit=false\n`);
  const authorities = process.env.NODE_EXTRA_CA_CERTS ?? '/etc/ssl/certs/ca-certificates.crt';
  const mounts = [`${scratch}/npmrc:/root/.npmrc:ro`, `${authorities}:/root/ca.crt:ro`, `${cache}:/root/.npm`];
  return mounts.map((mount) => `--volume=${mount}`);
}

let root: string;
let config: { User: string; WorkingDir: string; Env: string[]; Entrypoint: string[]; Cmd: string[] };

beforeAll(async () => {
  await makeBase();
  await buildah('build', '--isolation=chroot', '--pull-never', ...(await npmMounts()), '--tag=millwright', '.');
  root = await buildah('mount', await buildah('from', '--pull-never', 'millwright'));
  ({ config } = JSON.parse(await buildah('inspect', '--type=image', 'millwright')).OCIv1);
});

const rig = useRig();

/** Starts a command as the chart would: as process 1 and the image's user, with no capabilities and a read-only root. */
function startInImage(command: string[], settings: Record<string, string> = {}) {
  const [user, group] = config.User.split(':');
  const script = `mount --bind -o ro "$0" "$0"; mount -t proc proc "$0/proc"; mount --rbind /dev "$0/dev"
    exec chroot "$0" setpriv --reuid=${user} --regid=${group} --clear-groups --no-new-privs --bounding-set=-all --pdeathsig=keep "$@"`;
  const variables = [...config.Env, ...Object.entries(settings).map((entry) => entry.join('='))];
  const inside = ['env', '--ignore-environment', `--chdir=${config.WorkingDir}`, ...variables, ...command];
  const container = startProcess('unshare', ['--mount', '--pid', '--kill-child', 'sh', '-ec', script, root, ...inside]);
  onTestFinished(async () => void (await container.kill()));
  return container;
}

test('the image runs as user 1000, who can write nowhere', async () => {
  const shell = startInImage(['sh', '-c', 'id -u; touch /tmp/file']);
  await shell.exited;
  expect(shell.output()).toMatch(/^1000\n.*Read-only file system/);
});

test("the image has the system's authorities, and nothing of the build", async () => {
  expect(existsSync(`${root}/etc/ssl/certs/ca-certificates.crt`)).toBe(true);
  expect(await run('find', `${root}/root`, '-type', 'f', '-size', '+0', '-printf', '%f\n')).not.toMatch(/npmrc|crt/);
  expect(existsSync(`${root}/app/node_modules/vitest`)).toBe(false);
  expect(parseInt(await run('du', '-sm', `${root}/app`))).toBeLessThan(320);
});

test('its worker becomes ready, creates and deletes a machine, and drains on SIGTERM', async () => {
  await rig.worker.kill();
  const address = `127.0.0.1:${await freePort()}`;
  const settings = { ...rig.settings, MILLWRIGHT_HTTP_ADDRESS: address };
  const worker = startInImage([...config.Entrypoint, ...config.Cmd], settings);
  await worker.waitUntil(async () => (await fetch(`http://${address}/readyz`).catch(() => undefined))?.ok);

  const cluster = rig.cluster();
  await rig.millwright.createMachine(request(cluster, { store: 'secrets-manager' }));
  expect(await rig.kinds()).toEqual(['instance', 'secret']);
  await rig.millwright.deleteCluster({ cluster });
  expect(await rig.kinds()).toEqual([]);

  process.kill(parseInt(readFileSync(`/proc/${worker.pid}/task/${worker.pid}/children`, 'utf8')), 'SIGTERM');
  expect(await worker.exited).toEqual({ code: 0, signal: null });
  expect(worker.output()).toContain('Worker has drained');
  expect(worker.output()).not.toMatch(/"level":"(warn|error|fatal)"/);
});
