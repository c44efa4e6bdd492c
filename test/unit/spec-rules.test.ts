import fc from 'fast-check';
import { describe, expect, test } from 'vitest';
import { pathsOf, problemsWith } from '../fixtures/validation.js';

const root = (fields) => ({ rootVolume: { size: 8, ...fields } });
const disk = (fields) => ({ deviceName: '/dev/sdb', size: 8, ...fields });
const filters = [{ name: 'tag:Name', values: ['a'] }];
const pool = { publicIpv4Pool: 'ipv4pool-ec2-1', publicIpv4PoolFallbackOrder: 'none' };
const existing = { networkInterfaces: ['eni-1'] };
const spot = { spotMarketOptions: {} };
const proxy = { httpProxy: 'http://proxy:3128' };

/** By area: a spec that breaks one rule, the field to blame and words from the message. */
const BROKEN = {
  volumes: [
    [root({ size: 7 }), 'rootVolume.size', 'at least 8'],
    [root({ type: 'io1' }), 'rootVolume.iops', 'is required for io1'],
    [root({ type: 'io2', iops: 0 }), 'rootVolume.iops', 'is required for io1 and io2'],
    [root({ type: 'gp2', iops: 3000 }), 'rootVolume.iops', 'only for gp3, io1 and io2'],
    [root({ type: 'gp2', throughput: 125 }), 'rootVolume.throughput', 'only for gp3'],
    [root({ type: 'gp3', throughput: 124 }), 'rootVolume.throughput', 'between 125 and 2000'],
    [root({ type: 'gp3', throughput: 2001 }), 'rootVolume.throughput', 'between 125 and 2000'],
    [{ nonRootVolumes: [disk({ throughput: 125 })] }, 'nonRootVolumes[0].throughput', 'only for gp3'],
    [{ nonRootVolumes: [disk({ type: 'io1' })] }, 'nonRootVolumes[0].iops', 'is required'],
    [{ nonRootVolumes: [{ size: 8 }] }, 'nonRootVolumes[0].deviceName', 'is required'],
    [{ nonRootVolumes: [disk(), disk()] }, 'nonRootVolumes[1].deviceName', 'used twice'],
  ],
  network: [
    [{ additionalSecurityGroups: [{ id: 'sg-1', filters }] }, 'additionalSecurityGroups[0]', 'not both'],
    [{ additionalSecurityGroups: [{ id: '' }] }, 'additionalSecurityGroups[0]', 'needs id or filters'],
    [{ elasticIpPool: pool }, 'elasticIpPool', 'needs publicIP'],
    [
      { publicIP: true, elasticIpPool: { publicIpv4Pool: 'ipv4pool-ec2-1' } },
      'elasticIpPool.publicIpv4PoolFallbackOrder',
      'is required',
    ],
    [
      { publicIP: true, elasticIpPool: { publicIpv4PoolFallbackOrder: 'none' } },
      'elasticIpPool.publicIpv4Pool',
      'is required',
    ],
    [{ networkInterfaces: ['eni-1', 'eni-2', 'eni-3'] }, 'networkInterfaces', 'at most 2'],
    [{ networkInterfaces: ['eni-1', 'eni-1'] }, 'networkInterfaces[1]', 'twice'],
    [{ ...existing, publicIP: true }, 'publicIP', 'add elasticIpPool'],
    [{ ...existing, networkInterfaceType: 'efa' }, 'networkInterfaceType', 'cannot go with networkInterfaces'],
    [{ ...existing, assignPrimaryIPv6: 'enabled' }, 'assignPrimaryIPv6', 'cannot go with networkInterfaces'],
  ],
  market: [
    [{ ...spot, marketType: 'OnDemand' }, 'marketType', 'cannot go with spotMarketOptions'],
    [{ ...spot, capacityReservationId: 'cr-1' }, 'capacityReservationId', 'spot'],
    [{ marketType: 'Spot', capacityReservationId: 'cr-1' }, 'capacityReservationId', 'spot'],
    [{ ...spot, capacityReservationPreference: 'CapacityReservationsOnly' }, 'capacityReservationPreference', 'spot'],
    [{ marketType: 'CapacityBlock' }, 'capacityReservationId', 'is required'],
    [{ capacityReservationId: 'cr-1', capacityReservationPreference: 'Open' }, 'capacityReservationPreference', 'Only'],
    [{ spotMarketOptions: { maxPrice: '$1' } }, 'spotMarketOptions.maxPrice', 'a price'],
  ],
  placement: [
    [{ placementGroupPartition: 1 }, 'placementGroupPartition', 'needs placementGroupName'],
    [{ placementGroupName: 'a', placementGroupPartition: 8 }, 'placementGroupPartition', 'at most 7'],
    [{ hostID: 'h-1' }, 'hostID', 'needs tenancy: host'],
    [{ hostAffinity: 'host', tenancy: 'dedicated' }, 'hostAffinity', 'needs tenancy: host'],
    [{ dynamicHostAllocation: {} }, 'dynamicHostAllocation', 'needs tenancy: host'],
  ],
  bootstrap: [
    [{ ignition: { version: '3.0', proxy } }, 'ignition.proxy', '3.1 or later'],
    [{ ignition: { version: '2.3', tls: {} } }, 'ignition.tls', '3.1 or later'],
    [{ ignition: { proxy: { httpsProxy: 'proxy:3128' } } }, 'ignition.proxy.httpsProxy', 'URL'],
    [{ ignition: { proxy: { noProxy: ['a,b'] } } }, 'ignition.proxy.noProxy[0]', 'one domain'],
    [{ ignition: { tls: { certificateAuthorities: ['ca.pem'] } } }, 'ignition.tls.certificateAuthorities[0]', 'URL'],
    [{ ignition: {}, cloudInit: { insecureSkipSecretsManager: true } }, 'cloudInit', 'cannot go with ignition'],
    [
      { cloudInit: { insecureSkipSecretsManager: true, secureSecretsBackend: 'secrets-manager' } },
      'cloudInit.secureSecretsBackend',
      'remove one',
    ],
  ],
  metadata: [
    [
      { instanceMetadataOptions: { instanceMetadataTags: 'enabled' } },
      'instanceMetadataOptions.instanceMetadataTags',
      '"/"',
    ],
    [{ instanceMetadataOptions: { httpEndpoint: 'disabled' } }, 'instanceMetadataOptions.httpEndpoint', 'user data'],
  ],
  existingInstance: [
    [{ providerID: 'aws:///us-west-2a/i-1' }, 'providerID', 'set adopt: true'],
    [{ instanceID: 'i-1' }, 'instanceID', 'set adopt: true'],
  ],
};

/** These cannot be mixed with the rest, since host tenancy bears on two areas. */
const BROKEN_ON_A_HOST = [
  [{ tenancy: 'host', ...spot }, 'tenancy', 'spot'],
  [{ tenancy: 'host', hostID: 'h-1', dynamicHostAllocation: {} }, 'dynamicHostAllocation', 'cannot go with hostID'],
  [{ tenancy: 'host', hostAffinity: 'default', dynamicHostAllocation: {} }, 'hostAffinity', 'must be host'],
];

describe('a spec that breaks a rule', () => {
  test.each([...Object.values(BROKEN).flat(), ...BROKEN_ON_A_HOST])('%j is refused at %s', (spec, path, words) => {
    const problems = problemsWith({ spec });
    expect(pathsOf(problems)).toEqual([`spec.${path}`]);
    expect(problems[0]).toContain(words);
  });

  test('has every broken rule reported together', () => {
    const oneOrNoneOfEach = Object.values(BROKEN).map((cases) => fc.subarray(cases, { maxLength: 1 }));
    fc.assert(
      fc.property(fc.tuple(...oneOrNoneOfEach), (chosen) => {
        const spec = Object.assign({}, ...chosen.flat().map(([fields]) => fields));
        const expected = chosen.flat().map(([, path]) => `spec.${path}`);
        expect(pathsOf(problemsWith({ spec })).sort()).toEqual(expected.sort());
      }),
      { numRuns: 300 },
    );
  });

  test('is not refused when the machine is adopted, since nothing is launched', () => {
    const spec = { instanceID: 'i-1', hostAffinity: 'host', instanceMetadataOptions: { httpEndpoint: 'disabled' } };
    expect(problemsWith({ spec, adopt: true, bootstrap: undefined })).toEqual([]);
  });
});

describe('what CAPA accepts', () => {
  test.each([
    root({ deviceName: '/dev/xvda', type: 'gp3', iops: 3000, throughput: 2000 }),
    root({ type: 'gp2', iops: 0 }),
    root({ encrypted: false, encryptionKey: 'alias/disks' }),
    { ami: { id: 'ami-1', eksLookupType: 'AmazonLinux2023' } },
    { subnet: { id: 'subnet-1', filters } },
    { subnet: {}, cloudInit: {}, cpuOptions: {}, additionalSecurityGroups: [], privateDnsName: {} },
    { ignition: { version: '3.2', storageType: 'UnencryptedUserData', proxy, tls: {} }, cloudInit: {} },
    { ignition: { proxy: { noProxy: ['*', '.svc', '10.0.0.0/16', 'fd00::/8', '[::1]:443', 'example.com:80'] } } },
    { cloudInit: { secureSecretsBackend: 'secrets-manager', secretPrefix: 'aws.cluster.x-k8s.io/a', secretCount: 2 } },
    { spotMarketOptions: { maxPrice: '' }, capacityReservationPreference: '' },
    { marketType: 'CapacityBlock', capacityReservationId: 'cr-1' },
    { hostAffinity: 'default' },
    { tenancy: 'host', hostAffinity: 'host', dynamicHostAllocation: { tags: { team: 'a' } } },
    { ...existing, publicIP: false, networkInterfaceType: 'interface' },
    { securityGroupOverrides: { bastion: 'sg-1', 'apiserver-lb': 'sg-2', 'node-eks-additional': 'sg-3' } },
    {
      instanceType: 'u-6tb1.metal',
      sshKeyName: 'my key',
      iamInstanceProfile: 'nodes.cluster-api-provider-aws.sigs.k8s.io',
    },
  ])('%j is accepted', (spec) => {
    expect(problemsWith({ spec })).toEqual([]);
  });

  test('an Ignition machine may carry the secret store that CAPA fills in by default', () => {
    const bootstrap = { format: 'ignition', sealed: 'sealed' };
    const withStore = (secureSecretsBackend) =>
      problemsWith({ bootstrap, spec: { cloudInit: { secureSecretsBackend } } });
    expect(withStore('secrets-manager')).toEqual([]);
    expect(withStore('ssm-parameter-store')).toEqual(['spec.cloudInit: cannot go with bootstrap.format ignition']);
  });
});
