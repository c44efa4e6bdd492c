import fc from 'fast-check';
import { describe, expect, test } from 'vitest';
import { requestSchemas } from '../../contract/schemas/requests.js';
import { specSchema } from '../../contract/schemas/spec.js';
import { parseRequest } from '../../contract/validation/index.js';
import { CLUSTER, pathsOf, problemsIn, problemsWith, requestWith } from '../fixtures/validation.js';

const adopting = { adopt: true, bootstrap: undefined };
const manyTags = (count, prefix = 'k') =>
  Object.fromEntries(Array.from({ length: count }, (_, index) => [`${prefix}${index}`, '']));

describe('a request', () => {
  test.each([
    [{ spec: { instanceType: undefined } }, 'spec.instanceType: is required'],
    [{ spec: { ami: {} } }, 'spec.ami.id: is required, unless kubernetesVersion is set to look an image up'],
    [{ cluster: { subnets: [] } }, 'spec.subnet: is required when cluster.subnets is empty'],
    [{ spec: { instancetype: 'm5.large' } }, 'spec.instancetype: unknown field; did you mean "instanceType"?'],
    [{ spec: { rootVolume: { size: 8, typ: 'gp3' } } }, 'spec.rootVolume.typ: unknown field; did you mean "type"?'],
    [{ spec: { publicIP: 'true' } }, 'spec.publicIP: must be true or false'],
    [{ spec: { tenancy: 'shared' } }, 'spec.tenancy: must be one of default, dedicated, host'],
    [
      { spec: { imageLookupFormat: '{{.Arch}}' } },
      'spec.imageLookupFormat: may use only {{.BaseOS}} and {{.K8sVersion}}',
    ],
    [{ spec: { subnet: { filters: [{ name: 'a', values: [] }] } } }, 'spec.subnet.filters[0].values: cannot be empty'],
    [{ bootstrap: undefined }, 'bootstrap: is required'],
    [{ bootstrap: { format: 'ignition' } }, 'bootstrap: needs exactly one of text, sealed, s3Uri and insecureText'],
    [{ bootstrap: { format: 'ignition', text: '' } }, 'bootstrap.text: is empty'],
    [
      { spec: { ignition: {} }, bootstrap: { format: 'cloud-init', text: 'a' } },
      'spec.ignition: cannot go with bootstrap.format cloud-init',
    ],
    [
      { spec: { ignition: {} }, cluster: { s3Bucket: undefined } },
      "cluster.s3Bucket: is required to store this machine's bootstrap data",
    ],
    [
      { cluster: { s3Bucket: { name: 'data', presignedURLDuration: '169h' } } },
      'cluster.s3Bucket.presignedURLDuration: must be between 1s and 168h',
    ],
    [{ timeouts: { ready: '10' } }, 'timeouts.ready: must be a duration such as 90s, 10m or 1h30m'],
    [adopting, 'adopt: needs spec.providerID or spec.instanceID'],
    [{ adopt: true, spec: { instanceID: 'i-1' } }, 'bootstrap: cannot go with adopt: the instance has already booted'],
    [{ ...adopting, spec: { instanceID: 'i-1' }, fallbacks: [{}] }, 'fallbacks: cannot go with adopt'],
    [
      { ...adopting, spec: { instanceID: 'i-1', providerID: 'aws:///us-west-2a/i-11' } },
      'spec.instanceID: differs from providerID',
    ],
    [{ fallbacks: Array(21).fill({}) }, 'fallbacks: must be at most 20 items'],
    [{ fallbacks: [{}, { subnet: {} }] }, 'fallbacks[1].subnet: needs id or filters'],
    [
      { spec: { networkInterfaces: ['eni-1'] }, fallbacks: [{ subnet: { id: 'subnet-2' } }] },
      'fallbacks[0].subnet: cannot go with spec.networkInterfaces',
    ],
    [
      { spec: { capacityReservationId: 'cr-1' }, fallbacks: [{ marketType: 'Spot' }] },
      'fallbacks[0]: with this fallback, spec.capacityReservationId cannot go with a spot instance',
    ],
  ])('with %j is refused', (changes, problem) => {
    expect(problemsWith(changes)).toEqual([problem]);
  });

  test('has faults of shape and of combination, in all its parts, reported together', () => {
    const problems = problemsWith({
      name: 'M0',
      cluster: { region: 'mars' },
      spec: { publicIP: 1, hostID: 'h-1', colour: 'red', rootVolume: { size: 8, type: 'io1' } },
      bootstrap: { format: 'cloud-init', ttl: 'soon' },
    });
    expect(pathsOf(problems).sort()).toEqual([
      'bootstrap',
      'bootstrap.ttl',
      'cluster.region',
      'name',
      'spec.colour',
      'spec.hostID',
      'spec.publicIP',
      'spec.rootVolume.iops',
    ]);
  });

  test('needs no Kubernetes version for a lookup that does not use one', () => {
    expect(problemsWith({ spec: { ami: {}, imageLookupFormat: 'rhcos-*' } })).toEqual([]);
  });

  test('reads null and an empty string as absent, except for an SSH key and a tag value', () => {
    const spec = { tenancy: '', subnet: null, sshKeyName: '', additionalTags: { empty: '' } };
    expect(parseRequest('createMachine', requestWith({ spec, fallbacks: null }))).toStrictEqual(
      requestWith({ spec: { sshKeyName: '', additionalTags: { empty: '' } } }),
    );
  });

  test('of many machines places each problem at its machine, and a shared one once', () => {
    const { cluster, bootstrap, ...machine } = requestWith({ spec: { ignition: {} } });
    const machines = [machine, { ...machine, spec: { ...machine.spec, hostID: 'h-1' } }];
    const request = { cluster: { ...cluster, s3Bucket: undefined }, bootstrap, machines };
    expect(pathsOf(problemsIn(request, 'createMachines'))).toEqual([
      'cluster.s3Bucket',
      'machines[1].name',
      'machines[1].spec.hostID',
    ]);
  });
});

describe('hostile input', () => {
  test('that is any JSON at all is refused with problems, never a crash', () => {
    fc.assert(
      fc.property(fc.constantFrom(...Object.keys(requestSchemas)), fc.jsonValue(), (workflow, input) => {
        expect(problemsIn(input, workflow)).not.toEqual([]);
      }),
    );
  });

  test('in one field of the spec is blamed on the spec, or accepted', () => {
    const field = fc.constantFrom(...Object.keys(specSchema.shape));
    fc.assert(
      fc.property(field, fc.jsonValue({ maxDepth: 2 }), (name, value) => {
        const elsewhere = problemsWith({ spec: { [name]: value } }).filter((problem) => !problem.startsWith('spec.'));
        expect(elsewhere).toEqual([]);
      }),
      { numRuns: 300 },
    );
  });

  // A pattern that backtracked over a megabyte would outlast the test's time limit many times over.
  test('of a megabyte in a field with a pattern is refused', () => {
    const long = (start, repeated) => `${start}${repeated.repeat(1_000_000 / repeated.length)} \n`;
    const spec = {
      ignition: { proxy: { httpProxy: long('http://', 'a') } },
      providerID: long('aws://', '/i-a'),
      sshKeyName: long('a', 'a '),
      instanceType: long('m5.', 'a'),
    };
    const problems = problemsWith({ spec, name: long('a', 'a-'), timeouts: { ready: long('', '1.1') } });
    expect(new Set(pathsOf(problems)).size).toBe(6);
    expect(problems.join().length).toBeLessThan(2000);
  });
});

describe('tags', () => {
  test.each([
    [{ '': 'a' }, 'cannot be empty'],
    [{ ['k'.repeat(129)]: 'a' }, 'at most 128'],
    [{ k: 'v'.repeat(257) }, 'at most 256'],
    [{ k: 1 }, 'must be a string'],
    [{ 'AWS:k': 'a' }, 'reserved by AWS'],
    [{ 'Millwright/cluster': 'other' }, 'reserved by the engine'],
  ])('like %j are refused wherever tags go', (tags, words) => {
    const spec = { additionalTags: tags, tenancy: 'host', dynamicHostAllocation: { tags } };
    expect(problemsWith({ cluster: { additionalTags: tags }, spec })).toEqual(
      Array(3).fill(expect.stringContaining(words)),
    );
  });

  test('may be as long as EC2 allows', () => {
    expect(problemsWith({ spec: { additionalTags: { ['k'.repeat(128)]: 'v'.repeat(256) } } })).toEqual([]);
  });

  test("number 40 at most, the cluster's and the machine's together", () => {
    const withTags = (additionalTags) =>
      problemsWith({ cluster: { additionalTags: manyTags(30) }, spec: { additionalTags } });
    expect(withTags(manyTags(10, 'own'))).toEqual([]);
    expect(withTags({ ...manyTags(40), Name: 'replaced' })).toEqual([]);
    expect(withTags(manyTags(12, 'own'))).toEqual([expect.stringMatching(/^spec.additionalTags: has 2 too many/)]);
  });

  test('number 43 at most on an allocated host', () => {
    const withTags = (tags) => problemsWith({ spec: { tenancy: 'host', dynamicHostAllocation: { tags } } });
    expect(withTags(manyTags(43))).toEqual([]);
    expect(withTags(manyTags(44))).toEqual([expect.stringMatching(/^spec.dynamicHostAllocation.tags: has 1 too many/)]);
  });
});

test.each(['cn-northwest-1', 'us-gov-west-1', 'eusc-de-east-1', 'us-isob-east-1'])('%s is a region', (region) => {
  expect(problemsIn({ cluster: { ...CLUSTER, region } }, 'deleteCluster')).toEqual([]);
});

test.each([
  ['s3://data', true],
  ['s3://data/etcd', true],
  ['s3://data-etcd/data', false],
])('snapshots in %s are refused as being in the bucket for bootstrap data: %s', (s3Uri, isRefused) => {
  const parse = () => parseRequest('snapshotCluster', { cluster: { ...CLUSTER, snapshots: { s3Uri } } });
  if (isRefused) expect(parse).toThrow('must not be in cluster.s3Bucket');
  else expect(parse).not.toThrow();
});
