import { describe, expect, test } from 'vitest';
import { kubeadmSpecProblems, partsOf, readKubeadmSpec } from '../../bootstrap/kubeadm/spec.js';
import { specOf } from '../support/kubeadm-specs.js';

const SECRET = 'hunter2';
const TOKEN = 'aaaaaa.bbbbbbbbbbbbbbbb';

const cluster = (clusterConfiguration) => ({ clusterConfiguration });
const apiArgs = (extraArgs) => cluster({ apiServer: { extraArgs } });
const join = (joinConfiguration) => ({ joinConfiguration });
const registration = (nodeRegistration) => join({ nodeRegistration });
const file = (fields) => ({ files: [{ path: '/a', ...fields }] });
const disk = (fields) => ({ diskSetup: { partitions: [{ device: '/dev/b', ...fields }] } });
const ignition = (fields) => ({ format: 'ignition', ...fields });
const additional = (additionalConfig) => ignition({ ignition: { containerLinuxConfig: { additionalConfig } } });
const named = (...pairs: string[]) => pairs.map((pair) => ({ name: pair.split('=')[0], value: pair.split('=')[1] }));
const ADDITIONAL = 'ignition.containerLinuxConfig.additionalConfig';

describe('a spec is refused', () => {
  const external = { endpoints: ['https://e:2379'], caFile: '/a', certFile: '/b', keyFile: '/c' };
  test.for<[string, string, object]>([
    ['preKubeadmCommand', 'did you mean "preKubeadmCommands"', { preKubeadmCommand: [SECRET] }],
    ['clusterConfiguration.apiServer.extraArgs.v', 'must be a string', apiArgs({ v: 2 })],
    ['clusterConfiguration.apiServer.extraArgs[0].name', 'is required', apiArgs([{ value: SECRET }])],
    ['clusterConfiguration.apiServer.extraArgs', 'must be a map, or a list', apiArgs(SECRET)],
    ['clusterConfiguration.etcd', 'both local and external', cluster({ etcd: { local: { imageTag: '3' }, external } })],
    ['clusterConfiguration.certificateValidityPeriodDays', '1095', cluster({ certificateValidityPeriodDays: 1096 })],
    ['joinConfiguration.controlPlane', 'only for masters', join({ controlPlane: {} })],
    ['joinConfiguration.discovery.tlsBootstrapToken', 'a dot', join({ discovery: { tlsBootstrapToken: SECRET } })],
    [
      'joinConfiguration.discovery',
      'both',
      join({ discovery: { bootstrapToken: { token: TOKEN }, file: { kubeConfigPath: '/k' } } }),
    ],
    [
      'joinConfiguration.discovery.timeout',
      'tlsBootstrapSeconds',
      join({ discovery: { timeout: '1m' }, timeouts: { tlsBootstrapSeconds: 9 } }),
    ],
    ['useExperimentalRetryJoin', 'not supported', { useExperimentalRetryJoin: true }],
    ['files[1].path', 'twice', { files: [{ path: '/a' }, { path: '/a' }] }],
    ['users[1].name', 'twice', { users: [{ name: 'a' }, { name: 'a' }] }],
    ['files[0].contentFrom', 'names a Secret', file({ contentFrom: { secret: { name: 'a', key: 'b' } } })],
    ['files[0].permissions', 'octal', file({ permissions: '0999' })],
    ['files[0].content', 'not base64', file({ encoding: 'base64', content: `${SECRET}!` })],
    ['files[0].content', 'only be', file({ contentFormat: 'Template', content: `{{ if ${SECRET} }}` })],
    ['files[0].content', 'jinja', file({ content: `{{ .${SECRET} }}` })],
    ['preKubeadmCommands[1]', 'jinja', { preKubeadmCommands: ['true', `echo \${#${SECRET}}`] }],
    ['diskSetup.partitions[0].diskLayout', '100%', disk({ diskLayout: [{ percentage: 60 }, { percentage: 60 }] })],
    ['ignition', 'needs the format', { ...additional('systemd: {}'), format: undefined }],
    ['bootCommands', 'ignition', ignition({ bootCommands: ['true'] })],
    ['files[0].encoding', 'ignition', ignition(file({ encoding: 'gzip+base64', content: 'AAAA' }))],
    ['users[0].inactive', 'ignition', ignition({ users: [{ name: 'a', inactive: true }] })],
    ['diskSetup.partitions[0].tableType', 'gpt', ignition(disk({ tableType: 'mbr' }))],
    ['mounts[0]', 'a label', ignition({ mounts: [['data', '/data']] })],
    [`${ADDITIONAL}.storage.links`, 'not supported', additional('storage: {links: [{path: /a}]}')],
    [`${ADDITIONAL}.locksmith`, 'not supported', additional('locksmith: {reboot_strategy: reboot}')],
    [ADDITIONAL, 'not valid YAML', additional(`a: [${SECRET}`)],
  ])('at %s: %s', ([path, message, spec]) => {
    const problems = kubeadmSpecProblems(spec, 'node');
    expect(problems).toEqual([{ path, message: expect.stringContaining(message) }]);
    expect(JSON.stringify(problems)).not.toContain(SECRET);
  });

  test.for([
    [`a: b\nc: "${SECRET}" d`, 'the kubeadm spec is not valid YAML or JSON (line 2)'],
    ['#cloud-config\nruncmd: [a]', 'runcmd: unknown field'],
    ['', 'the kubeadm spec: must be an object'],
    ['files: [{path: /a, permissions: 0600}]', 'files[0].permissions: must be a string'],
    ['&a { files: [*a] }', 'files[0].path: is required'],
  ])('as the data %j', ([text, message]) => {
    const problem = { path: 'bootstrap', message: expect.stringContaining(message) };
    expect(() => readKubeadmSpec(Buffer.from(text), 'node')).toThrow(
      expect.objectContaining({ name: 'RequestError', problems: expect.arrayContaining([problem]) }),
    );
  });
});

test.for([
  file({ content: '{% raw %}${#a} {{ .B }}{% endraw %} {{ v1.region }} {# c #}' }),
  file({ contentFormat: 'Template', content: '{{ .controlPlane.version }} {{ "{{" }} v1.region }}' }),
  ignition({ preKubeadmCommands: ['echo ${#a}'] }),
])('braces are accepted in %j', (spec) => {
  expect(kubeadmSpecProblems(spec, 'node')).toEqual([]);
});

describe('the parts of a spec', () => {
  const parts = (spec, role?) => JSON.stringify(partsOf(specOf(spec, role)));
  const health = { timeouts: { controlPlaneComponentHealthCheckSeconds: 600 } };
  const tokens = (fields) => ({ initConfiguration: { bootstrapTokens: [{ token: TOKEN, ...fields }] } });

  test.for<[string, object, object]>([
    ['the order of keys', file({ content: 'x', owner: 'a' }), file({ owner: 'a', content: 'x' })],
    ['the order of files', { files: [{ path: '/a' }, { path: '/b' }] }, { files: [{ path: '/b' }, { path: '/a' }] }],
    ['a map of arguments', apiArgs({ b: '1', a: '' }), apiArgs(named('b=1', 'a='))],
    ['an argument of null', apiArgs({ a: null }), apiArgs([{ name: 'a' }])],
    [
      'the order of names',
      cluster({ apiServer: { certSANs: ['a', 'b'] } }),
      cluster({ apiServer: { certSANs: ['b', 'a'] } }),
    ],
    ['a mode without its zero', file({ permissions: '600' }), file({ permissions: '0600' })],
    [
      "a file's defaults",
      file({}),
      file({ owner: 'root:root', permissions: '0644', append: false, contentFormat: 'Raw' }),
    ],
    ["a user's defaults", { users: [{ name: 'a' }] }, { users: [{ name: 'a', lockPassword: true, sudo: 'false' }] }],
    [
      'what Go writes',
      {},
      { files: null, users: [], format: '', ...cluster({ dns: {}, etcd: { local: { dataDir: '' } } }) },
    ],
    [
      'empty parts of a join',
      {},
      join({ controlPlane: { localAPIEndpoint: { bindPort: 0 } }, nodeRegistration: { taints: null } }),
    ],
    [
      "kubeadm's defaults",
      {},
      {
        format: 'cloud-config',
        ...registration({ imagePullPolicy: 'IfNotPresent' }),
        ...cluster({
          certificatesDir: '/etc/kubernetes/pki',
          imageRepository: 'registry.k8s.io',
          featureGates: { ControlPlaneKubeletLocalMode: true },
        }),
      },
    ],
    [
      'what v1beta2 dropped',
      {},
      {
        useExperimentalRetryJoin: false,
        ...cluster({ kind: 'ClusterConfiguration', clusterName: 'blue', networking: { podSubnet: '10.32.0.0/16' } }),
      },
    ],
    [
      "v1beta1's health timeout",
      cluster({ apiServer: { timeoutForControlPlane: '10m' } }),
      { initConfiguration: health, ...join(health) },
    ],
    [
      "v1beta1's discovery timeout",
      join({ discovery: { timeout: '1m30s' } }),
      join({ timeouts: { tlsBootstrapSeconds: 90 } }),
    ],
    ["v1beta1's ttl", tokens({ ttl: '1h' }), tokens({ ttlSeconds: 3600 })],
    [
      'the layout of additionalConfig',
      additional('storage: {files: [{path: /a, mode: 0644}]}'),
      additional('# b\nstorage:\n  files:\n  - mode: 420\n    path: /a'),
    ],
  ])('do not depend on %s', ([, one, other]) => {
    expect(parts(one)).toBe(parts(other));
  });

  test('of a node leave out what only masters read', () => {
    expect(parts({ ...apiArgs({ a: 'b' }), ...tokens({}), ...registration({ taints: [] }) }, 'node')).toBe(parts({}));
  });

  test.for<[string, object, object]>([
    ['joinConfiguration.nodeRegistration.taints', {}, registration({ taints: [] })],
    ['clusterConfiguration.apiServer.extraArgs.a', {}, apiArgs({ a: '' })],
    ['clusterConfiguration.apiServer.extraArgs.a', apiArgs(named('a=1', 'a=2')), apiArgs(named('a=2', 'a=1'))],
    [
      'clusterConfiguration.featureGates.ControlPlaneKubeletLocalMode',
      {},
      cluster({ featureGates: { ControlPlaneKubeletLocalMode: false } }),
    ],
    ['files./a', {}, file({ content: '' })],
    ['files./a', file({ content: 'x' }), file({ content: 'x\n' })],
    ['files./a', file({}), file({ append: true })],
    ['users.a', { users: [{ name: 'a' }] }, { users: [{ name: 'a', lockPassword: false }] }],
    ['users', { users: [{ name: 'a' }, { name: 'b' }] }, { users: [{ name: 'b' }, { name: 'a' }] }],
    ['preKubeadmCommands', { preKubeadmCommands: ['a', 'b'] }, { preKubeadmCommands: ['b', 'a'] }],
    ['ntp.enabled', {}, { ntp: { enabled: false } }],
    ['format', {}, ignition({})],
    [`${ADDITIONAL}.systemd.units`, ignition({}), additional('systemd: {units: [{name: a.service, mask: true}]}')],
  ])('differ at %s', ([path, one, other]) => {
    const [before, after] = [partsOf(specOf(one)), partsOf(specOf(other))];
    const paths = Object.keys({ ...before, ...after });
    expect(paths.filter((key) => JSON.stringify(before[key]) !== JSON.stringify(after[key]))).toEqual([path]);
  });

  // Instances' tags hold digests of these. A change to this test replaces every machine that has the field.
  test('are a stored format', () => {
    const spec = {
      ...cluster({
        apiServer: { extraArgs: { profiling: 'false' }, timeoutForControlPlane: '5m' },
        etcd: { local: { imageTag: '3.5.16-0' } },
        certificatesDir: '/pki',
        caCertificateValidityPeriodDays: 100,
      }),
      ...tokens({ ttl: '1h' }),
      ...registration({ taints: [{ key: 'a', effect: 'NoSchedule' }] }),
      ...file({ permissions: '600', content: SECRET }),
      ...disk({ layout: true, overwrite: false }),
      users: [{ name: 'ops', passwd: SECRET, groups: 'adm' }],
      preKubeadmCommands: ['a'],
      ntp: { servers: ['b'] },
    };
    const stored = Object.entries(partsOf(specOf(spec))).map(([path, value]) => `${path} ${JSON.stringify(value)}`);
    expect(stored).toEqual([
      'clusterConfiguration.apiServer.extraArgs.profiling ["false"]',
      'clusterConfiguration.caCertificateValidityPeriodDays 100',
      'clusterConfiguration.certificatesDir "/pki"',
      'clusterConfiguration.etcd.local.imageTag "3.5.16-0"',
      'diskSetup.partitions [{"device":"/dev/b","layout":true}]',
      'format "cloud-config"',
      `initConfiguration.bootstrapTokens [{"token":"${TOKEN}","ttlSeconds":3600}]`,
      'initConfiguration.timeouts.controlPlaneComponentHealthCheckSeconds 300',
      'joinConfiguration.nodeRegistration.taints [{"effect":"NoSchedule","key":"a"}]',
      'joinConfiguration.timeouts.controlPlaneComponentHealthCheckSeconds 300',
      'ntp.enabled true',
      'ntp.servers ["b"]',
      'preKubeadmCommands ["a"]',
      `files./a {"content":"${SECRET}","permissions":"0600"}`,
      `users.ops {"groups":"adm","passwd":"${SECRET}"}`,
    ]);
  });
});
