import { describe, expect, test } from 'vitest';
import { parse } from 'yaml';
import { clusterStartIn } from '../../bootstrap/cluster-start.js';
import { caCertHashOf, generateClusterKeys } from '../../bootstrap/kubeadm/keys.js';
import { readPayload } from '../../bootstrap/payload.js';
import { readJoinData } from '../../kubernetes/join-token.js';
import {
  AWKWARD_TEXTS,
  cloudConfigIn,
  configurationOf,
  documentsIn,
  ENDPOINT,
  filesIn,
  FIRST_MASTER,
  JOINING_MASTER,
  kubeadmFileIn,
  NODE,
  rendered,
} from '../support/kubeadm-specs.js';

const keys = await generateClusterKeys({ encryptionAlgorithm: 'ECDSA-P256' });
const V1BETA3 = { kubernetesVersion: '1.30.2' };
const TOKEN = 'aaaaaa.bbbbbbbbbbbbbbbb';

const cluster = (clusterConfiguration) => ({ clusterConfiguration });
const join = (joinConfiguration) => ({ joinConfiguration });
const refusal = (message: string) =>
  expect.objectContaining({ problems: [{ path: 'bootstrap', message: expect.stringContaining(message) }] });

describe.for(['cloud-config', 'ignition'])('as %s', (format) => {
  test.for([
    ['the first master', FIRST_MASTER, 'starts'],
    ['a later master', JOINING_MASTER, 'joins'],
    ['a node', NODE, 'joins'],
  ] as const)('the data of %s is ready to launch', async ([, launch, effect]) => {
    const payload = rendered({ format }, { ...launch, keys });
    expect(await readPayload(payload.format, payload.data)).toMatchObject({ data: payload.data, warnings: [] });
    expect(await clusterStartIn(payload)).toMatchObject({ effect });
    expect((await readJoinData(payload.format, payload.data)).hasToken).toBe(effect === 'joins');
    expect(rendered({ format }, { ...launch, keys })).toEqual(payload);
  });

  test('a join token takes the place of the placeholder', async () => {
    const payload = rendered({ format }, { ...NODE, keys });
    const data = Buffer.from((await readJoinData(payload.format, payload.data)).withToken(TOKEN));
    expect(documentsIn(kubeadmFileIn({ ...payload, data })).JoinConfiguration.discovery).toEqual({
      bootstrapToken: { token: TOKEN, apiServerEndpoint: ENDPOINT, caCertHashes: [caCertHashOf(keys)] },
    });
  });

  test.for(AWKWARD_TEXTS)('%j stays text', async (text) => {
    const spec = {
      format,
      files: [{ path: '/a', content: text }],
      ...cluster({ scheduler: { extraArgs: { a: text } } }),
    };
    const payload = rendered(spec);
    expect(filesIn(payload)['/a']).toBe(text);
    expect(configurationOf(spec).ClusterConfiguration.scheduler.extraArgs).toEqual([{ name: 'a', value: text }]);
    expect(configurationOf(spec, V1BETA3).ClusterConfiguration.scheduler.extraArgs).toEqual({ a: text });
    const ofNode = rendered(spec, NODE);
    expect((await readPayload(ofNode.format, ofNode.data)).warnings).toEqual([]);
  });

  test('masters get the keys, and nodes none', () => {
    const keyFiles = (launch) =>
      Object.entries(
        filesIn(rendered({ format, ...cluster({ certificatesDir: '/pki/' }) }, { ...launch, keys })),
      ).filter(([, text]) => text.includes('-----BEGIN'));
    expect(Object.fromEntries(keyFiles(FIRST_MASTER))).toEqual({
      '/pki/ca.crt': keys.ca.certificate,
      '/pki/ca.key': keys.ca.key,
      '/pki/etcd/ca.crt': keys.etcd.certificate,
      '/pki/etcd/ca.key': keys.etcd.key,
      '/pki/front-proxy-ca.crt': keys.proxy.certificate,
      '/pki/front-proxy-ca.key': keys.proxy.key,
      '/pki/sa.pub': keys.sa.certificate,
      '/pki/sa.key': keys.sa.key,
    });
    expect(keyFiles(JOINING_MASTER)).toEqual(keyFiles(FIRST_MASTER));
    expect(keyFiles(NODE)).toEqual([]);
  });

  test('a Template gets the version', () => {
    const content = 'a {{- .controlPlane.version }} {{.controlPlane.version}} {{ "{{" }} v1.region }}';
    const payload = rendered({ format, files: [{ path: '/a', contentFormat: 'Template', content }] }, V1BETA3);
    expect(filesIn(payload)['/a']).toBe('av1.30.2 v1.30.2 {{ v1.region }}');
  });
});

describe("kubeadm's configuration", () => {
  const spec = {
    ...cluster({ apiServer: { extraArgs: { b: '', a: '1' } }, caCertificateValidityPeriodDays: 10 }),
    initConfiguration: { timeouts: { controlPlaneComponentHealthCheckSeconds: 90, etcdAPICallSeconds: 5 } },
    ...join({ discovery: { timeout: '7m' }, nodeRegistration: { taints: [] } }),
  };
  const common = {
    kind: 'ClusterConfiguration',
    clusterName: 'blue',
    controlPlaneEndpoint: ENDPOINT,
    networking: { podSubnet: '10.32.0.0/16', serviceSubnet: '10.64.0.0/20' },
  };

  test('is v1beta4 from 1.31', () => {
    const launch = { kubernetesVersion: 'v1.31.0' };
    const { ClusterConfiguration, InitConfiguration } = configurationOf(spec, launch);
    expect(ClusterConfiguration).toEqual({
      ...common,
      apiVersion: 'kubeadm.k8s.io/v1beta4',
      kubernetesVersion: 'v1.31.0',
      apiServer: {
        extraArgs: [
          { name: 'a', value: '1' },
          { name: 'b', value: '' },
        ],
      },
      featureGates: { ControlPlaneKubeletLocalMode: true },
      caCertificateValidityPeriod: '240h',
    });
    expect(InitConfiguration.timeouts).toEqual({ controlPlaneComponentHealthCheck: '1m30s', etcdAPICall: '5s' });
    const { JoinConfiguration } = configurationOf(spec, { ...launch, ...JOINING_MASTER });
    expect([JoinConfiguration.timeouts, JoinConfiguration.discovery.timeout]).toEqual([
      { tlsBootstrap: '7m' },
      undefined,
    ]);
  });

  test('is v1beta3 before that', () => {
    const { ClusterConfiguration, InitConfiguration } = configurationOf(spec, V1BETA3);
    expect(ClusterConfiguration).toEqual({
      ...common,
      apiVersion: 'kubeadm.k8s.io/v1beta3',
      kubernetesVersion: 'v1.30.2',
      apiServer: { extraArgs: { a: '1', b: '' }, timeoutForControlPlane: '1m30s' },
    });
    expect(InitConfiguration.timeouts).toBeUndefined();
    const { JoinConfiguration } = configurationOf(spec, { ...V1BETA3, ...JOINING_MASTER });
    expect([JoinConfiguration.timeouts, JoinConfiguration.discovery.timeout]).toEqual([undefined, '7m']);
  });

  test('joins the control plane only on a master, and keeps an empty list of taints', () => {
    const master = configurationOf(spec, JOINING_MASTER).JoinConfiguration;
    expect([master.controlPlane, master.nodeRegistration.taints]).toEqual([{}, []]);
    expect(configurationOf({}, JOINING_MASTER).JoinConfiguration.nodeRegistration).not.toHaveProperty('taints');
    expect(configurationOf({}, NODE).JoinConfiguration).not.toHaveProperty('controlPlane');
  });

  test.for([
    ['v1.35.1', undefined, { ControlPlaneKubeletLocalMode: true }],
    ['v1.35.1', { ControlPlaneKubeletLocalMode: false }, { ControlPlaneKubeletLocalMode: false }],
    ['v1.36.0-rc.1', undefined, undefined],
  ] as const)('of %s, given the gates %j, has %j', ([kubernetesVersion, featureGates, expected]) => {
    const { ClusterConfiguration } = configurationOf(cluster({ featureGates }), { kubernetesVersion });
    expect(ClusterConfiguration.featureGates).toEqual(expected);
  });

  test.for([
    ['cloud-config', {}, 'aws:///{{ v1.availability_zone }}/{{ v1.instance_id }}'],
    ['cloud-config', { 'provider-id': 'mine' }, 'mine'],
    ['cloud-config', { 'cloud-provider': 'external' }, undefined],
    ['ignition', {}, undefined],
  ] as const)('as %s, given %j, has the provider-id %s', ([format, kubeletExtraArgs, expected]) => {
    const written = { format, ...join({ nodeRegistration: { kubeletExtraArgs } }) };
    const { nodeRegistration } = configurationOf(written, { ...NODE, ...V1BETA3 }).JoinConfiguration;
    expect(nodeRegistration?.kubeletExtraArgs['provider-id']).toBe(expected);
  });

  test('makes no lasting token, unless the spec has one', () => {
    expect(configurationOf({}).InitConfiguration.bootstrapTokens).toEqual([{ ttl: '1s' }]);
    const own = { initConfiguration: { bootstrapTokens: [{ token: TOKEN, ttlSeconds: 0 }] } };
    expect(configurationOf(own).InitConfiguration.bootstrapTokens).toEqual([{ token: TOKEN, ttl: '0s' }]);
  });

  test("keeps a user's discovery file, and writes the kubeconfig that it describes", async () => {
    const kubeConfig = { user: { exec: { command: 'sign-in' } } };
    const payload = rendered(join({ discovery: { file: { kubeConfigPath: '/k', kubeConfig } } }), { ...NODE, keys });
    expect(documentsIn(kubeadmFileIn(payload)).JoinConfiguration.discovery).toEqual({ file: { kubeConfigPath: '/k' } });
    expect(parse(filesIn(payload)['/k'])).toMatchObject({
      clusters: [
        { cluster: { server: `https://${ENDPOINT}`, 'certificate-authority-data': btoa(keys.ca.certificate) } },
      ],
      users: [{ user: { exec: { command: 'sign-in', interactiveMode: 'Never' } } }],
    });
  });

  test("accepts v1beta1's fields where they agree with the cluster", () => {
    const networking = { podSubnet: '10.32.0.0/16', dnsDomain: 'cluster.local' };
    const repeated = {
      clusterName: 'blue',
      kubernetesVersion: '1.33.4',
      controlPlaneEndpoint: 'api.example.test',
      networking,
    };
    expect(rendered(cluster(repeated))).toEqual(rendered({}));
  });
});

const external = { endpoints: ['https://e:2379'], caFile: '/e/ca.crt', certFile: '/e/c.crt', keyFile: '/e/c.key' };

test("with an external etcd, masters get its authority's certificate and a client's pair", () => {
  const withClient = { ...keys, 'apiserver-etcd-client': keys.proxy };
  const files = Object.entries(filesIn(rendered(cluster({ etcd: { external } }), { keys: withClient })));
  expect(Object.fromEntries(files.filter(([path]) => /^\/e\/|\/etcd\//.test(path)))).toEqual({
    '/e/ca.crt': keys.etcd.certificate,
    '/e/c.crt': keys.proxy.certificate,
    '/e/c.key': keys.proxy.key,
  });
});

test.for<[string, object, object]>([
  ['1.22.0 or later', {}, { kubernetesVersion: 'v1.21.14' }],
  ['with its patch number', {}, { kubernetesVersion: 'v1.33', ...NODE }],
  [
    'clusterConfiguration.etcd.local.extraEnvs: needs Kubernetes 1.31',
    cluster({ etcd: { local: { extraEnvs: [{ name: 'A' }] } } }),
    V1BETA3,
  ],
  [
    'clusterConfiguration.encryptionAlgorithm: needs Kubernetes 1.31',
    cluster({ encryptionAlgorithm: 'RSA-4096' }),
    V1BETA3,
  ],
  [
    'clusterConfiguration.encryptionAlgorithm: needs Kubernetes 1.34',
    cluster({ encryptionAlgorithm: 'ECDSA-P384' }),
    {},
  ],
  [
    'clusterConfiguration.certificateValidityPeriodDays: needs',
    cluster({ certificateValidityPeriodDays: 9 }),
    { ...V1BETA3, ...JOINING_MASTER },
  ],
  [
    'joinConfiguration.nodeRegistration.imagePullSerial: needs',
    join({ nodeRegistration: { imagePullSerial: false } }),
    { ...V1BETA3, ...NODE },
  ],
  [
    'scheduler.extraArgs.a: is given twice',
    cluster({ scheduler: { extraArgs: [{ name: 'a' }, { name: 'a', value: '1' }] } }),
    V1BETA3,
  ],
  ['clusterConfiguration.clusterName: differs', cluster({ clusterName: 'red' }), {}],
  ['clusterConfiguration.kubernetesVersion: differs', cluster({ kubernetesVersion: 'v1.32.0' }), {}],
  ['clusterConfiguration.controlPlaneEndpoint: differs', cluster({ controlPlaneEndpoint: 'api.example.test:443' }), {}],
  ['clusterConfiguration.networking.dnsDomain: differs', cluster({ networking: { dnsDomain: 'corp' } }), {}],
  ['no apiserver-etcd-client certificate', cluster({ etcd: { external } }), { keys }],
  ['no etcd key', {}, { keys: { ...keys, etcd: { certificate: keys.etcd.certificate } } }],
  [
    '/etc/kubernetes/pki/ca.crt is a file that Millwright writes',
    { files: [{ path: '/etc/kubernetes/pki/ca.crt' }] },
    {},
  ],
])('refused: %s', ([message, spec, launch]) => {
  expect(() => rendered(spec, launch)).toThrow(refusal(message));
});

test("cloud-config has the host's settings under cloud-init's names", () => {
  const {
    write_files: files,
    runcmd,
    ...settings
  } = cloudConfigIn(
    rendered({
      files: [{ path: '/a', owner: 'ops', permissions: '600', append: true, encoding: 'base64', content: 'YQ==' }],
      bootCommands: ['early'],
      preKubeadmCommands: ['before'],
      postKubeadmCommands: ['after'],
      verbosity: 3,
      users: [{ name: 'ops', homeDir: '/h', lockPassword: false, primaryGroup: 'g', sshAuthorizedKeys: ['k'] }],
      ntp: { servers: ['n'] },
      diskSetup: {
        partitions: [
          {
            device: '/dev/b',
            tableType: 'gpt',
            diskLayout: [{ percentage: 70 }, { percentage: 30, partitionType: 'LVM' }],
          },
        ],
        filesystems: [{ device: '/dev/b1', filesystem: 'xfs', replaceFS: 'ntfs', extraOpts: ['-K'] }],
      },
      mounts: [['/dev/b1', '/data']],
    }),
  );
  expect(files.at(-1)).toEqual({
    path: '/a',
    owner: 'ops',
    permissions: '0600',
    append: true,
    encoding: 'base64',
    content: 'YQ==',
  });
  expect(files.filter(({ path }) => path.endsWith('.key')).map(({ permissions }) => permissions)).toEqual(
    Array(4).fill('0600'),
  );
  const kubeadm = expect.stringContaining('kubeadm init --config /run/kubeadm/kubeadm.yaml --skip-token-print --v 3 ');
  expect(runcmd.slice(1)).toEqual(['before', kubeadm, 'after']);
  expect(settings).toEqual({
    bootcmd: ['early'],
    users: [{ name: 'ops', homedir: '/h', lock_passwd: false, primary_group: 'g', ssh_authorized_keys: ['k'] }],
    ntp: { enabled: true, servers: ['n'] },
    disk_setup: { '/dev/b': { table_type: 'gpt', layout: [70, [30, '8e']] } },
    fs_setup: [{ device: '/dev/b1', filesystem: 'xfs', replace_fs: 'ntfs', extra_opts: ['-K'] }],
    mounts: [['/dev/b1', '/data']],
  });
});

test('Ignition has the disks, and additionalConfig on top of the spec', () => {
  const sum = 'a'.repeat(64);
  const additionalConfig = `
    systemd: { units: [{ name: kubeadm.service, dropins: [{ name: 10.conf, contents: x }] }, { name: b.service, enable: true }] }
    storage:
      files:
        - { path: /a, filesystem: root, append: true, contents: { inline: b } }
        - { path: /b, mode: 0755, contents: { remote: { url: 'https://example.test/b', verification: { hash: { function: sha256, sum: ${sum} } } } } }`;
  const payload = rendered({
    format: 'ignition',
    ignition: { containerLinuxConfig: { additionalConfig } },
    files: [{ path: '/a', owner: 'ops:12', content: 'a' }],
    ntp: { enabled: true, servers: ['n'] },
    diskSetup: {
      partitions: [{ device: '/dev/b', layout: true, overwrite: true }],
      filesystems: [{ device: '/dev/b1', filesystem: 'xfs', label: 'data' }],
    },
    mounts: [['LABEL=data', '/var/my-data', 'noatime', 'nodev']],
  });
  const { storage, systemd } = JSON.parse(payload.data.toString());
  expect(storage.disks).toEqual([{ device: '/dev/b', wipeTable: true, partitions: [{ number: 1 }] }]);
  expect(storage.filesystems).toEqual([{ device: '/dev/b1', format: 'xfs', label: 'data' }]);
  expect(storage.files.filter(({ path }) => path.length === 2)).toMatchObject([
    {
      user: { name: 'ops' },
      group: { id: 12 },
      contents: { source: 'data:;base64,YQ==' },
      append: [{ source: 'data:;base64,Yg==' }],
    },
    { mode: 0o755, contents: { source: 'https://example.test/b', verification: { hash: `sha256-${sum}` } } },
  ]);
  expect(filesIn(payload)['/etc/ntp.conf']).toMatch(/^server n\n/);
  expect(systemd.units).toMatchObject([
    {
      name: 'kubeadm.service',
      enabled: true,
      contents: expect.stringContaining('journal+console'),
      dropins: [{ name: '10.conf' }],
    },
    { name: 'ntpd.service', enabled: true },
    {
      name: 'var-my\\x2ddata.mount',
      contents: expect.stringContaining('What=/dev/b1\nWhere=/var/my-data\nOptions=noatime,nodev\n'),
    },
    { name: 'b.service', enabled: true },
  ]);
});
