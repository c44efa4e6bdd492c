import { expect, test } from 'vitest';
import { loadManifests } from '../../client/index.js';
import { describeProblem } from '../../client/manifests/problems.js';
import {
  awsCluster,
  BOOTSTRAP,
  CLUSTER,
  controlPlane,
  deployment,
  load,
  object,
  problemsOf,
  REQUEST,
  subnetIn,
  templateRef,
  yaml,
} from '../fixtures/manifests.js';
import { capiCluster, containing, validate, whole, withKubeadm } from '../fixtures/whole-cluster.js';

const AFTER = '2020-01-01T00:00:00Z';
const UNREAD = 'is ignored: Millwright does not read it';

const ignoredIn = async (...args: Parameters<typeof load>) => (await load(...args)).ignored.map(describeProblem);
const lone = (name: string, spec: object, metadata: object = {}) => ({
  ...object('Machine', name, { spec: { infrastructureRef: templateRef('small'), ...spec } }),
  metadata: { name, ...metadata },
});

test.each([
  [{ md: deployment({ deletion: { order: 'Oldest' } }) }, 'spec.deletion.order: is ignored: a pool that shrinks'],
  [{ md: deployment({ strategy: { rollingUpdate: { maxSurge: 1, deletePolicy: 'Oldest' } } }) }, 'a pool that shrinks'],
  [{ md: deployment({ rollout: { after: AFTER } }) }, 'spec.rollout.after: is ignored: no member is replaced'],
  [{ md: deployment({ strategy: { type: 'OnDelete' } }) }, 'spec.strategy.type: is ignored: an apply'],
  [{ md: deployment({}, { minReadySeconds: 120 }) }, 'minReadySeconds: is ignored: a roll goes on'],
  [{ md: deployment({}, { taints: [{ key: 'a' }, { key: 'b' }] }) }, 'spec.taints: is ignored: no Node gets'],
  [{ md: deployment({}, { deletion: { nodeDrainTimeoutSeconds: 9, novel: 0 } }) }, `deletion.novel: ${UNREAD}`],
  [{ md: deployment({ novel: { a: 1, b: [false] } }) }, `spec.novel: ${UNREAD}`],
  [{ cp: controlPlane({ rolloutStrategy: { rollingUpdate: { maxSurge: 0 } } }) }, 'masters are replaced one at a time'],
  [{ cp: controlPlane({ rollout: { after: AFTER } }) }, 'spec.rollout.after: is ignored: no master'],
  [{ capi: object('Cluster', 'prod', { spec: { novel: true } }) }, `spec.novel: ${UNREAD}`],
  [{ capi: capiCluster() }, 'spec.controlPlaneEndpoint: is ignored: only data that is made from'],
  [{ cluster: awsCluster([subnetIn('a', { routeTableId: 'rtb-1' })]) }, 'subnets[0].routeTableId: is ignored: subnets'],
  [{ a: lone('a', {}, { labels: { 'node-role.kubernetes.io/gpu': '', team: 'a' } }) }, 'is ignored: no Node gets it'],
  [{ a: lone('a', { minReadySeconds: 5 }), b: lone('b', { minReadySeconds: 5 }) }, 'is ignored, here and in 1 more'],
])('a field that nothing reads is named once, with what that costs: %#', async (changes, words) => {
  expect(await ignoredIn(whole(changes), { bootstrap: BOOTSTRAP })).toEqual(containing(words));
});

test.each([
  { md: deployment({ paused: false, minReadySeconds: 0, strategy: { type: 'RollingUpdate' }, deletion: {} }) },
  {
    md: deployment({ selector: { matchLabels: { a: 'b' } } }, { nodeDrainTimeout: '0s', failureDomain: 'us-west-2a' }),
  },
  { md: deployment({}, { deletion: { nodeDrainTimeoutSeconds: 60, nodeVolumeDetachTimeoutSeconds: 0 } }) },
  { cp: controlPlane({ rollout: { after: AFTER, before: { certificatesExpiryDays: 21 } } }) },
  { md: deployment({}, { clusterName: 'prod', bootstrap: { dataSecretName: 'join' } }) },
  { cp: controlPlane({ replicas: 0 }) },
  { capi: capiCluster({ clusterNetwork: { pods: { cidrBlocks: ['10.0.0.0/16'] } } }) },
])('a field that is honoured, or that says nothing, is not named: %#', async (changes) => {
  expect(await ignoredIn(withKubeadm(changes), { cluster: { region: 'us-west-2' } })).toEqual([]);
});

const prod = withKubeadm();

test.each([
  [prod, prod.replaceAll('prod', 'test'), 'one cluster, and these name prod, test. Give each'],
  [prod, prod, 'is a second AWSCluster'],
  [yaml(REQUEST), yaml({ ...REQUEST, cluster: { ...CLUSTER, name: 'test' } }), 'these name prod, test'],
  [yaml(REQUEST), yaml({ ...REQUEST, cluster: { ...CLUSTER, region: 'eu-west-1' } }), 'cluster.region: differs'],
])("two clusters' files are refused for that alone: %#", async (a, b, words) => {
  const loading = loadManifests([a, b].map((content, index) => ({ file: `${index}.yaml`, content })));
  const problems = await problemsOf(loading, validate);
  expect(problems[0]).toContain(words);
  expect(problems.filter((problem) => !problem.includes('must describe one cluster'))).toEqual([]);
});
