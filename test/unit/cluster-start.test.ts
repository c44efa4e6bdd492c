import { gzipSync } from 'node:zlib';
import { describe, expect, test } from 'vitest';
import { parse } from 'yaml';
import { clusterStartIn } from '../../bootstrap/cluster-start.js';
import { unpack } from '../../bootstrap/contents.js';
import { readPayload } from '../../bootstrap/payload.js';
import { readJoinData } from '../../kubernetes/join-token.js';

const base64 = (text) => Buffer.from(text).toString('base64');
const script = (body) => `#!/bin/sh\n${body}\n`;
const config = (body) => `#cloud-config\n${body}\n`;
const writing = (content, more = '') =>
  config(`write_files:\n  - path: /opt/go.sh\n${more}    content: ${content}\nruncmd: [/opt/go.sh]`);
const mime = (part) =>
  `MIME-Version: 1.0\nContent-Type: multipart/mixed; boundary=b\n\n--b\nContent-Type: text/plain\nContent-Transfer-Encoding: base64\n\n${base64(part)}\n--b--\n`;
const unit = { name: 'go.service', enabled: true, contents: '[Service]\nExecStart=/opt/go.sh' };
const ignition = (contents, units = [unit]) =>
  JSON.stringify({
    ignition: { version: '3.2.0' },
    systemd: { units },
    storage: { files: [{ path: '/opt/go.sh', contents }] },
  });

/** Each way of wrapping a command. */
const WRAPPINGS = {
  'a script': ['cloud-init', script],
  runcmd: ['cloud-init', (command) => config(`runcmd:\n  - ${command}`)],
  'runcmd as a list': ['cloud-init', (command) => config(`runcmd:\n  - ${JSON.stringify(command.split(' '))}`)],
  'a template': [
    'cloud-init',
    (command) =>
      `## template: jinja\n${config(`hostname: {{ v1.name }}\n{% if v1 %}\nruncmd: [${command}]\n{% endif %}`)}`,
  ],
  'a written script': ['cloud-init', (command) => writing(`|\n      ${command}`)],
  'a script in base64': ['cloud-init', (command) => writing(base64(command), '    encoding: b64\n')],
  'a gzipped block': [
    'cloud-init',
    (command) => writing(`|\n      ${base64(gzipSync(command))}`, '    encoding: gz+b64\n'),
  ],
  'a binary scalar': [
    'cloud-init',
    (command) => writing(`!!binary |\n      ${base64(gzipSync(command))}`, '    encoding: gzip\n'),
  ],
  MIME: ['cloud-init', (command) => mime(writing(base64(command), '    encoding: base64\n'))],
  'raw and gzipped': ['raw', (command) => gzipSync(script(command))],
  'an Ignition unit': [
    'ignition',
    (command) => ignition({}, [{ ...unit, contents: `[Service]\nExecStart=/opt/bin/${command}` }]),
  ],
  'an Ignition file': ['ignition', (command) => ignition({ source: `data:,${encodeURIComponent(command)}` })],
  'a gzipped Ignition file': [
    'ignition',
    (command) =>
      ignition({
        source: `data:;base64,${base64(gzipSync(command))}`,
        compression: 'gzip',
        verification: { hash: 'sha512-0' },
      }),
  ],
};

const effectOf = async (format, data) => (await clusterStartIn({ format, data: Buffer.from(data) }))?.effect;

describe.each(Object.entries(WRAPPINGS))('in %s', (_, [format, wrap]) => {
  test('a start is told from a join', async () => {
    expect([await effectOf(format, wrap('kubeadm init')), await effectOf(format, wrap('kubeadm join'))]).toEqual([
      'starts',
      'joins',
    ]);
  });

  test('the join token is replaced, in data that is still valid', async () => {
    const [old, fresh] = ['abcdef.0123456789abcdef', 'zzzzzz.9999999999zzzzzz'];
    const join = await readJoinData(
      format,
      Buffer.from(wrap(`kubeadm join --token ${old} --certificate-key ${'1'.repeat(64)}`)),
    );
    expect(join).toMatchObject({ hasToken: true, certificateKey: '1'.repeat(64) });
    const { data } = await readPayload(format, Buffer.from(join.withToken(fresh)));
    const text = (await unpack(format, data)).contents.map((content) => content.text).join();
    expect([text.includes(fresh), text.includes(old), data.includes('sha512')]).toEqual([true, false, false]);
  });
});

test('a new token leaves the rest of a cloud-config as it was', async () => {
  const data = writing(`|\n      ${base64('token: abcdef.0123456789abcdef')}`, '    encoding: b64\n');
  const edited = (await readJoinData('cloud-init', Buffer.from(data))).withToken('zzzzzz.9999999999zzzzzz');
  expect(parse(edited)).toEqual({
    write_files: [{ path: '/opt/go.sh', encoding: 'b64', content: base64('token: zzzzzz.9999999999zzzzzz') }],
    runcmd: ['/opt/go.sh'],
  });
});

test.each([
  ['sudo /usr/bin/kubeadm --v=5 init --config x', 'starts'],
  ['kubeadm -v 5 \\\n  init', 'starts'],
  ['echo "starting"; kubeadm init && echo kubeadm join', 'starts'],
  ['kubeadm init && kubeadm init phase upload-certs', 'starts'],
  ['echo kubeadm init | sh', 'starts'],
  ['if first; then kubeadm init; else kubeadm join; fi', 'chooses'],
  ['kubeadm init phase upload-certs; kubeadm join', 'joins'],
  ['# unlike kubeadm init\nkubeadm join # not kubeadm init', 'joins'],
  ['echo "now run kubeadm init" >>/var/log/boot.log', undefined],
  ['kubeadm config print init-defaults', undefined],
  ['curl -sfL https://get.k3s.io | sh -s - server --cluster-init', 'starts'],
  ['curl -sfL https://get.k3s.io | sh -', 'starts'],
  ['curl -sfL https://get.k3s.io | K3S_URL=https://api:6443 sh -', 'joins'],
  ['k3s server --server https://api:6443', 'joins'],
  ['systemctl start rke2-server.service', 'starts'],
  ['systemctl start rke2-agent.service', undefined],
  ['k0s install controller', 'starts'],
  ['k0s install controller --token-file /etc/k0s.token', 'joins'],
  ['k8s bootstrap', 'starts'],
])('%j: %s', async (command, effect) => {
  expect(await effectOf('cloud-init', script(command))).toBe(effect);
});

test("files that are only written do not count, and a distribution's own configuration does", async () => {
  const unused = config('write_files:\n  - { path: /root/notes.sh, content: kubeadm init }\nruncmd: [kubeadm join]');
  const rke2 = config(
    'write_files:\n  - { path: /etc/rancher/rke2/config.yaml, content: "server: https://api:9345" }\nruncmd: [systemctl start rke2-server]',
  );
  const effects = [
    effectOf('cloud-init', unused),
    effectOf('cloud-init', rke2),
    effectOf('raw', 'version: v1alpha1\nmachine:\n  type: init\n'),
  ];
  expect(await Promise.all(effects)).toEqual(['joins', 'joins', 'starts']);
});

test('a line of megabytes is read like any other', async () => {
  expect(await effectOf('cloud-init', script(`echo ${'a b'.repeat(2e6)}\nkubeadm init`))).toBe('starts');
});
