import { describe, expect, test } from 'vitest';
import type { LoadedManifests } from '../../client/manifests/manifests.js';
import {
  awsCluster,
  controlPlane,
  FREE_SPEC,
  load,
  MACHINE,
  machineTemplate,
  object,
  problemsOf,
  subnetIn,
  yaml,
} from '../fixtures/manifests.js';
import { containing, validate, whole } from '../fixtures/whole-cluster.js';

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
