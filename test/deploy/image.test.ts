import { existsSync, mkdtempSync, readdirSync, readFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { afterAll, beforeAll, expect, onTestFinished, test } from 'vitest';
import { freePort } from '../../testing/servers/ports.js';
import { startProcess } from '../../testing/servers/process.js';
import { request } from '../support/requests.js';
import { useRig } from '../support/use-rig.js';
import { buildImage, type ImageConfig, removeImage } from './build-image.js';

let root: string;
let config: ImageConfig;

const scratch = mkdtempSync(join(tmpdir(), 'millwright-image-'));
beforeAll(async () => void ({ root, config } = await buildImage(scratch)));
afterAll(() => removeImage(scratch));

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

test("the image has the system's authorities, one native module, and none of the build's tools", () => {
  expect(existsSync(`${root}/etc/ssl/certs/ca-certificates.crt`)).toBe(true);
  expect(existsSync(`${root}/app/node_modules/vitest`)).toBe(false);
  expect(readdirSync(`${root}/app/node_modules/@temporalio/core-bridge/releases`)).toHaveLength(1);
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
