import { spawnSync } from 'node:child_process';
import { createHash } from 'node:crypto';
import { existsSync, mkdirSync, mkdtempSync, readdirSync, readFileSync, rmSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { expect, onTestFinished, test } from 'vitest';
import { RESTORE_PATH } from '../../bootstrap/kubeadm/restore.js';
import { filesIn, rendered } from '../support/kubeadm-specs.js';

const DATA = 'the snapshot';
const snapshot = { url: 'https://s3.test/a.db?b=c&d', sha256: createHash('sha256').update(DATA).digest('hex'), revisionBump: 9 };

const MANIFEST = ['- --name=m', '- --initial-advertise-peer-urls=https://10.0.0.1:2380', '- --data-dir=data', 'image: etcd:3'];

/** Runs the script in a folder of its own, on stand-ins that note their arguments. The image has no etcdutl. */
function run(format: string, download: string) {
  const folder = mkdtempSync(join(tmpdir(), 'millwright-restore-'));
  onTestFinished(() => rmSync(folder, { recursive: true }));
  mkdirSync(join(folder, 'kubernetes/manifests'), { recursive: true });
  const programs = {
    kubeadm: `[ "$3" != etcd ] || printf '    %s\\n' '${MANIFEST.join("' '")}' >kubernetes/manifests/etcd.yaml`,
    curl: `printf '${download}' >data/restoring/snapshot.db`,
    ctr: 'case "$*" in *etcdutl*) exit 1 ;; *etcdctl*) mkdir -p data/restoring/data/member ;; esac',
    kubectl: 'echo 2999-01-01T00:00:00Z',
  };
  for (const [name, text] of Object.entries(programs))
    writeFileSync(join(folder, name), `#!/bin/sh\necho ${name} "$@" >>calls\n${text}`, { mode: 0o755 });
  const script = filesIn(rendered({ format, initConfiguration: { skipPhases: ['show-join-command'] } }, { snapshot }))[RESTORE_PATH];
  expect(script).not.toMatch(/\{[{%#]/);
  const path = RESTORE_PATH.replace('/etc/', './');
  writeFileSync(join(folder, path), script.replaceAll('/etc/', './'));
  const { status } = spawnSync('sh', [path], { cwd: folder, env: { PATH: `${folder}:${process.env.PATH}` } });
  expect(existsSync(join(folder, path))).toBe(false);
  return { status, calls: readFileSync(join(folder, 'calls'), 'utf8'), data: readdirSync(join(folder, 'data')) };
}

test.each(['cloud-config', 'ignition'])('as %s, an image with only etcdctl is pulled, and restores before kubeadm init', (format) => {
  const { status, calls, data } = run(format, DATA);
  expect([status, data]).toEqual([0, ['member']]);
  expect(calls).toMatch(
    /images pull[^]*etcdctl snapshot restore .*m=https:\/\/10\.0\.0\.1:2380 .*--bump-revision 9 --mark-compacted\nkubeadm init .*--skip-phases=show-join-command,addon,/,
  );
  expect(calls).not.toContain('s3.test');
});

test('a download that is not the snapshot starts no cluster', () => {
  const { status, calls } = run('cloud-config', 'something else');
  expect(status).toBe(1);
  expect(calls).not.toMatch(/snapshot restore|kubeadm init --config/);
});
