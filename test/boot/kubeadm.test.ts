import { describe, expect, onTestFinished, test, type TestContext } from 'vitest';
import { kubeadmOutcomeIn } from '../../bootstrap/kubeadm/outcome.js';
import { AWKWARD_TEXTS, documentsIn, NODE, rendered } from '../support/kubeadm-specs.js';
import { cloudInitGuest } from './cloud-init.js';
import { Guest } from './guest.js';
import { bootIgnition } from './ignition.js';
import { type Image, IMAGES, TRIXIE } from './images.js';
import { ZONE } from './metadata.js';

// Generated data, with a stand-in for kubeadm that keeps its configuration.

const INSTANCE_ID = 'i-0123456789abcdef0';
const SUCCEEDS = '#!/bin/sh\ncp "$3" /seen.yaml\n';
const FAILS = '#!/bin/sh\necho "[preflight] checking"\necho "token aaaaaa.bbbbbbbbbbbbbbbb is unknown" >&2\nexit 1\n';
const FAILURE = { succeeded: false, output: '[preflight] checking\ntoken [hidden] is unknown' };

const awkwardFiles = AWKWARD_TEXTS.map((content, index) => ({ path: `/srv/awkward/${index}`, content }));
const user = {
  name: 'ops',
  gecos: 'No',
  groups: 'adm, staff',
  homeDir: '/srv/ops',
  passwd: '$6$a$b',
  lockPassword: false,
  sudo: 'ALL=(ALL) NOPASSWD: ALL',
  sshAuthorizedKeys: ['ssh-ed25519 AAAA a: b'],
};

function expectFilesAndUser(guest: Guest) {
  expect(awkwardFiles.map(({ path }) => guest.read(path))).toEqual(AWKWARD_TEXTS);
  expect(guest.mode('/etc/kubernetes/pki/ca.key')).toBe(0o600);
  expect(guest.read('/etc/passwd')).toMatch(/^ops:.*:No:\/srv\/ops:/m);
  expect(guest.read('/etc/shadow')).toContain('\nops:$6$a$b:');
  expect(guest.read('/etc/group')).toMatch(/^staff:.*:ops$/m);
}

describe.for(IMAGES)('cloud-init $cloudInit', (image: Image) => {
  async function boot(context: TestContext, { data }: { data: Buffer }, kubeadm: string) {
    const role = { credentials: { accessKeyId: 'unused', secretAccessKey: 'unused', sessionToken: 'unused' } };
    const instance = { instanceId: INSTANCE_ID, userData: data, role };
    const { guest, boot } = await cloudInitGuest(context, { ...instance, image, payload: { text: '', files: {} } });
    guest.write('/usr/local/bin/kubeadm', kubeadm, 0o755);
    const { status, output, log } = await boot();
    expect(status, log).toBe('done');
    return { guest, outcome: kubeadmOutcomeIn(output) };
  }

  test('boots a first master', async (context) => {
    const templates = {
      '{{ ds.meta_data["local-hostname"] }} {{ "a" ~ \'b\' }}': 'ip-10-0-0-7 ab',
      '{{ ds.meta_data["local-hostname"] }} "a"\r\n': 'ip-10-0-0-7 "a"\r\n',
      '{% raw %}{{ "a" }} ${#b}{% endraw %}\n': '{{ "a" }} ${#b}\n',
      'a\n{% if true %}b\n{% endif %}\n': 'a\nb\n',
    };
    const spec = {
      files: [
        ...awkwardFiles,
        ...Object.keys(templates).map((content, index) => ({ path: `/templates/${index}`, content })),
        { path: '/braces', encoding: 'base64', content: btoa('{{ .A }}') },
      ],
      users: [user],
      bootCommands: ['echo early >>/order'],
      preKubeadmCommands: ['false', `cat >>/order <<'END'\n"it's": #1\nEND`],
      postKubeadmCommands: ['cat /run/cluster-api/bootstrap-success.complete >>/order'],
      initConfiguration: { nodeRegistration: { name: "{{ ds.meta_data['local-hostname'] }}" } },
      clusterConfiguration: { apiServer: { extraEnvs: AWKWARD_TEXTS.map((value) => ({ name: 'A', value })) } },
    };
    const { guest, outcome } = await boot(context, rendered(spec), SUCCEEDS);
    expect(outcome).toEqual({ succeeded: true });
    expectFilesAndUser(guest);
    expect(Object.keys(templates).map((_, index) => guest.read(`/templates/${index}`))).toEqual(
      Object.values(templates),
    );
    expect(guest.read('/braces')).toBe('{{ .A }}');
    expect(guest.read('/order')).toBe(`early\n"it's": #1\nsuccess\n`);
    const { ClusterConfiguration, InitConfiguration } = documentsIn(guest.read('/seen.yaml')!);
    expect(ClusterConfiguration.apiServer.extraEnvs.map(({ value }) => value)).toEqual(AWKWARD_TEXTS);
    expect(InitConfiguration.nodeRegistration).toEqual({
      name: 'ip-10-0-0-7',
      kubeletExtraArgs: [{ name: 'provider-id', value: `aws:///${ZONE}/${INSTANCE_ID}` }],
    });
  });

  test('shows why kubeadm failed on a node', async (context) => {
    expect((await boot(context, rendered({}, NODE), FAILS)).outcome).toEqual(FAILURE);
  });
});

describe('Ignition', () => {
  /** The guest has no systemd, so the unit's command is run for it. */
  async function boot(spec: object, kubeadm: string, launch = {}) {
    const guest = new Guest(TRIXIE);
    onTestFinished(() => guest.destroy());
    guest.write('/usr/local/bin/kubeadm', kubeadm, 0o755);
    const { succeeded, output } = await bootIgnition(guest, rendered({ format: 'ignition', ...spec }, launch).data);
    expect(succeeded, output).toBe(true);
    expect(output).not.toMatch(/warning at|unused key/i);
    const [, command] = /^ExecStart=(.*)/m.exec(guest.read('/etc/systemd/system/kubeadm.service')!)!;
    return { guest, outcome: kubeadmOutcomeIn((await guest.run(command, { HOST: 'ip-10-0-0-7' })).output) };
  }

  test('boots a first master whose commands edit its configuration', async () => {
    const additionalConfig = `
      systemd: { units: [{ name: kubeadm.service, enabled: true, dropins: [{ name: 10-host.conf, contents: "[Unit]\\nAfter=a.service" }] }] }
      storage: { files: [{ path: /opt/tool, filesystem: root, mode: 0755, contents: { inline: a } }] }`;
    const spec = {
      files: [...awkwardFiles, { path: '/etc/shells', append: true, encoding: 'base64', content: btoa('/bin/mine\n') }],
      users: [user],
      ignition: { containerLinuxConfig: { additionalConfig } },
      diskSetup: {
        partitions: [{ device: '/dev/b', layout: true, overwrite: true }],
        filesystems: [{ device: '/dev/b1', filesystem: 'ext4', label: 'data', overwrite: true, extraOpts: ['-F'] }],
      },
      mounts: [['data', '/var/my-data']],
      initConfiguration: { nodeRegistration: { name: '${HOST}' } },
      preKubeadmCommands: ['sed -i "s/\\${HOST}/$HOST/" /etc/kubeadm.yml'],
    };
    const { guest, outcome } = await boot(spec, SUCCEEDS);
    expect(outcome).toEqual({ succeeded: true });
    expectFilesAndUser(guest);
    expect(guest.read('/etc/sudoers.d/ops')).toBe('ops ALL=(ALL) NOPASSWD: ALL\n');
    expect(guest.read('/etc/shells')).toMatch(/\/bin\/sh\n.*\/bin\/mine\n$/s);
    expect([guest.read('/opt/tool'), guest.mode('/opt/tool')]).toEqual(['a', 0o755]);
    expect(guest.read('/etc/systemd/system/kubeadm.service.d/10-host.conf')).toBe('[Unit]\nAfter=a.service');
    expect(guest.read('/etc/systemd/system-preset/20-ignition.preset')).toContain('enable kubeadm.service');
    expect(documentsIn(guest.read('/seen.yaml')!).InitConfiguration.nodeRegistration.name).toBe('ip-10-0-0-7');
    expect(guest.read('/etc/kubeadm.yml')).toBeUndefined();
  });

  test('shows why kubeadm failed on a node', async () => {
    expect((await boot({}, FAILS, NODE)).outcome).toEqual(FAILURE);
  });
});
