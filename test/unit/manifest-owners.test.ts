import { describe, expect, test } from 'vitest';
import {
  BOOTSTRAP,
  CLUSTER,
  controlPlane,
  deployment,
  FREE_SPEC,
  load,
  machineTemplate,
  object,
  problemsOf,
  SPEC,
  templateRef,
} from '../fixtures/manifests.js';
import { containing, desired, whole } from '../fixtures/whole-cluster.js';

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
