import { describe, expect, test } from 'vitest';
import { loadManifests } from '../../client/manifests/load.js';
import { descriptiveTags } from '../../contract/core/ec2.js';
import { unreadRefusals } from '../../planning/advice.js';
import {
  awsCluster,
  controlPlane,
  deployment,
  load,
  machineTemplate,
  object,
  problemsOf,
  templateRef,
  yaml,
} from '../fixtures/manifests.js';
import { folderWith } from '../support/command.js';

const reference = templateRef('big');
const nodes = [deployment(), machineTemplate('small')];
const planOf = async (...documents: object[]) => (await load(yaml(awsCluster(), ...documents))).planRequest();

test.each([
  ['TalosControlPlane', { version: 'v1.32.1', infrastructureTemplate: reference }],
  ['RKE2ControlPlane', { version: 'v1.32.1+rke2r1', machineTemplate: { spec: { infrastructureRef: reference } } }],
  ['RKE2ControlPlane', { agentConfig: { version: 'v1.32.1+rke2r1' }, infrastructureRef: reference }],
  ['KThreesControlPlane', { version: 'v1.32.1+k3s1', machineTemplate: { infrastructureRef: reference } }],
  ['K0sControlPlane', { version: 'v1.32.1+k0s.0', machineTemplate: { infrastructureRef: reference } }],
  ['CK8sControlPlane', { version: 'v1.32.1', machineTemplate: { infrastructureTemplate: reference } }],
])('a %s with %j gives its machines', async (kind, spec) => {
  const metadata = { name: 'cp', ownerReferences: [{ kind: 'Cluster' }] };
  const owner = { ...object(kind, 'cp', { spec: { replicas: 3, ...spec } }), metadata };
  const { machines, unread } = await planOf(owner, machineTemplate('big'));

  const common = { role: 'control-plane', kubernetesVersion: expect.stringMatching(/^v1\.32\.1/) };
  expect(machines).toMatchObject([0, 1, 2].map((index) => ({ ...common, name: `cp-${index}`, zoneIndex: index })));
  expect(unread).toBeUndefined();
});

test.each(['KamajiControlPlane', 'K0smotronControlPlane'])(
  'a %s has no machines, and that is understood',
  async (kind) => {
    const cluster = object('Cluster', 'prod', { spec: { controlPlaneRef: { kind, name: 'cp' } } });
    const { machines, pools, unread } = await planOf(cluster, object(kind, 'cp', { spec: { replicas: 3 } }), ...nodes);
    expect([machines, pools.length, unread]).toEqual([[], 1, undefined]);
  },
);

test.each([
  ['MachinePool', { ...object('MachinePool', 'mp', {}), metadata: { name: 'mp', ownerReferences: [{}] } }],
  ['names no AWSMachineTemplate', object('OtherControlPlane', 'cp', { spec: { replicas: 3 } })],
  [
    'is not AWSMachineTemplate',
    controlPlane({ machineTemplate: { infrastructureRef: { kind: 'DockerMachineTemplate' } } }),
  ],
  [
    'do not hold this TalosControlPlane',
    object('Cluster', 'prod', { spec: { controlPlaneRef: { kind: 'TalosControlPlane' } } }),
  ],
  ['ClusterClass', object('Cluster', 'prod', { spec: { topology: { class: 'quick-start' } } })],
  ['is not of cluster.x-k8s.io', { ...deployment(), apiVersion: 'cluster.k8s.io/v1beta1' }],
])('a request says what is not read: %s', async (words, document) => {
  const request = await planOf(document, ...nodes);
  expect(request.unread).toEqual([expect.stringContaining(words)]);
  expect(unreadRefusals({ ...request, prune: true })).toEqual([expect.stringContaining(words)]);
});

test('the refusal of a ClusterClass names it first, whatever else is wrong, and in whichever file', async () => {
  const files = [
    { file: 'a.yaml', content: yaml(machineTemplate('small', { instanceType: 'REPLACEME' })) },
    { file: 'class.yaml', content: yaml(object('ClusterClass', 'eks', { spec: {} })) },
  ];
  for (const use of ['validate', 'planRequest', 'desiredRequest', 'cluster'])
    expect((await problemsOf(loadManifests(files), (manifests) => manifests[use]()))[0]).toContain('ClusterClass');
});

test.each(['kustomization.yaml', 'kustomization.yml', 'Kustomization'])(
  'a folder with a %s is pointed to kustomize',
  async (name) => {
    const folder = folderWith({ [name]: 'resources: [cluster.yaml]', 'cluster.yaml': yaml(awsCluster(), ...nodes) });
    expect(await problemsOf(loadManifests([folder]))).toEqual([expect.stringContaining(`kustomize build ${folder}`)]);
  },
);

describe("a MachineDeployment's strategy", () => {
  const withStrategy = (spec: object) => [deployment(spec), machineTemplate('small')];

  test.each([
    [{ strategy: { rollingUpdate: { maxSurge: 0, maxUnavailable: 1 } } }, { maxSurge: 0, maxUnavailable: 1 }],
    [{ rollout: { strategy: { rollingUpdate: { maxSurge: '50%' } } } }, { maxSurge: '50%' }],
    [{ strategy: { rollingUpdate: { maxUnavailable: 2 } } }, { maxSurge: 1, maxUnavailable: 2 }],
    [{ strategy: { type: 'RollingUpdate' } }, undefined],
  ])('%j is read', async (spec, rollout) => {
    expect((await planOf(...withStrategy(spec))).pools[0].rollout).toEqual(rollout);
  });

  test('is refused if it could never move', async () => {
    const loading = load(yaml(awsCluster(), ...withStrategy({ strategy: { rollingUpdate: { maxSurge: 0 } } })));
    expect(await problemsOf(loading, (manifests) => manifests.planRequest())).toEqual([
      expect.stringMatching(/rollingUpdate: has a maxSurge of 0, which needs a maxUnavailable/),
    ]);
  });
});

test("for EKS, the cluster's tag takes eksClusterName", async () => {
  const eks = object('AWSManagedControlPlane', 'cp', { spec: { region: 'us-west-2', eksClusterName: 'default_prod' } });
  const tags = descriptiveTags((await load(yaml(object('Cluster', 'prod', {}), eks))).cluster());
  expect(Object.keys(tags).filter((key) => key.startsWith('kubernetes.io/'))).toEqual([
    'kubernetes.io/cluster/default_prod',
  ]);
});
