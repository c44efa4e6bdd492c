import { readFileSync } from 'node:fs';
import { describe, expect, test } from 'vitest';
import { loadManifests, type Manifests } from '../../client/index.js';
import { BOOTSTRAP, CLUSTER, load, MACHINE, object, problemsOf, REQUEST, SPEC, yaml } from '../fixtures/manifests.js';

const INSTALLER = 'test/fixtures/openshift-installer';
const EXPORTED = readFileSync('test/fixtures/kubectl-export.yaml', 'utf8');
/** The export, less what ties it to a live instance. */
const NOT_LAUNCHED = EXPORTED.replace(/^ +(instanceID|providerID):.*\n/gm, '');
const IGNITION = '{"ignition":{"version":"3.2.0"}}';

const AWS_CLUSTER = object('AWSCluster', 'prod', { spec: { region: 'us-west-2' } });
const template = (name: string, spec: object = SPEC) =>
  object('AWSMachineTemplate', name, { spec: { template: { spec } } });
const validate = (manifests: Manifests) => manifests.validate();

describe('what the OpenShift installer writes', () => {
  test('becomes a request, given the configs by the names of their Secrets', async () => {
    const bootstrapFor = {
      'prod-x7k2p-bootstrap': { text: IGNITION },
      'prod-x7k2p-master': { s3Uri: 's3://bucket/m' },
    };
    const { cluster, machines } = (await loadManifests([INSTALLER], { bootstrapFor })).createRequest();

    expect(cluster).toEqual({
      name: 'prod-x7k2p',
      region: 'us-west-2',
      additionalTags: { 'kubernetes.io/cluster/prod-x7k2p': 'owned' },
      s3Bucket: {
        name: 'openshift-bootstrap-data-prod-x7k2p',
        presignedURLDuration: '1h0m0s',
        bestEffortDeleteObjects: true,
      },
    });
    expect(machines.map(({ name, role, bootstrap, spec }) => [name, role, spec.sshKeyName, bootstrap])).toEqual([
      ['prod-x7k2p-bootstrap', 'control-plane', '', { format: 'ignition', text: IGNITION }],
      ['prod-x7k2p-master-0', 'control-plane', '', { format: 'ignition', s3Uri: 's3://bucket/m' }],
    ]);
  });

  test('gives one warning, which lists what is not built', async () => {
    expect((await loadManifests([INSTALLER])).warnings).toEqual([
      'Ignored, as the engine has no use for them: Namespace, AWSClusterControllerIdentity, ' +
        'AWSCluster spec.controlPlaneLoadBalancer, AWSCluster spec.network.cni, AWSCluster spec.network.vpc',
    ]);
  });

  test('is valid without its Secrets, and enough for a delete, but not for a create', async () => {
    const manifests = await loadManifests([INSTALLER]);

    expect(manifests.validate().missing).toHaveLength(2);
    expect(manifests.deleteRequests().map(({ name }) => name)).toEqual(['prod-x7k2p-bootstrap', 'prod-x7k2p-master-0']);
    expect(() => manifests.createRequest()).toThrow(
      'prod-x7k2p-master-0.yaml:10: spec.bootstrap.dataSecretName: names Secret prod-x7k2p-master, which the files',
    );
  });

  test('data for a misspelt name is refused', async () => {
    const options = { bootstrap: { text: IGNITION }, bootstrapFor: { 'prod-x7k2p-boostrap': { text: IGNITION } } };
    expect(await problemsOf(loadManifests([INSTALLER], options))).toEqual([
      expect.stringContaining('was given for "prod-x7k2p-boostrap"'),
    ]);
  });
});

describe('an export from a management cluster', () => {
  test('gives the role to assume, the private subnets and the groups', async () => {
    expect((await load(EXPORTED)).cluster()).toEqual({
      name: 'shop',
      region: 'eu-west-1',
      sshKeyName: 'ops',
      identity: { roleArn: 'arn:aws:iam::012345678901:role/shop', externalId: '4711' },
      subnets: [{ id: 'subnet-0private' }],
      securityGroups: { node: 'sg-0node', lb: 'sg-0lb' },
    });
  });

  test('does not take over a live instance unless told to', async () => {
    expect(await problemsOf(load(EXPORTED))).toEqual([
      expect.stringMatching(/^in.yaml:\d+: items\[2].spec.instanceID: .*adopt: true/),
      expect.stringMatching(/^in.yaml:\d+: items\[2].spec.providerID: .*adopt: true/),
    ]);
    const [machine] = (await load(EXPORTED, { adopt: true })).createRequest().machines;
    expect(machine).toMatchObject({ name: 'shop-md-0-w8x2c', role: 'node', adopt: true });
    expect(machine).not.toHaveProperty('bootstrap');
  });

  test("takes the version and the Secret from the AWSMachine's Machine", async () => {
    expect((await load(NOT_LAUNCHED)).createRequest().machines).toMatchObject([
      {
        kubernetesVersion: 'v1.31.2',
        bootstrap: { format: 'cloud-init', text: Buffer.from('#cloud-config\nhostname: shop\n') },
      },
    ]);
  });

  test.each([
    [
      'a public address',
      'instanceType: t3.large',
      'publicIP: true',
      [{ name: 'subnet-id', values: ['subnet-0public'] }],
    ],
    [
      'a failure domain',
      'version: v1.31.2',
      'failureDomain: eu-west-1a',
      [
        { name: 'subnet-id', values: ['subnet-0private'] },
        { name: 'availability-zone', values: ['eu-west-1a'] },
      ],
    ],
  ])('%s narrows the subnets', async (_, after, line, filters) => {
    const { machines } = (await load(NOT_LAUNCHED.replace(after, `${after}\n    ${line}`))).createRequest();
    expect(machines[0]?.spec.subnet).toEqual({ filters });
  });

  test("without its role's object, it cannot delete in some other account", async () => {
    const loading = load(EXPORTED.replace('name: shop-account', 'name: other'));
    expect(await problemsOf(loading, (manifests) => manifests.deleteRequests())).toEqual([
      expect.stringContaining('items[0].spec.identityRef: names an AWSClusterRoleIdentity that the files do not hold'),
    ]);
  });

  test.each([
    ['"#cloud-config"', 'items[4].data.value: must be base64'],
    ['${JOIN_B64}', 'items[4].data.value: has the unexpanded variable ${JOIN_B64}'],
  ])('a Secret with the value %s is refused', async (value, problem) => {
    const loading = load(NOT_LAUNCHED.replace(/value: I2N.*/, () => `value: ${value}`));
    expect(await problemsOf(loading)).toEqual([expect.stringContaining(problem)]);
  });
});

describe('templates', () => {
  test('one alone is valid, and says what a create would need', async () => {
    const { missing } = (await load(yaml(template('small', { instanceType: 't3.small' })))).validate();
    expect(missing.map(({ path }) => path).sort()).toEqual([
      'cluster.name',
      'cluster.region',
      'name',
      'spec.template.bootstrap',
      'spec.template.spec.ami.id',
      'spec.template.spec.subnet',
    ]);
  });

  test('a mistake in one is found, and said once for all its machines', async () => {
    const content = yaml(AWS_CLUSTER, template('small', { ...SPEC, tenency: 'host' }));
    const problem = 'in.yaml:20: spec.template.spec.tenency: unknown field; did you mean "tenancy"?';
    expect(await problemsOf(load(content), validate)).toEqual([problem]);
    expect(await problemsOf(load(content, { names: ['a', 'b'], bootstrap: BOOTSTRAP }))).toEqual([problem]);
  });

  test('names make machines from it, and the data tells its format', async () => {
    const options = { names: ['a', 'b'], role: 'control-plane' as const, bootstrap: { text: BOOTSTRAP.text } };
    expect((await load(yaml(AWS_CLUSTER, template('small')), options)).createRequest().machines).toEqual([
      { ...MACHINE, name: 'a', role: 'control-plane' },
      { ...MACHINE, name: 'b', role: 'control-plane' },
    ]);
  });

  test('of several, one must be picked', async () => {
    const content = yaml(AWS_CLUSTER, template('small'), template('large', { ...SPEC, instanceType: 'm5.metal' }));
    const options = { names: ['a'], bootstrap: BOOTSTRAP };
    expect(await problemsOf(load(content, options))).toEqual([expect.stringContaining('pick from small, large')]);
    const { machines } = (await load(content, { ...options, template: 'large' })).createRequest();
    expect(machines[0]?.spec.instanceType).toBe('m5.metal');
  });
});

describe('putting files together', () => {
  test('a batch keeps its shared data and its choice on failure', async () => {
    const { bootstrap, ...bare } = MACHINE;
    const content = yaml({ cluster: CLUSTER, machines: [bare], bootstrap, onFailure: 'rollback' });
    expect((await load(content)).createRequest()).toEqual({
      cluster: CLUSTER,
      machines: [MACHINE],
      onFailure: 'rollback',
    });
  });

  test('a request adds to an AWSCluster, and options win over both', async () => {
    const content = yaml(AWS_CLUSTER, { cluster: { s3Bucket: { name: 'from-file', kmsKeyId: 'k' } } });
    expect((await load(content, { cluster: { s3Bucket: { name: 'from-option' } } })).cluster()).toEqual({
      ...CLUSTER,
      s3Bucket: { name: 'from-option', kmsKeyId: 'k' },
    });
  });

  test.each([
    [{ ...REQUEST, name: 'b', cluster: { ...CLUSTER, region: 'eu-west-1' } }, 'cluster.region: differs from in.yaml:3'],
    [object('Machine', 'b', { spec: { clusterName: 'test' } }), 'spec.clusterName: differs from in.yaml:2'],
  ])('files about two clusters cannot delete anything', async (other, problem) => {
    const problems = await problemsOf(load(yaml(REQUEST, other)), (manifests) => manifests.deleteRequests());
    expect(problems).toEqual([expect.stringContaining(problem)]);
  });

  test('a name that is used twice is refused', async () => {
    expect(await problemsOf(load(yaml(REQUEST, REQUEST)))).toEqual(['in.yaml:21: name: is used twice']);
  });

  test.each([
    [object('AWSCluster', 'prod', { spec: { region: 'us-west-2', s3bucket: {} } }), 'did you mean "s3Bucket"?'],
    [object('AWSMachine', 'a', { spec: SPEC, publicIP: true }), 'publicIP: unknown field'],
  ])('a stray field is refused, not ignored', async (document, problem) => {
    expect(await problemsOf(load(yaml(document)), validate)).toEqual([expect.stringContaining(problem)]);
  });

  test("another API's Machine is another kind", async () => {
    const manifests = await load(
      yaml(REQUEST, { ...object('Machine', 'b', {}), apiVersion: 'machine.openshift.io/v1beta1' }),
    );
    expect(manifests.deleteRequests()).toEqual([{ cluster: CLUSTER, name: 'node-0' }]);
    expect(manifests.warnings).toEqual([expect.stringContaining('Machine (machine.openshift.io)')]);
  });
});

describe('a delete', () => {
  test('does not depend on the spec', async () => {
    const manifests = await load(yaml({ ...REQUEST, spec: { nonsense: '${X}' }, timeouts: { ready: '1m' } }));
    expect(manifests.deleteRequests()).toEqual([{ cluster: CLUSTER, name: 'node-0' }]);
  });

  test('takes a request in its own form', async () => {
    const request = { cluster: CLUSTER, name: 'node-0', force: true, timeouts: { drain: '30s' } };
    const manifests = await load(yaml(request));
    expect(manifests.deleteRequests()).toEqual([request]);
    expect(manifests.validate().missing).toEqual([]);
  });

  test('acts on the names given and no others, so an empty list is not all', async () => {
    const content = yaml(REQUEST, { ...REQUEST, name: 'node-1' });
    expect((await load(content, { names: ['node-1'] })).deleteRequests()).toEqual([
      { cluster: CLUSTER, name: 'node-1' },
    ]);
    expect(await problemsOf(load(content, { names: [] }), (manifests) => manifests.deleteRequests())).toHaveLength(1);
  });
});
