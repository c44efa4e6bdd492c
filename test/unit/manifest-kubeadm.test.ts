import { gzipSync } from 'node:zlib';
import { beforeAll, describe, expect, test } from 'vitest';
import { generateClusterKeys } from '../../bootstrap/kubeadm/keys.js';
import { checkBootstrapData } from '../../client/manifests/data-checks.js';
import { secretsOf } from '../../client/manifests/keys.js';
import type { LoadedManifests } from '../../client/manifests/manifests.js';
import { describeProblem } from '../../client/manifests/problems.js';
import {
  awsCluster,
  BOOTSTRAP,
  controlPlane,
  FREE_SPEC,
  load,
  machineTemplate,
  object,
  problemsOf,
  SPEC,
  yaml,
} from '../fixtures/manifests.js';
import {
  capiCluster,
  configRef,
  configTemplate,
  containing,
  data,
  desired,
  ENDPOINT,
  validate,
  withKubeadm,
} from '../fixtures/whole-cluster.js';

const masters = (kubeadmConfigSpec: unknown, rest = {}) => ({ cp: controlPlane({ kubeadmConfigSpec, ...rest }) });
const requestOf = async (files: string, options = {}) => (await load(files, options)).desiredRequest();
const specOf = ({ bootstrap }) => (bootstrap.format === 'kubeadm' ? JSON.parse(bootstrap.text) : bootstrap.format);
const mastersSpec = async (files: string) => specOf((await requestOf(files)).machines[0]);
const secret = (name: string, rest: object) => object('Secret', name, rest);
const from = (key: string) => ({ secret: { name: 'stuff', key } });
const NO_ENDPOINT = { capi: capiCluster({ controlPlaneEndpoint: undefined }) };

let keys, otherKeys;
beforeAll(async () => {
  const make = () => generateClusterKeys({ encryptionAlgorithm: 'ECDSA-P256' });
  [keys, otherKeys] = await Promise.all([make(), make()]);
});
const keySecrets = (changes = {}) => ({ ...secretsOf('prod', JSON.parse(JSON.stringify({ ...keys, ...changes }))) });

describe('a KubeadmConfigSpec', () => {
  test.each([[{ verbosity: 4 }], [{}], [null], [undefined]])('%j is the data of every master', async (spec) => {
    const manifests = await load(withKubeadm(masters(spec)));
    const { machines, pools } = manifests.desiredRequest();
    expect([...machines, ...pools].map(specOf)).toEqual([spec ?? {}, spec ?? {}, spec ?? {}, { verbosity: 2 }]);
    expect(machines.filter(({ joinBootstrap }) => joinBootstrap)).toEqual([]);
    expect(manifests.warnings).toEqual([]);
  });

  test('keeps text as it is written, variables included', async () => {
    const written = `
    files: [{ path: /a, permissions: 0100, content: 1.10, append: yes }]
    preKubeadmCommands: [true, 'echo \${HOSTNAME}']
    initConfiguration: { nodeRegistration: { kubeletExtraArgs: [{ name: v, value: 02 }] } }
    clusterConfiguration: { apiServer: { extraArgs: { profiling: false, empty: } } }`;
    expect(await mastersSpec(withKubeadm(masters('SPEC')).replace('SPEC', written))).toEqual({
      files: [{ path: '/a', permissions: '0100', content: '1.10', append: true }],
      preKubeadmCommands: ['true', 'echo ${HOSTNAME}'],
      initConfiguration: { nodeRegistration: { kubeletExtraArgs: [{ name: 'v', value: '02' }] } },
      clusterConfiguration: { apiServer: { extraArgs: { profiling: 'false', empty: '' } } },
    });
  });

  const [BINARY, ZIPPED] = [Buffer.from([0xff, 0, 1]), gzipSync('a')].map((bytes) => bytes.toString('base64'));
  const stuff = secret('stuff', {
    stringData: { plain: 'a: ${B}\r\n' },
    data: { text: btoa('b'), binary: BINARY, zipped: ZIPPED, none: '' },
  });

  test.each([
    [{ contentFrom: from('plain') }, { content: 'a: ${B}\r\n' }],
    [{ contentFrom: from('text') }, { content: 'b' }],
    [{ contentFrom: from('none') }, { content: '' }],
    [{ contentFrom: from('binary') }, { content: BINARY, encoding: 'base64' }],
    [
      { contentFrom: from('zipped'), encoding: 'gzip' },
      { content: ZIPPED, encoding: 'gzip+base64' },
    ],
  ])('gets %j from its Secret', async (file, filled) => {
    const users = [{ name: 'u', passwdFrom: from('text') }];
    const files = withKubeadm({ ...masters({ files: [{ path: '/a', ...file }], users }), stuff });
    expect(await mastersSpec(files)).toEqual({
      files: [{ path: '/a', ...filled }],
      users: [{ name: 'u', passwd: 'b' }],
    });
    expect((await load(files)).warnings).toEqual([]);
  });

  const file = (rest: object) => masters({ files: [{ path: '/a', ...rest }] });

  test.each([
    [masters({ preKubeadmCommand: ['a'] }), 'preKubeadmCommand:', 'did you mean "preKubeadmCommands"?'],
    [masters('text'), 'kubeadmConfigSpec:', 'spec.kubeadmConfigSpec: must be an object'],
    [masters({}, { files: [] }), 'files:', 'spec.files: unknown field'],
    [masters(undefined, { kubeadmConfig: {} }), 'kubeadmConfig:', 'did you mean "kubeadmConfigSpec"?'],
    [file({ permissions: 'rw' }), 'permissions:', 'spec.kubeadmConfigSpec.files[0].permissions: must be octal'],
    [file({ contentFrom: from('other') }), 'key: other', "must be one of the Secret's keys: binary, none, plain"],
    [file({ contentFrom: from('text'), content: 'a' }), 'contentFrom:', 'cannot go with content'],
    [file({ contentFrom: from('binary'), encoding: 'base64' }), 'encoding:', 'the Secret is binary'],
    [file({ contentFrom: { secret: { name: 'gone', key: 'a' } } }), 'name: gone', 'names Secret gone, which the files'],
    [{ config: configTemplate({ verbosity: 'loud' }) }, 'verbosity:', 'spec.template.spec.verbosity: must be a number'],
    [{ config: object('KubeadmConfigTemplate', 'nodes', { spec: { ntp: {} } }) }, 'ntp:', 'spec.ntp: unknown field'],
    [masters({}, { rolloutAfter: 'soon' }), 'rolloutAfter:', 'spec.rolloutAfter: must be a time'],
    [
      { capi: capiCluster({ clusterNetwork: { pods: { cidrBlocks: ['10.0.0.0'] } } }) },
      '- 10.0.0.0',
      'must be a range',
    ],
    [
      { capi: capiCluster({ clusterNetwork: { pods: { cidrBlock: 'a' } } }) },
      'cidrBlock:',
      'did you mean "cidrBlocks"?',
    ],
    [{ n: { cluster: { kubernetes: { endpoint: 'other:443' } } } }, 'endpoint: other', 'differs from in.yaml:'],
  ])('with a mistake is refused at its line: %#', async (changes, onLine, message) => {
    const files = withKubeadm({ ...changes, stuff });
    const line = files.split('\n').findIndex((text) => text.includes(onLine)) + 1;
    const problems = await problemsOf(load(files), desired);
    expect(problems).toEqual(containing(message));
    expect(problems[0]).toContain(`in.yaml:${line}: `);
  });

  test('with a mistake does not stop a delete', async () => {
    expect((await load(withKubeadm(masters({ files: 1 })))).deleteRequests()).toHaveLength(3);
  });

  test.each([
    [FREE_SPEC, {}],
    [{ ...FREE_SPEC, ignition: { version: '3.4' } }, { version: '3.4' }],
  ])('for Ignition makes the machine use Ignition: %#', async (spec, ignition) => {
    const files = withKubeadm({ ...masters({ format: 'ignition' }), big: machineTemplate('big', spec) });
    const { machines, pools } = await requestOf(files, { cluster: { s3Bucket: { name: 'data' } } });
    expect([machines[0].spec.ignition, pools[0].spec.ignition]).toEqual([ignition, undefined]);
  });

  test.each([
    [
      { big: machineTemplate('big', { ...FREE_SPEC, ignition: { storageType: 'UnencryptedUserData' } }) },
      /kubeadmConfigSpec: .*must say format: ignition/,
    ],
    [file({ path: '/etc/kubernetes/pki/ca.key', content: 'a' }), /kubeadmConfigSpec: .*a file that Millwright writes/],
    [
      {
        ...file({ content: 'a'.repeat(17_000) }),
        big: machineTemplate('big', { ...FREE_SPEC, cloudInit: { insecureSkipSecretsManager: true } }),
      },
      /kubeadmConfigSpec: .*user data would be \d+ bytes/,
    ],
  ])('is rendered, and its delivery checked, with no endpoint: %#', async (changes, message) => {
    const manifests = (await load(withKubeadm({ ...changes, ...NO_ENDPOINT }))) as LoadedManifests;
    manifests.validate();
    await expect(checkBootstrapData(manifests)).rejects.toThrow(message);
  });

  const AFTER = '2027-01-31T12:00:00Z';
  test.each([
    [{ rolloutAfter: AFTER, rolloutBefore: { certificatesExpiryDays: 21 } }],
    [{ rollout: { after: AFTER, before: { certificatesExpiryDays: 21 } } }],
  ])('comes with the times to roll of %j', async (times) => {
    const files = withKubeadm(masters({}, times));
    expect((await requestOf(files)).machines[2]).toMatchObject({ rolloutAfter: AFTER, certificatesExpiryDays: 21 });
    expect((await requestOf(files, { bootstrap: BOOTSTRAP })).machines[2]).not.toHaveProperty('rolloutAfter');
  });

  test("serves a machine that is made from its owner's template, with the owner's version", async () => {
    const [machine] = (await requestOf(withKubeadm(), { names: ['x'], template: 'small' })).machines;
    expect([specOf(machine), machine.kubernetesVersion]).toEqual([{ verbosity: 2 }, 'v1.32.5']);
  });
});

describe('an exported Machine', () => {
  const exported = (labels = {}) => [
    awsCluster(),
    capiCluster(),
    { ...object('AWSMachine', 'a', { spec: SPEC }), metadata: { name: 'a', labels } },
    object('Machine', 'a', {
      spec: { version: 'v1.33.1', bootstrap: { dataSecretName: 'a', ...configRef('KubeadmConfig', 'c') } },
    }),
    {
      ...object('KubeadmConfig', 'c', {
        spec: {
          verbosity: 1,
          joinConfiguration: { discovery: { bootstrapToken: { token: 'abcdef.0123456789abcdef' } } },
        },
      }),
      metadata: { name: 'c', ownerReferences: [{ kind: 'Machine', name: 'a' }] },
    },
  ];

  test.each([
    ['its config, less the old token', exported(), { verbosity: 1, joinConfiguration: { discovery: {} } }],
    ['its Secret before that', [...exported(), secret('a', { stringData: { value: BOOTSTRAP.text } })], 'cloud-init'],
    [
      "its control plane's spec, which all masters share",
      [...exported({ 'cluster.x-k8s.io/control-plane': '' }), masters({ verbosity: 5 }).cp],
      { verbosity: 5 },
    ],
  ])('takes %s', async (_, documents, expected) => {
    expect(await mastersSpec(yaml(...documents))).toEqual(expected);
  });

  test('is adopted with no data, and with the keys', async () => {
    const files = yaml(...exported(), ...Object.values(keySecrets())).replace(
      'instanceType:',
      'instanceID: i-0123456789abcdef0\n  $&',
    );
    const { cluster, machines } = (await load(files, { adopt: true })).createRequest();
    expect([machines[0].adopt, machines[0].bootstrap, JSON.parse(cluster.kubernetes.keys)]).toEqual([
      true,
      undefined,
      keys,
    ]);
  });
});

describe("the user's own data", () => {
  test('for all leaves the cluster as it was, and the warnings say what goes unused', async () => {
    const bootstrapFor = { 'cp-0': data('init') };
    const manifests = await load(withKubeadm(masters({ mistake: 1 })), { bootstrap: BOOTSTRAP, bootstrapFor });
    expect(manifests.desiredRequest().cluster).not.toHaveProperty('kubernetes');
    expect(manifests.validate()).toEqual({ missing: [] });
    expect(manifests.warnings).toEqual(
      containing(
        'kubeadmConfigSpec: is not used for cp-0, because it is given',
        'spec: is not used for md, because it',
      ),
    );
  });

  test('for a pool leaves the masters their spec', async () => {
    const { machines, pools } = await requestOf(withKubeadm(), { bootstrapFor: { md: data('join') } });
    expect([machines[0], pools[0]].map(specOf)).toEqual([{}, 'cloud-init']);
  });

  test('for one master is never mixed with generated data, whose keys would differ', async () => {
    const missingWith = async (changes) =>
      (await load(withKubeadm(changes), { bootstrapFor: { 'cp-0': data('init') } }))
        .validate()
        .missing.map(describeProblem);
    expect(await missingWith({})).toEqual(containing('no bootstrap data for cp-1, cp-2', 'the pool md has no'));
    expect(await missingWith(keySecrets())).toEqual(containing('no bootstrap data for cp-1, cp-2'));
  });

  test('for the masters leaves a node that is made by name none, whatever the option says of roles', async () => {
    const options = { names: ['x'], template: 'small', role: 'node' as const, bootstrapFor: { cp: data('join') } };
    expect(await problemsOf(load(withKubeadm(), options))).toEqual(containing('bootstrap: is required'));
  });
});

describe('cluster.kubernetes', () => {
  const onAws = (controlPlaneEndpoint) => ({ ...awsCluster(), spec: { ...awsCluster().spec, controlPlaneEndpoint } });

  test.each([
    [{}, ENDPOINT],
    [{ cluster: onAws({ host: '', port: 0 }) }, ENDPOINT],
    [{ ...NO_ENDPOINT, cluster: onAws({ host: 'a', port: 443 }) }, 'a:443'],
    [
      { capi: capiCluster({ controlPlaneEndpoint: { host: 'fd00::1' }, clusterNetwork: { apiServerPort: 8443 } }) },
      '[fd00::1]:8443',
    ],
    [{ ...NO_ENDPOINT, ...masters({ clusterConfiguration: { controlPlaneEndpoint: 'b' } }) }, 'b:6443'],
    [{ ...NO_ENDPOINT, network: { cluster: { kubernetes: { endpoint: 'c:1' } } } }, 'c:1'],
    [{ network: { cluster: { kubernetes: { endpoint: ENDPOINT } } } }, ENDPOINT],
  ])('has the endpoint from any of its places: %#', async (changes, endpoint) => {
    const manifests = await load(withKubeadm(changes));
    expect([manifests.desiredRequest().cluster.kubernetes, manifests.warnings]).toEqual([{ endpoint }, []]);
    expect(await checkBootstrapData(manifests as LoadedManifests)).toEqual([]);
  });

  test("has the Cluster's network, under the options", async () => {
    const ranges = (...cidrBlocks: string[]) => ({ cidrBlocks });
    const clusterNetwork = {
      pods: ranges('10.1.0.0/16', 'fd00::/56'),
      services: ranges('10.2.0.0/16'),
      serviceDomain: 'k.local',
    };
    const options = { cluster: { kubernetes: { endpoint: 'a:1' } } };
    expect((await load(withKubeadm({ capi: capiCluster({ clusterNetwork }) }), options)).cluster().kubernetes).toEqual({
      endpoint: 'a:1',
      podCIDRs: ['10.1.0.0/16', 'fd00::/56'],
      serviceCIDRs: ['10.2.0.0/16'],
      serviceDomain: 'k.local',
    });
  });

  test('with no endpoint is valid and can be planned, but not applied', async () => {
    const manifests = (await load(withKubeadm(NO_ENDPOINT))) as LoadedManifests;
    expect(manifests.validate().missing.map(describeProblem)).toEqual(
      containing('cluster.kubernetes.endpoint: is required'),
    );
    expect(JSON.stringify([manifests.planRequest(), manifests.cluster()])).not.toMatch(/"bootstrap"|"kubernetes"/);
    expect(manifests.uncompared).toEqual(containing('are not compared. cluster.kubernetes.endpoint'));
    expect(() => manifests.desiredRequest()).toThrow('spec.controlPlaneEndpoint');
  });
});

describe("the cluster's keys", () => {
  test('go only with requests that launch', async () => {
    const manifests = await load(withKubeadm(keySecrets()));
    const created = (await load(withKubeadm(keySecrets()), { names: ['cp-0'] })).createRequest();
    for (const { cluster } of [manifests.desiredRequest(), manifests.planRequest(), created])
      expect(JSON.parse(cluster.kubernetes.keys)).toEqual(keys);
    const deletes = [...manifests.deleteRequests(), ...manifests.deletePoolRequests()].map(({ cluster }) => cluster);
    for (const { kubernetes } of [manifests.cluster(), ...deletes]) expect(kubernetes).toEqual({ endpoint: ENDPOINT });
    expect(manifests.warnings).toEqual([]);
  });

  test.each([
    [() => ({ etcd: undefined, sa: undefined }), 'go together. The files lack prod-etcd, prod-sa'],
    [
      () => ({ proxy: { ...keys.proxy, key: otherKeys.proxy.key } }),
      "Secret prod-proxy has a key that is not its certificate's",
    ],
    [() => ({ ca: { ...keys.ca, key: '' } }), 'data.tls.key: is required'],
    [() => ({ sa: { ...keys.sa, certificate: 'hunter2' } }), 'data.tls.crt: must be PEM'],
  ])('with a mistake are refused, and not quoted: %#', async (changes, message) => {
    const problems = await problemsOf(load(withKubeadm(keySecrets(changes()))), validate);
    expect(problems).toEqual(containing(message));
    expect(problems[0]).toMatch(/^in.yaml:\d+: (?!.*(BEGIN|hunter2))/);
  });
});

test("a node's clusterConfiguration and initConfiguration are named as ignored, unless they say nothing", async () => {
  const warningsWith = async (spec) =>
    (await load(withKubeadm({ ...masters(spec), config: configTemplate(spec) }))).warnings;
  const clusterConfiguration = { imageRepository: 'registry.example.com' };
  expect(await warningsWith({ clusterConfiguration, initConfiguration: { skipPhases: ['addon'] } })).toEqual(
    containing(
      'spec.template.spec.clusterConfiguration: is ignored',
      'spec.template.spec.initConfiguration: is ignored',
    ),
  );
  expect(await warningsWith({ clusterConfiguration: { apiServer: {}, controlPlaneEndpoint: ENDPOINT } })).toEqual([]);
});
