import { X509Certificate } from 'node:crypto';
import { readFileSync } from 'node:fs';
import { expect, test } from 'vitest';
import { parseAllDocuments } from 'yaml';
import { EXAMPLES, folderWith, runCommand, startProgram } from '../support/command.js';

const LIGHT = { NODE_OPTIONS: `--import=${new URL('../fixtures/refuse-heavy-imports.js', import.meta.url)}` };

const run = (words: string, input?: string) => runCommand(words, LIGHT, input);

const TEMPLATE = `apiVersion: infrastructure.cluster.x-k8s.io/v1beta2
kind: AWSMachineTemplate
metadata:
  name: nodes
spec:
  template:
    spec:
      instanceType: m6i.large
`;

test.each([
  ['millwright-aws', 0],
  ['millwright-aws/worker', 99],
])('of the entry points, only the worker loads the worker and the AWS SDK: %s', async (entry, code) => {
  const program = [process.execPath, '--input-type=module', '--eval', `import '${entry}'`];
  expect((await startProgram(program, LIGHT).ended).code).toBe(code);
});

test('help has examples and the exit codes, and loads no SDK', async () => {
  const [general, create] = await Promise.all([run('--help'), run('create --help')]);
  expect(general).toMatchObject({ code: 0, stdout: expect.stringContaining('Exit codes: 0 success') });
  expect(create).toMatchObject({ code: 0, stdout: expect.stringContaining('Examples:\n  millwright create -f') });
});

test('a mistake in the arguments exits 2, as JSON too', async () => {
  const { code, stdout, stderr } = await run('list --clustre prod --json');
  expect(code).toBe(2);
  expect(stderr).toContain('Did you mean --cluster?');
  expect(JSON.parse(stdout).error).toMatchObject({
    type: 'InvalidRequest',
    message: expect.stringMatching(/^unknown option/),
  });
});

test.each([
  ['list --timeout 5', /Write it as 90s/],
  ['list --timeout 9999h', /up to 500h/],
  ['list -o xml', /Allowed choices are json, yaml, wide/],
  ['scale workers', /--replicas/],
  ['scale workers --replicas 1.5', /whole number/],
  ['apply -f request.json --no-wait --after-create true', /cannot be used with/],
  ['apply example-node -f request.json --prune', /--prune cannot go with names/],
  ['doctor -f request.json --launch', /Add --yes/],
  ['completion csh', /bash and zsh/],
])('%s exits 2 before it reaches a server', async (words, message) => {
  expect(await run(words)).toMatchObject({ code: 2, stderr: expect.stringMatching(message) });
});

test('bash completes commands, their own flags and the choices of a flag', async () => {
  const offered = (line: string) =>
    `COMP_WORDS=(millwright ${line}); COMP_CWORD=$((\${#COMP_WORDS[@]} - 1)); _millwright; echo "\${COMPREPLY[*]}"`;
  const lines = ['delete-', 'apply --al', 'plan --al', "list -o ''", "create -f ''"];
  const script = [(await run('completion bash')).stdout, ...lines.map(offered)].join('\n');
  expect((await startProgram(['bash', '-c', script], {}).ended).stdout.split('\n')).toEqual([
    'delete-pool delete-cluster delete-bootstrap-bucket',
    '--allow-replace',
    '',
    'json yaml wide',
    '',
    '',
  ]);
});

test('validate passes a lone template, and says which flags a create would need', async () => {
  const { code, stdout, stderr } = await run('validate -f -', TEMPLATE);
  expect([code, stdout]).toEqual([0, 'The files are valid.\n']);
  expect(stderr).toMatch(/--cluster[^]*--name/);
});

test('validate exits 2 with the file, line and field of each problem', async () => {
  const { code, stderr } = await run('validate -f -', `${TEMPLATE}      sshKeyNam: a\n      tenancy: \${TENANCY}\n`);
  expect(code).toBe(2);
  expect(stderr.split('\n')).toEqual([
    'error: InvalidRequest: 2 problems',
    expect.stringMatching(/^<stdin>:9: spec\.template\.spec\.sshKeyNam: unknown field.*sshKeyName/),
    expect.stringContaining('<stdin>:10: spec.template.spec.tenancy: has the unexpanded variable ${TENANCY}'),
    '',
  ]);
});

test('create names the line of a pool that has no name', async () => {
  const cluster = { name: 'demo', region: 'us-east-1', subnets: [{ id: 'subnet-0123456789abcdef0' }] };
  const spec = { instanceType: 'm6i.large', ami: { id: 'ami-0123456789abcdef0' } };
  const pools = [{ replicas: 1, spec, bootstrap: { format: 'cloud-init', text: '#!/bin/sh\n' } }];
  const { code, stderr } = await run('create -f -', JSON.stringify({ cluster, pools }));
  expect([code, stderr]).toEqual([2, expect.stringContaining('<stdin>:1: pools[0].name: is required')]);
});

test('validate checks the bootstrap data that a flag supplies', async () => {
  const { code, stderr } = await run(
    'validate -f openshift --bootstrap example-master=-',
    '{"ignition": {"version": "9"}}',
  );
  expect([code, stderr]).toEqual([2, expect.stringMatching(/bootstrap: for example-master-0, .*version/)]);
});

test('iam-policy allows the stores that the files use, and no other', async () => {
  const [node, openshift] = await Promise.all(
    ['request.json', 'openshift'].map(async (file) => {
      const { Statement } = JSON.parse((await run(`iam-policy -f ${file} --for worker`)).stdout);
      return Statement.flatMap(({ Action }) => Action).filter((action) =>
        /:(CreateSecret|PutObject|PutParameter)$/.test(action),
      );
    }),
  );
  expect({ node, openshift }).toEqual({ node: ['secretsmanager:CreateSecret'], openshift: ['s3:PutObject'] });
});

const EXAMPLE = readFileSync(`${EXAMPLES}/kubeadm/cluster.yaml`, 'utf8');
const NETWORK = JSON.stringify({ cluster: { subnets: [{ id: 'subnet-1' }], kubernetes: { endpoint: 'api:6443' } } });

test('validate says that the kubeadm example needs an endpoint and a plugin, and its comments add one', async () => {
  const { code, stderr } = await run('validate -f kubeadm');
  expect([code, stderr]).toEqual([
    0,
    expect.stringMatching(/no network plugin[^]*cluster.kubernetes.endpoint: is req/),
  ]);

  const plugin = { apiVersion: 'v1', kind: 'Pod', metadata: { name: 'a' }, spec: { path: '/etc/cni/net.d' } };
  const folder = folderWith({
    'cluster.yaml': EXAMPLE.replace(/^# ---[^]*/m, (set) => set.replace(/^# /gm, '')),
    'plugin.json': { kind: 'ConfigMap', metadata: { name: 'network-plugin' }, data: { a: JSON.stringify(plugin) } },
  });
  expect(await run(`validate -f ${folder} -`, NETWORK)).toMatchObject({ code: 0, stderr: '' });
});

test.each([
  ['example-control-plane-0', /controlPlaneEndpoint: api:6443[^]*kubeadm init/],
  ['example-control-plane-0 --join', /pki\/ca.key[^]*kubeadm join/],
  ['example-control-plane-1', /pki\/ca.key[^]*kubeadm join/],
  ['example-md-0', /^(?![^]*ca.key)[^]*apiServerEndpoint: api:6443[^]*kubeadm join/],
])('render %s prints what it would run', async (words, data) => {
  expect(await run(`render ${words} -f kubeadm -`, NETWORK)).toEqual({
    code: 0,
    stdout: expect.stringMatching(data),
    stderr: '',
  });
});

test('render prints data that was given as it is', async () => {
  const data = '#!/bin/sh\n\techo a\n';
  expect(await run('render example-md-0 -f kubeadm --bootstrap -', data)).toMatchObject({ code: 0, stdout: data });
});

test('secrets makes the keys that the spec asks for, once, and no other command shows them', async () => {
  const settings =
    '\n    clusterConfiguration: { encryptionAlgorithm: ECDSA-P384, caCertificateValidityPeriodDays: 400 }';
  const { stdout } = await run('secrets -f -', EXAMPLE.replace('kubeadmConfigSpec:', `$&${settings}`));
  const { data } = parseAllDocuments(stdout)
    .map((document) => document.toJS())
    .find(({ metadata }) => metadata.name === 'example-ca');
  const { publicKey, validTo } = new X509Certificate(atob(data['tls.crt']));
  const days = Math.round((Date.parse(validTo) - Date.now()) / 86_400_000);
  expect([publicKey.asymmetricKeyDetails.namedCurve, days]).toEqual(['secp384r1', 400]);

  expect(await run('secrets -f kubeadm -', stdout)).toMatchObject({
    code: 2,
    stderr: expect.stringContaining('already hold'),
  });
  for (const words of ['validate -o json', 'render example-control-plane-0']) {
    const shown = await run(`${words} -f kubeadm -`, stdout);
    expect([shown.code, shown.stdout + shown.stderr]).toEqual([0, expect.not.stringMatching(/BEGIN|LS0t/)]);
  }
});

test('iam-policy lets the worker keep keys only for masters with kubeadm data', async () => {
  expect((await run('iam-policy -f kubeadm')).stderr).toContain('cluster-keys');
  const given = await run('iam-policy -f kubeadm --bootstrap -', '#!/bin/sh\n');
  expect([given.code, given.stderr]).toEqual([0, expect.not.stringContaining('cluster-keys')]);
});
