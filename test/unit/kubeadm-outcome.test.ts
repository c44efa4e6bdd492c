import { spawnSync } from 'node:child_process';
import { existsSync, mkdtempSync, rmSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { describe, expect, onTestFinished, test } from 'vitest';
import { kubeadmOutcomeIn } from '../../bootstrap/kubeadm/outcome.js';
import { cloudConfigIn, filesIn, NODE, rendered } from '../support/kubeadm-specs.js';

const FAILS = 'echo checking; printf "no route" >&2; exit 1';
const FAILED = { succeeded: false, output: 'checking\nno route' };
const SUCCEEDED = { succeeded: true };
const endedWith = (status: number) => ({
  succeeded: false,
  output: expect.stringContaining(`status ${status} before kubeadm`),
});

/** Runs the data's commands in a folder of their own, with a stand-in for kubeadm. */
function run(format: string, preKubeadmCommands: string[], kubeadm: string) {
  const folder = mkdtempSync(join(tmpdir(), 'millwright-outcome-'));
  onTestFinished(() => rmSync(folder, { recursive: true }));
  writeFileSync(join(folder, 'kubeadm'), `#!/bin/sh\n${kubeadm}`, { mode: 0o755 });
  writeFileSync(join(folder, 'kubeadm.yml'), '');
  const payload = rendered({ format, preKubeadmCommands, postKubeadmCommands: ['touch after'] }, NODE);
  const script = format === 'ignition' ? filesIn(payload)['/etc/kubeadm.sh'] : cloudConfigIn(payload).runcmd.join('\n');
  const inFolder = script.replaceAll('/tmp/', 'moved').replace(/\/(run|etc)\//g, './');
  const { stdout } = spawnSync(format === 'ignition' ? 'bash' : 'sh', ['-c', `exec 2>&1\n${inFolder}`], {
    cwd: folder,
    env: { PATH: `${folder}:${process.env.PATH}` },
    encoding: 'utf8',
  });
  const has = (path: string) => existsSync(join(folder, path));
  return {
    script,
    outcome: kubeadmOutcomeIn(stdout),
    isComplete: has('cluster-api/bootstrap-success.complete'),
    wentOn: has('after'),
  };
}

test.for<[string, string[], string, object | undefined, boolean]>([
  ['cloud-config', [], 'true', SUCCEEDED, true],
  ['cloud-config', [], FAILS, FAILED, true],
  ['cloud-config', ['false'], 'true', SUCCEEDED, true],
  ['cloud-config', ['set -eux'], FAILS, FAILED, true],
  ['cloud-config', ['exit 3'], 'true', endedWith(3), false],
  ['cloud-config', ['set -x', 'exit 0'], 'true', undefined, false],
  ['ignition', [], 'true', SUCCEEDED, true],
  ['ignition', ['set -xo pipefail'], FAILS, FAILED, false],
  ['ignition', ['false'], 'true', endedWith(1), false],
  ['ignition', ['(exit 143)'], 'true', undefined, false],
])('%s, after %j, with a kubeadm of %j, reports %j', ([format, commands, kubeadm, outcome, wentOn]) => {
  const { script, ...result } = run(format, commands, kubeadm);
  expect(result).toEqual({ outcome, wentOn, isComplete: outcome === SUCCEEDED });
  expect(kubeadmOutcomeIn(script)).toBeUndefined();
});

describe('a console', () => {
  const failure = (...lines: string[]) =>
    [...lines.map((line) => `output: ${line}`), 'failed']
      .map((line) => `[   41.0712] cloud-init[812]: millwright: kubeadm ${line}\r\n[   41.0713] eth0: link up\r\n`)
      .join('');
  const outputOf = (text: string) => (kubeadmOutcomeIn(text) as { output: string }).output;

  test('is read through prefixes, colours and other lines', () => {
    expect(outputOf(failure('\x1b[31ma\x1b[0m', '', '\t[ERROR] b'))).toBe('a\n\t[ERROR] b');
  });

  test('has no outcome until the output has ended', () => {
    expect(kubeadmOutcomeIn(failure('a').replace('failed', ''))).toBeUndefined();
  });

  test('is judged by its last boot', () => {
    expect(outputOf(failure('a') + failure('b'))).toBe('b');
    expect(kubeadmOutcomeIn(`${failure('a')}millwright: kubeadm succeeded\r\n`)).toEqual(SUCCEEDED);
  });

  test('gives up no token and no certificate key', () => {
    const hash = `sha256:${'c'.repeat(64)}`;
    expect(outputOf(failure(`--token a1b2c3.0123456789abcdef, ${hash}`, 'd'.repeat(64)))).toBe(
      `--token [hidden], ${hash}\n[hidden]`,
    );
  });

  test('gives the end of a long output, without its stack trace', () => {
    const trace = ['k8s.io/kubernetes/cmd/kubeadm/app.Run', '\tk8s.io/kubernetes/cmd/kubeadm/app/kubeadm.go:47'];
    const output = outputOf(failure('wait '.repeat(1000), 'the cause', ...trace));
    expect(output).toHaveLength(1500);
    expect(output).toMatch(/^….*wait\nthe cause$/);
  });
});
