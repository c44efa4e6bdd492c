import fc from 'fast-check';
import { describe, expect, test } from 'vitest';
import { settingsFor } from '../../model/fields.js';
import { planMachine } from '../../planning/changes.js';
import { fieldsOf } from '../../planning/fields.js';
import { differencesOf, launchDigestOf } from '../../planning/launch-form.js';
import { spreadOver } from '../../planning/spread.js';

// Each aspect of a launch has its possible values, and each value the ways to write it. The first is the plainest.

const [SDF, SDG] = [
  { deviceName: '/dev/sdf', size: 20, type: 'gp3' },
  { deviceName: '/dev/sdg', size: 30 },
];
const KEY = 'arn:aws:kms:us-east-1:123456789012:key/1';
const MANY = Array.from({ length: 24 }, (_, index) => ({
  deviceName: `/dev/xvdb${index}x`,
  size: 8,
  encryptionKey: KEY,
}));
const inCluster = (cluster: object) => ({ cluster });

const ASPECTS: Record<string, object[][]> = {
  type: [[{ instanceType: 'm5.large' }], [{ instanceType: 'm5.xlarge' }]],
  image: [
    [{ ami: { id: 'ami-1' } }, { ami: { id: 'ami-1', eksLookupType: 'AmazonLinux' }, imageLookupBaseOS: 'flatcar' }],
    [{ ami: { id: 'ami-2' } }, { ami: { id: 'ami-2' }, ...inCluster({ imageLookupOrg: 'self' }) }],
    [{}, { ami: {} }, { imageLookupBaseOS: 'ubuntu-24.04' }, inCluster({ imageLookupOrg: '819546954734' })],
    [{ imageLookupOrg: 'self' }, inCluster({ imageLookupOrg: 'self' })],
    [
      inCluster({ imageLookupBaseOS: 'flatcar' }),
      { imageLookupBaseOS: 'flatcar', ...inCluster({ imageLookupBaseOS: 'x' }) },
    ],
    [
      { imageLookupFormat: 'a-{{.K8sVersion}}' },
      { imageLookupFormat: 'a-{{ .K8sVersion }}', imageLookupBaseOS: 'unused' },
    ],
    [
      { ami: { eksLookupType: 'AmazonLinux2023' } },
      { ami: { eksLookupType: 'AmazonLinux2023' }, imageLookupOrg: 'self' },
    ],
  ],
  key: [
    [{}, { sshKeyName: '' }, { sshKeyName: '', ...inCluster({ sshKeyName: 'one' }) }],
    [{ sshKeyName: 'one' }, inCluster({ sshKeyName: 'one' })],
    [inCluster({ sshKeyName: 'two' })],
  ],
  profile: [
    [{}],
    [{ iamInstanceProfile: 'p' }, { iamInstanceProfile: 'arn:aws:iam::123456789012:instance-profile/a/p' }],
  ],
  root: [
    [{}],
    [{ rootVolume: { size: 40 } }, { rootVolume: { size: 40, encrypted: true, iops: 0, deviceName: '/dev/sda1' } }],
    [{ rootVolume: { size: 40, encrypted: false } }],
    [{ rootVolume: { size: 40, type: 'gp3' } }, { rootVolume: { size: 40, type: 'gp3', iops: 3000, throughput: 125 } }],
    [{ rootVolume: { size: 40, type: 'gp3', iops: 4000 } }],
    [
      { rootVolume: { size: 40, encryptionKey: KEY } },
      { rootVolume: { size: 40, encryptionKey: KEY, encrypted: false } },
    ],
  ],
  volumes: [
    [{}, { nonRootVolumes: [] }],
    [{ nonRootVolumes: [SDF] }, { nonRootVolumes: [{ ...SDF, deviceName: 'sdf', throughput: 125 }] }],
    [{ nonRootVolumes: [SDF, SDG] }, { nonRootVolumes: [{ ...SDG, type: 'gp2', encrypted: true }, SDF] }],
    [{ nonRootVolumes: [SDF, { ...SDG, size: 31 }] }],
    [{ nonRootVolumes: MANY }, { nonRootVolumes: MANY.toReversed() }],
  ],
  market: [
    [{}, { marketType: 'OnDemand' }, { capacityReservationPreference: 'Open' }],
    [{ capacityReservationPreference: 'None' }],
    [
      { capacityReservationId: 'cr-1' },
      { capacityReservationId: 'cr-1', capacityReservationPreference: 'CapacityReservationsOnly' },
    ],
    [{ marketType: 'Spot' }, { spotMarketOptions: {} }],
    [{ spotMarketOptions: { maxPrice: '0.25' } }, { marketType: 'Spot', spotMarketOptions: { maxPrice: '.250' } }],
  ],
  network: [
    [{}, { publicIP: false, networkInterfaceType: 'interface', assignPrimaryIPv6: 'disabled' }],
    [{ publicIP: true }],
    [{ publicIP: true, elasticIpPool: {} }],
    [{ networkInterfaceType: 'efa' }],
  ],
  names: [
    [{}, { privateDnsName: { hostnameType: 'ip-name', enableResourceNameDnsARecord: false } }],
    [{ privateDnsName: { hostnameType: 'resource-name' } }],
  ],
  processor: [
    [{}, { cpuOptions: { confidentialCompute: 'Disabled', nestedVirtualization: 'disabled' } }],
    [{ cpuOptions: { nestedVirtualization: 'enabled' } }],
  ],
  placement: [
    [{}, { tenancy: 'default', hostAffinity: 'default' }],
    [{ tenancy: 'dedicated' }],
    [{ placementGroupName: 'g' }],
  ],
  store: [
    [{}, { cloudInit: { secureSecretsBackend: 'secrets-manager', insecureSkipSecretsManager: false, secretCount: 2 } }],
    [{ cloudInit: { secureSecretsBackend: 's3' } }],
  ],
};

type Choice = { value: number; wording: number };
const choices = fc.record(
  Object.fromEntries(Object.keys(ASPECTS).map((aspect) => [aspect, fc.record({ value: fc.nat(), wording: fc.nat() })])),
);

function requestOf(chosen: Record<string, Choice>) {
  const parts = Object.entries(chosen).map(([aspect, { value, wording }]) => {
    const wordings = ASPECTS[aspect][value % ASPECTS[aspect].length];
    return wordings[wording % wordings.length];
  });
  const { cluster: _, ...spec } = Object.assign({}, ...parts);
  const cluster = Object.assign({ name: 'c', region: 'us-east-1' }, ...parts.map((part) => part.cluster));
  const request = { name: 'm', role: 'node', kubernetesVersion: 'v1.33.0', cluster, spec };
  return { ...request, fields: fieldsOf(request), launchDigest: launchDigestOf(request) };
}

/** What a plan does with a machine, and with a pool, that `earlier` made. */
function outcomesOf(earlier, wanted) {
  const applied = { fields: earlier.fields, settings: settingsFor(earlier, []) };
  const { action } = planMachine(wanted, {
    incarnation: { id: 'one', stage: 'established', resources: [], cluster: earlier.cluster, applied },
    instance: { interfaces: [], facts: { launchDigest: earlier.launchDigest } },
    applied,
    wanted: settingsFor(wanted, []),
    drift: [],
  });
  return { action, keepsRevision: earlier.launchDigest === wanted.launchDigest };
}

test('no rewording of a request changes its plan', () => {
  const property = fc.property(choices, choices, (first, other) => {
    const reworded = Object.fromEntries(
      Object.keys(first).map((aspect) => [aspect, { ...other[aspect], value: first[aspect].value }]),
    );
    expect(outcomesOf(requestOf(first), requestOf(reworded))).toEqual({ action: 'none', keepsRevision: true });
  });
  fc.assert(property, { numRuns: 1000 });
});

test('every change to the launch does, however the rest is worded', () => {
  const property = fc.property(choices, choices, fc.constantFrom(...Object.keys(ASPECTS)), (first, other, changed) => {
    const { length } = ASPECTS[changed];
    fc.pre(first[changed].value % length !== other[changed].value % length);
    const second = Object.keys(first).map((aspect) => [
      aspect,
      { ...other[aspect], ...(aspect !== changed && { value: first[aspect].value }) },
    ]);
    expect(outcomesOf(requestOf(first), requestOf(Object.fromEntries(second)))).toEqual({
      action: 'replace',
      keepsRevision: false,
    });
  });
  fc.assert(property, { numRuns: 1000 });
});

test('a launch digest is stored in tags, so it never changes', () => {
  const last = Object.entries(ASPECTS).map(([aspect, values]) => [aspect, { value: values.length - 1, wording: 0 }]);
  expect(requestOf(Object.fromEntries(last)).launchDigest).toBe('v2:533b51d480fbbfc58a0584fa6176ff23');
});

test.each([
  [{ rootVolume: { size: 40, encrypted: true } }, { 'spec.rootVolume.encrypted': false }],
  [{ rootVolume: { size: 40 }, publicIP: false }, { 'spec.publicIP': true }],
])('a default that is written out, as in %j, replaces an instance that has %j', (spec, shown) => {
  const [earlier, wanted] = [{ rootVolume: { size: 40 } }, spec].map((each) => ({
    cluster: {},
    fields: fieldsOf({ cluster: {}, role: 'node', spec: each }),
  }));
  expect(differencesOf(earlier, wanted, { shown }).replacing.map(({ path }) => path)).toEqual(Object.keys(shown));
});

describe('a spread', () => {
  const spread = (zones: string, placed: string, { mayMove = true } = {}) => {
    const seats = [...placed].map((zone, zoneIndex) => ({
      name: `m${zoneIndex}`,
      zoneIndex,
      zone: zone === '?' ? undefined : zone,
      mayMove: mayMove || zone === '?',
    }));
    const chosen = spreadOver([...zones], seats);
    return seats.map(({ name }) => chosen.get(name)).join('');
  };

  test.each([
    ['abc', '???', 'abc'],
    ['abcd', 'bcd', 'bcd'],
    ['ac', 'abc', 'acc'],
    ['abc', 'aba', 'abc'],
    ['abcd', 'bcd??', 'bcdda'],
  ])('over %s takes %s to %s', (zones, placed, expected) => {
    expect(spread(zones, placed)).toBe(expected);
  });

  test('leaves alone what a fallback has placed, while the subnets stay as they are', () => {
    expect(spread('abc', 'aac', { mayMove: false })).toBe('aac');
  });

  test('is as even as can be, moves as few as can be, and holds while its moves are made', () => {
    const letters = [...'abcde'];
    const placements = fc.array(fc.constantFrom(...letters, '?'), { minLength: 1, maxLength: 7 });
    const property = fc.property(
      fc.subarray(letters, { minLength: 1 }),
      placements,
      fc.nat(6),
      (zones, placed, made) => {
        const after = [...spread(zones.join(''), placed.join(''))];
        const countsIn = (some) => zones.map((zone) => some.filter((other) => other === zone).length);
        const counts = countsIn(after).sort((a, b) => b - a);
        expect(counts[0] - counts.at(-1)).toBeLessThanOrEqual(1);

        const mostThatCanStay = countsIn(placed)
          .sort((a, b) => b - a)
          .reduce((sum, had, index) => sum + Math.min(had, counts[index]), 0);
        expect(after.filter((zone, index) => zone === placed[index])).toHaveLength(mostThatCanStay);

        const midway = [...after.slice(0, made), ...placed.slice(made)];
        expect(spread(zones.join(''), midway.join('')).slice(0, made)).toBe(after.slice(0, made).join(''));
      },
    );
    fc.assert(property, { numRuns: 2000 });
  });
});
