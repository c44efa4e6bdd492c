import { describe, expect, test } from 'vitest';
import type { LoadedManifests } from '../../client/manifests/manifests.js';
import { describeProblem } from '../../client/manifests/problems.js';
import {
  awsCluster,
  BOOTSTRAP,
  CLUSTER,
  FREE_SPEC,
  load,
  MACHINE,
  object,
  problemsOf,
  SPEC,
  subnetIn,
  yaml,
} from '../fixtures/manifests.js';
import { containing, desired, validate, whole } from '../fixtures/whole-cluster.js';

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
