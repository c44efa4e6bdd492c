import { describe, expect, test } from 'vitest';
import type { Manifests } from '../../client/index.js';
import type { LoadedManifests } from '../../client/manifests/manifests.js';
import { describeProblem } from '../../client/manifests/problems.js';
import {
  awsCluster,
  BOOTSTRAP,
  CLUSTER,
  controlPlane,
  deployment,
  FREE_SPEC,
  load,
  MACHINE,
  machineTemplate,
  object,
  problemsOf,
  SPEC,
  subnetIn,
  templateRef,
  yaml,
} from '../fixtures/manifests.js';

const validate = (manifests: Manifests) => manifests.validate();
const desired = (manifests: Manifests) => manifests.desiredRequest();
const containing = (...texts: string[]) => texts.map((text) => expect.stringContaining(text));
const data = (name: string) => ({ text: `#!/bin/sh\n${name}\n` });
const secret = (name: string) => object('Secret', name, { stringData: { value: data(`secret ${name}`).text } });

const PARTS = {
  cluster: awsCluster(),
  cp: controlPlane(),
  big: machineTemplate('big'),
  md: deployment(),
  small: machineTemplate('small'),
};

/** A whole cluster, with some of its documents replaced, left out or added. */
const whole = (changes: Record<string, object | undefined> = {}) =>
  yaml(...Object.values({ ...PARTS, ...changes }).filter(Boolean));

describe('a KubeadmControlPlane and a MachineDeployment', () => {
  test.each([
    ['v1beta1', controlPlane()],
    [
      'v1beta2',
      {
        ...controlPlane({ machineTemplate: { spec: { infrastructureRef: templateRef('big') } } }),
        apiVersion: 'controlplane.cluster.x-k8s.io/v1beta2',
      },
    ],
  ])('of %s give a machine in each zone, and a pool', async (_, cp) => {
    const md = deployment({}, { failureDomain: 'us-west-2b' });
    const request = (await load(whole({ cp, md }), { bootstrap: BOOTSTRAP })).desiredRequest();

    const common = { spec: FREE_SPEC, bootstrap: BOOTSTRAP };
    expect(request).toEqual({
      cluster: { ...CLUSTER, subnets: [{ id: 'subnet-c' }, { id: 'subnet-a' }, { id: 'subnet-b' }] },
      machines: [0, 1, 2].map((index) => ({
        ...common,
        name: `cp-${index}`,
        role: 'control-plane',
        kubernetesVersion: 'v1.33.1',
        zoneIndex: index,
      })),
      pools: [{ ...common, name: 'md', replicas: 2, kubernetesVersion: 'v1.32.5', failureDomain: 'us-west-2b' }],
    });
  });

  test.each([
    [0, 0],
    [undefined, 1],
    [null, 1],
    [5, 5],
  ])('with replicas %s have %s', async (replicas, expected) => {
    const files = whole({ cp: controlPlane({ replicas }), md: deployment({ replicas }) });
    const { machines, pools } = (await load(files)).planRequest();
    expect([machines?.length, pools?.[0]?.replicas]).toEqual([expected, expected]);
  });

  test("with no replicas, a MachineDeployment has the autoscaler's bounds", async () => {
    const prefix = 'cluster.x-k8s.io/cluster-api-autoscaler-node-group';
    const annotations = { [`${prefix}-min-size`]: '4', [`${prefix}-max-size`]: '9' };
    const md = { ...deployment({ replicas: undefined }), metadata: { name: 'md', annotations } };
    expect((await load(whole({ md }))).planRequest().pools?.[0]?.replicas).toEqual({ min: 4, max: 9 });
  });

  test.each([
    [{ cp: controlPlane({ replicas: -1 }) }, 'spec.replicas: must be at least 0'],
    [{ cp: controlPlane({ replicas: 1e9 }) }, 'spec.replicas: must be at most 1000'],
    [{ cp: controlPlane({ replicas: '${COUNT}' }) }, 'spec.replicas: has the unexpanded variable ${COUNT}'],
    [{ md: deployment({ replicas: 1.5 }) }, 'spec.replicas: must be a whole number'],
    [
      { cp: controlPlane({ replicas: undefined, replica: 3 }) },
      'spec.replica: unknown field; did you mean "replicas"?',
    ],
    [{ md: deployment({}, { failuredomain: 'x' }) }, 'did you mean "failureDomain"?'],
    [{ md: deployment({ failureDomain: 'us-west-2a' }) }, 'spec.failureDomain: belongs under spec.template.spec'],
    [{ md: deployment({ clusterName: 'a' }), c: object('Cluster', 'prod', {}) }, 'spec.clusterName: differs from'],
    [{ big: undefined }, 'spec.machineTemplate.infrastructureRef: names an AWSMachineTemplate that the files do not'],
    [{ small: machineTemplate('small', { ...FREE_SPEC, networkInterfaces: ['eni-1'] }) }, 'a pool cannot have it'],
  ])('a mistake is refused at its line: %#', async (changes, problem) => {
    const problems = await problemsOf(load(whole(changes), { bootstrap: BOOTSTRAP }), desired);
    expect(problems).toEqual(containing(problem));
    expect(problems[0]).toMatch(/^in.yaml:\d+: /);
  });

  test('one template serves both, and a machine made from it by name must be told its role', async () => {
    const files = whole({ md: deployment({}, { infrastructureRef: templateRef('big') }), small: undefined });
    const { machines, pools } = (await load(files)).planRequest();
    expect([machines?.[0]?.role, pools?.[0]?.spec]).toEqual(['control-plane', FREE_SPEC]);
    expect(await problemsOf(load(files, { names: ['x'], bootstrap: BOOTSTRAP }))).toEqual(containing('role: is requ'));
  });

  test.each([
    ['big', 'control-plane', 'v1.33.1'],
    ['small', 'node', 'v1.32.5'],
  ])(
    "a machine made from template %s has its owner's role, and its version for a lookup",
    async (template, ...rest) => {
      const files = whole({ [template]: machineTemplate(template, { instanceType: 'm5.large' }) });
      const { machines } = (await load(files, { names: ['x'], template, bootstrap: BOOTSTRAP })).createRequest();
      expect(machines.map(({ role, kubernetesVersion }) => [role, kubernetesVersion])).toEqual([rest]);
    },
  );

  test('names pick a machine, which keeps its zone, or a pool', async () => {
    const { machines, pools } = (await load(whole(), { names: ['cp-2', 'md'] })).planRequest();
    expect([machines, pools]).toMatchObject([[{ name: 'cp-2', zoneIndex: 2 }], [{ name: 'md' }]]);
  });

  test('make nothing beside the machines that an export holds', async () => {
    const labelled = (name: string, labels: object) => ({
      ...object('AWSMachine', name, { spec: SPEC }),
      metadata: { name, labels },
    });
    const a = labelled('cp-x7', { 'cluster.x-k8s.io/control-plane': '' });
    const b = labelled('md-k2', { 'cluster.x-k8s.io/deployment-name': 'md' });
    const manifests = await load(whole({ a, b }));
    expect(manifests.planRequest()).toMatchObject({ machines: [{ name: 'cp-x7' }, { name: 'md-k2' }], pools: [] });
    expect(manifests.warnings).toEqual(containing('the replicas of md'));
  });

  test('createRequest refuses pools, and names them', async () => {
    for (const files of [whole(), whole({ cp: undefined })])
      expect(await problemsOf(load(files, { bootstrap: BOOTSTRAP }))).toEqual(containing('desiredRequest(): md'));
  });

  test('can be deleted without their templates', async () => {
    const manifests = await load(whole({ big: undefined, small: undefined }));
    const names = [manifests.deleteRequests(), manifests.deletePoolRequests()].map((all) =>
      all.map(({ name }) => name),
    );
    expect(names).toEqual([['cp-0', 'cp-1', 'cp-2'], ['md']]);
  });
});

describe('zones', () => {
  const zonesOf = async (changes: Record<string, object>, options = {}) => {
    const manifests = (await load(whole(changes), options)) as LoadedManifests;
    return manifests
      .planRequest()
      .machines.map(({ name, zoneIndex }) => manifests.zoneOfMachine(name)?.at(-1) ?? zoneIndex);
  };
  const mixed = awsCluster([
    subnetIn('b'),
    subnetIn('a'),
    subnetIn('a', { id: 'subnet-a2' }),
    subnetIn('d', { isPublic: true }),
    subnetIn('e', { zoneType: 'local-zone' }),
  ]);
  const big = (fields: object) => machineTemplate('big', { ...FREE_SPEC, ...fields });

  test.each([
    ['round the private zones', { cluster: mixed, cp: controlPlane({ replicas: 5 }) }, {}, [...'ababa']],
    ['over the public ones with publicIP', { cluster: mixed, big: big({ publicIP: true }) }, {}, [...'ddd']],
    ['by index when only ids are given', {}, { cluster: { subnets: [{ id: 'subnet-1' }] } }, [0, 1, 2]],
    ['by index when a zone is not said', { cluster: awsCluster([subnetIn('a'), { id: 'subnet-1' }]) }, {}, [0, 1, 2]],
    ['by index within filters', { big: big({ subnet: { filters: [{ name: 'n', values: ['v'] }] } }) }, {}, [0, 1, 2]],
  ])('the control plane is spread %s', async (_, changes, options, expected) => {
    expect(await zonesOf(changes, options)).toEqual(expected);
  });

  test('a control plane whose template names a subnet stays in it, with a warning', async () => {
    const changes = { big: big({ subnet: { id: 'subnet-b' } }) };
    expect(await zonesOf(changes)).toEqual([undefined, undefined, undefined]);
    expect((await load(whole(changes))).warnings).toContainEqual(expect.stringContaining('is in one zone'));
  });

  const pair = (spec: object, failureDomain?: string) => [
    object('Machine', 'a', { spec: { failureDomain } }),
    object('AWSMachine', 'a', { spec: { ...FREE_SPEC, ...spec } }),
  ];

  test.each([
    ['a Machine', pair({ subnet: { id: 'subnet-9' } }, 'us-west-2b')],
    ['an AWSMachine', pair({ subnet: { id: 'subnet-9' }, failureDomain: 'us-west-2b' })],
  ])('the failure domain of %s reaches the engine, outside the spec', async (_, objects) => {
    expect((await load(yaml(awsCluster(), ...objects))).planRequest().machines).toEqual([
      { name: 'a', role: 'node', failureDomain: 'us-west-2b', spec: { ...FREE_SPEC, subnet: { id: 'subnet-9' } } },
    ]);
  });

  test.each([
    [pair({ subnet: { id: 'subnet-a' } }, 'us-west-2b'), 'id: is in us-west-2a, outside the failure domain us-west-2b'],
    [pair({}, 'us-west-2f'), 'is in the failure domain us-west-2f, only in us-west-2a, us-west-2b, us-west-2c'],
    [pair({ failureDomain: 'us-west-2a' }, 'us-west-2b'), 'differs from the failure domain us-west-2b'],
    [
      [{ ...MACHINE, failureDomain: 'us-west-2b', fallbacks: [{ subnet: { id: 'subnet-c' } }] }],
      'fallbacks[0].subnet.id: is in us-west-2c, outside',
    ],
  ])('a contradiction is refused: %#', async (objects, problem) => {
    expect(await problemsOf(load(yaml(awsCluster(), ...objects)), validate)).toEqual(containing(problem));
  });
});

describe('bootstrap data', () => {
  const dataOf = (manifests: Manifests) => {
    const { machines = [], pools = [] } = manifests.desiredRequest();
    return [...machines, ...pools].map(({ bootstrap }) => String(bootstrap?.text).split('\n')[1]);
  };

  test('is for a machine, else for its owner, else for the rest', async () => {
    const options = { bootstrap: data('rest'), bootstrapFor: { cp: data('join'), 'cp-0': data('init') } };
    expect(dataOf(await load(whole(), options))).toEqual(['init', 'join', 'join', 'rest']);
  });

  test("comes from Secrets by the same names, and a machine's outranks an option for its owner", async () => {
    const md = deployment({}, { bootstrap: { dataSecretName: 'nodes' } });
    const files = whole({ md, a: secret('cp-0'), b: secret('cp'), c: secret('nodes') });
    expect(dataOf(await load(files))).toEqual(['secret cp-0', 'secret cp', 'secret cp', 'secret nodes']);
    const bootstrapFor = { cp: data('join'), nodes: data('given') };
    expect(dataOf(await load(files, { bootstrapFor }))).toEqual(['secret cp-0', 'join', 'join', 'given']);
  });

  test('that is missing is named exactly, with the option that gives it', async () => {
    const { missing } = (await load(whole(), { bootstrapFor: { 'cp-1': data('join') } })).validate();
    expect(missing.map(({ message, option }) => [message, option])).toEqual([
      ['cp-0, the first control-plane machine, has no bootstrap data', 'bootstrapFor'],
      [
        'there is no bootstrap data for cp-2, which joins the control plane. Give it for each, or for cp',
        'bootstrapFor',
      ],
      ['the pool md has no bootstrap data', 'bootstrapFor'],
    ]);
  });

  test('that would start three clusters is warned of', async () => {
    const warningsWith = async (bootstrapFor = {}) =>
      (await load(whole({ md: undefined, small: undefined }), { bootstrap: data('rest'), bootstrapFor })).warnings;
    expect(await warningsWith()).toEqual(containing('cp-0 has the same bootstrap data'));
    expect(await warningsWith({ 'cp-0': data('init') })).toEqual([]);
  });

  const BYTES = Buffer.from([0xff, 0xfe, 0x7b, 0x00, 0x0d, 0x0a, 0x80]);
  const rawSecret = object('Secret', 'node-0', { data: { value: BYTES.toString('base64'), format: btoa('raw') } });

  test.each([
    ['an option', [{ ...MACHINE, bootstrap: undefined }], { bootstrap: { format: 'raw' as const, text: BYTES } }],
    ['the request', [{ ...MACHINE, bootstrap: { format: 'raw' } }], { bootstrap: { text: BYTES } }],
    ['a Secret', [{ ...MACHINE, bootstrap: undefined }, rawSecret], {}],
  ])('keeps every byte when %s says that it is raw', async (_, documents, options) => {
    const { machines } = (await load(yaml({ cluster: CLUSTER }, ...documents), options)).createRequest();
    expect(machines[0]?.bootstrap).toEqual({ format: 'raw', text: BYTES });
  });

  test('may be yet to come where only its format is written', async () => {
    const manifests = await load(yaml({ cluster: CLUSTER, ...MACHINE, bootstrap: { format: 'raw' } }));
    expect(manifests.validate().missing).toMatchObject([{ path: 'bootstrap', option: 'bootstrap' }]);
    expect(manifests.planRequest().machines).toHaveLength(1);
  });
});

describe('the cluster', () => {
  const eks = (spec: object = {}) => [
    object('Cluster', 'prod', {}),
    object('AWSManagedControlPlane', 'prod-eks', {
      spec: { region: 'us-west-2', version: 'v1.33', addons: [], network: { subnets: [subnetIn('a')] }, ...spec },
    }),
  ];

  test('comes from an AWSManagedControlPlane', async () => {
    const fields = { sshKeyName: 'ops', additionalTags: { team: 'a' } };
    const subnets = [{ id: 'subnet-a' }];
    expect((await load(yaml(...eks(fields)))).cluster()).toEqual({ ...CLUSTER, ...fields, subnets });
    expect(await problemsOf(load(yaml(...eks({ sshKeyNam: 'a' }))), validate)).toEqual(containing('"sshKeyName"?'));
  });

  test("may have other subnets than EKS's own", async () => {
    const subnets = [{ id: 'subnet-nodes' }];
    expect((await load(yaml(...eks(), { cluster: { subnets } }))).cluster().subnets).toEqual(subnets);
  });

  test('takes defaults only for what neither files nor options say', async () => {
    const defaults = { name: 'other', region: 'eu-west-1' };
    const clusterOf = async (document: object, cluster = {}) =>
      (await load(yaml(document), { defaults, cluster })).cluster();
    expect(await clusterOf(awsCluster([]))).toEqual(CLUSTER);
    expect(await clusterOf(MACHINE)).toEqual(defaults);
    expect(await clusterOf(MACHINE, { name: 'given' })).toEqual({ name: 'given', region: 'eu-west-1' });
  });

  test('whose subnets are only planned asks for their ids, and with some made warns of the rest', async () => {
    const planned = subnetIn('b', { id: 'prod-private-b' });
    const words = 'prod-private-b is a name and not an id. Make the subnet, and give its id as resourceID';
    const files = (...subnets: object[]) => yaml(awsCluster(subnets), { ...MACHINE, spec: FREE_SPEC });

    expect(await problemsOf(load(files(planned)))).toEqual(containing(words));
    expect((await load(files(planned, subnetIn('a')))).warnings).toEqual(containing(words));
    expect((await load(files({ ...planned, resourceID: 'subnet-b' }))).cluster().subnets).toEqual([{ id: 'subnet-b' }]);
  });
});

describe('files that cannot work', () => {
  const old = (spec: object) => ({
    ...object('AWSMachine', 'a', { spec: { ...SPEC, ...spec } }),
    apiVersion: 'infrastructure.cluster.x-k8s.io/v1alpha3',
  });
  const placeholder = machineTemplate('t', { instanceType: 'PLACEHOLDER' });

  test.each([
    [[object('Cluster', 'prod', { spec: { topology: { class: 'c' } } }), placeholder], ['patches are not applied']],
    [[object('ClusterClass', 'c', { spec: { patches: [{ name: 'p' }] } }), placeholder], ['patches are not applied']],
    [[old({ keyName: 'a' })], ['v1alpha3 is not read', 'keyName: unknown field']],
    [
      [old({}), object('AWSmachine', 'b', {})],
      ['v1alpha3', 'kind: unknown kind; did you mean "AWSMachine"?'],
    ],
    [[MACHINE, object('MachineDeploymnet', 'b', {})], ['did you mean "MachineDeployment"?']],
  ])('are refused with their real cause: %#', async (documents, problems) => {
    expect(await problemsOf(load(yaml(awsCluster(), ...documents)), validate)).toEqual(containing(...problems));
  });

  test('a misspelt kind stops a delete of all the machines, but not of the cluster', async () => {
    const loading = load(yaml(awsCluster([]), MACHINE, object('AWSMachin', 'b', {})));
    expect(await problemsOf(loading, (manifests) => manifests.deleteRequests())).toEqual(containing('unknown kind'));
    expect((await loading).cluster()).toEqual(CLUSTER);
  });

  test.each(['AWSCLuster', 'ＡＷＳＣｌｕｓｔｅｒ'])(
    'with the kind %s, no default region takes its place',
    async (kind) => {
      const loading = load(yaml({ ...awsCluster(), kind }), { defaults: { name: 'prod', region: 'eu-west-1' } });
      expect(await problemsOf(loading, (manifests) => manifests.cluster())).toEqual(containing('"AWSCluster"?'));
    },
  );

  test('an old version whose fields still hold loads, with a warning', async () => {
    const manifests = await load(yaml(awsCluster(), old({})), { bootstrap: BOOTSTRAP });
    expect([manifests.createRequest().machines[0]?.spec, manifests.warnings]).toEqual([SPEC, containing('v1alpha3')]);
  });

  test.each([
    ['MachinePool', "this MachinePool's machines are not made"],
    ['TalosControlPlane', 'x names no AWSMachineTemplate'],
  ])('a %s that gives no machines is a warning beside others, and else the error', async (kind, text) => {
    const documents = [awsCluster(), object(kind, 'x', {})];
    const words = containing(text);
    expect((await load(yaml(...documents, MACHINE))).warnings).toEqual(words);
    expect(await problemsOf(load(yaml(...documents)), desired)).toEqual(words);
  });
});

describe('a request for a whole cluster', () => {
  const pool = { name: 'nodes', replicas: 3, spec: SPEC, heal: false };
  const settings = { prune: true, allowReplace: true, rollout: { maxSurge: '50%', drain: '5s' } };
  const request = { cluster: CLUSTER, machines: [MACHINE], pools: [pool], bootstrap: BOOTSTRAP, ...settings };

  test('keeps its pools and settings', async () => {
    const { bootstrap, ...rest } = request;
    expect((await load(yaml(request))).desiredRequest()).toEqual({ ...rest, pools: [{ ...pool, bootstrap }] });
  });

  test("places the engine's problems with a pool", async () => {
    const manifests = (await load(whole(), { bootstrap: BOOTSTRAP })) as LoadedManifests;
    const line = whole().split('\n').lastIndexOf('      instanceType: m6i.large') + 1;
    expect(manifests.locate([{ path: 'pools[0].spec.instanceType', message: 'no' }]).map(describeProblem)).toEqual([
      `in.yaml:${line}: spec.template.spec.instanceType: no`,
    ]);
  });

  test.each([
    ['some names and prune', [request], { names: ['node-0'] }, 'prune: cannot go with a choice of names'],
    ['two settings that differ', [request, { cluster: CLUSTER, prune: false }], {}, 'prune: differs from in.yaml:'],
    ['prune and no list', [{ cluster: CLUSTER, prune: true }], {}, 'no file defines a machine'],
  ])('with %s is refused', async (_, documents, options, problem) => {
    expect(await problemsOf(load(yaml(...documents), options), desired)).toEqual(containing(problem));
  });

  test('may say that there should be no machines', async () => {
    const empty = { cluster: CLUSTER, machines: [], pools: [], prune: true };
    expect((await load(yaml(empty))).desiredRequest()).toEqual(empty);
  });
});
