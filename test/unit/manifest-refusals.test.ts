import { describe, expect, test } from 'vitest';
import {
  awsCluster,
  BOOTSTRAP,
  CLUSTER,
  load,
  MACHINE,
  machineTemplate,
  object,
  problemsOf,
  SPEC,
  yaml,
} from '../fixtures/manifests.js';
import { containing, desired, validate } from '../fixtures/whole-cluster.js';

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
