import { createHash } from 'node:crypto';
import fc from 'fast-check';
import { expect, test } from 'vitest';
import { specDigest } from '../../planning/digest.js';

const BASE = { instanceType: 'm5.large', ami: { id: 'ami-1' } };
const digestWith = (changes) => specDigest('node', { ...BASE, ...changes });

// Digests are kept in tags. If one of these changes, every repeated create of a live machine becomes a Conflict.
test.each([
  [
    'node',
    BASE,
    '["node",[["ami",[["id","ami-1"]]],["instanceType","m5.large"]]]',
    'v1:1c12b6e8c2b54de026642e97eadc49ac',
  ],
  ['node', {}, '["node",null]', 'v1:c11b416a9606f3f9414ee6548b1a9b40'],
  [
    'control-plane',
    { providerID: 'aws:///us-west-2a/i-1' },
    '["control-plane",[["instanceID","i-1"]]]',
    'v1:f6fd39ce08414fe9f9f0106b80bb0e0e',
  ],
  [
    'node',
    { spotMarketOptions: {}, sshKeyName: '', publicIP: true, elasticIpPool: {}, additionalTags: { é: '', Z: 'z' } },
    '["node",[["additionalTags",[["Z","z"],["é",""]]],["elasticIpPool",[]],["marketType","Spot"],["publicIP",true],["sshKeyName",""]]]',
    'v1:a61f8309a1ca1521a7e5df8ca1cba68b',
  ],
  [
    'node',
    { tenancy: 'host', dynamicHostAllocation: {}, nonRootVolumes: [{ size: 8, deviceName: 'b' }] },
    '["node",[["dynamicHostAllocation",[]],["hostAffinity","host"],["nonRootVolumes",[[["deviceName","b"],["size",8]]]],["tenancy","host"]]]',
    'v1:e8b60de7cf7c2f20587469332242f7f4',
  ],
])('the digest of a %s with %j never changes', (role, spec, hashed, digest) => {
  expect(specDigest(role, spec)).toBe(digest);
  expect(digest).toBe(`v1:${createHash('sha256').update(hashed).digest('hex').slice(0, 32)}`);
});

const SAYING_NOTHING = Object.entries({
  additionalSecurityGroups: [],
  additionalTags: {},
  assignPrimaryIPv6: 'disabled',
  cloudInit: {
    insecureSkipSecretsManager: false,
    secureSecretsBackend: 'secrets-manager',
    secretPrefix: 'a',
    secretCount: 2,
  },
  cpuOptions: {},
  hostAffinity: 'default',
  ignition: { storageType: 'ClusterObjectStore', tls: { certificateAuthorities: [] } },
  instanceMetadataOptions: {
    httpEndpoint: 'enabled',
    httpProtocolIpv6: 'disabled',
    httpPutResponseHopLimit: 1,
    httpTokens: 'required',
    instanceMetadataTags: 'disabled',
  },
  marketType: 'OnDemand',
  networkInterfaceType: 'interface',
  subnet: { filters: [] },
  tenancy: 'default',
  uncompressedUserData: true,
});

test('defaults, empty parts and the order of fields do not change it', () => {
  fc.assert(
    fc.property(fc.shuffledSubarray(SAYING_NOTHING), (fields) => {
      const spec = Object.fromEntries([...fields, ...Object.entries(BASE).reverse()]);
      expect(specDigest('node', spec)).toBe(digestWith({}));
    }),
  );
});

test.each([
  [{ spotMarketOptions: {} }, { marketType: 'Spot' }],
  [{ instanceID: 'i-1' }, { providerID: 'aws:///us-west-2a/i-1' }],
  [{ dynamicHostAllocation: {} }, { dynamicHostAllocation: { tags: {} }, hostAffinity: 'host' }],
  [{ rootVolume: { size: 8 } }, { rootVolume: { size: 8, iops: 0, throughput: 0, deviceName: '/dev/xvda' } }],
  [{ nonRootVolumes: [{ size: 8 }] }, { nonRootVolumes: [{ size: 8, iops: 0, throughput: 0 }] }],
])('%j means the same as %j', (one, other) => {
  expect(digestWith(one)).toBe(digestWith(other));
});

test('whatever changes the machine changes it', () => {
  const digests = [
    {},
    { instanceType: 'm5.xlarge' },
    { sshKeyName: '' },
    { publicIP: false },
    { elasticIpPool: {} },
    { dynamicHostAllocation: {} },
    { spotMarketOptions: {} },
    { uncompressedUserData: false },
    { instanceMetadataOptions: { httpTokens: 'optional' } },
    { additionalTags: { tenancy: 'default' } },
    { additionalTags: { providerID: '' } },
    { networkInterfaces: ['eni-1', 'eni-2'] },
    { networkInterfaces: ['eni-2', 'eni-1'] },
  ].map(digestWith);
  expect(new Set([...digests, specDigest('control-plane', BASE)]).size).toBe(digests.length + 1);
});
