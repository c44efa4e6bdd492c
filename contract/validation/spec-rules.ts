import { marketOf } from '../spec.js';
import type { Problem } from '../core/failures.js';
import type { ResourceReference } from '../schemas/common.js';
import type { MachineSpec, Volume } from '../schemas/spec.js';

/** A rule is broken when its first element is truthy. */
export type Rule = [broken: unknown, path: string, message: string];

export function brokenRules(rules: Rule[]): Problem[] {
  return rules.filter(([broken]) => broken).map(([, path, message]) => ({ path, message }));
}

/** The combinations that CAPA or EC2 refuses. Paths are relative to the spec. */
export function specRuleProblems(spec: MachineSpec): Problem[] {
  const areas = [volumeRules, networkRules, marketRules, placementRules, bootstrapRules, metadataRules];
  return brokenRules(areas.flatMap((rulesFor) => rulesFor(spec)));
}

function volumeRules({ rootVolume, nonRootVolumes = [] }: MachineSpec): Rule[] {
  const rulesFor = (path: string, { type, iops, throughput }: Volume): Rule[] => [
    [(type === 'io1' || type === 'io2') && !iops, `${path}.iops`, 'is required for io1 and io2 volumes'],
    [iops && type && !['gp3', 'io1', 'io2'].includes(type), `${path}.iops`, 'is only for gp3, io1 and io2 volumes'],
    [throughput && type !== 'gp3', `${path}.throughput`, 'is only for gp3 volumes'],
    [
      type === 'gp3' && throughput && (throughput < 125 || throughput > 2000),
      `${path}.throughput`,
      'must be between 125 and 2000 (MiB/s)',
    ],
  ];
  const devices = nonRootVolumes.map(({ deviceName }) => deviceName);
  return [
    ...(rootVolume ? rulesFor('rootVolume', rootVolume) : []),
    ...nonRootVolumes.flatMap((volume, index): Rule[] => {
      const path = `nonRootVolumes[${index}]`;
      return [
        ...rulesFor(path, volume),
        [!volume.deviceName, `${path}.deviceName`, 'is required'],
        [volume.deviceName && devices.indexOf(volume.deviceName) < index, `${path}.deviceName`, 'is used twice'],
      ];
    }),
  ];
}

function networkRules(spec: MachineSpec): Rule[] {
  const { elasticIpPool: pool, networkInterfaces: interfaces = [] } = spec;
  const { publicIpv4Pool: poolId, publicIpv4PoolFallbackOrder: order } = pool ?? {};
  const existing = interfaces.length > 0;
  const onlyForNew = 'cannot go with networkInterfaces, which the engine attaches as they are';
  const groupRules = ({ id, filters }: ResourceReference, index: number): Rule => [
    Boolean(id) === Boolean(filters?.length),
    `additionalSecurityGroups[${index}]`,
    id ? 'needs either id or filters, not both' : 'needs id or filters',
  ];
  return [
    ...(spec.additionalSecurityGroups ?? []).map(groupRules),
    [pool && !spec.publicIP, 'elasticIpPool', 'needs publicIP: true'],
    [poolId && !order, 'elasticIpPool.publicIpv4PoolFallbackOrder', 'is required with publicIpv4Pool'],
    [order && !poolId, 'elasticIpPool.publicIpv4Pool', 'is required with publicIpv4PoolFallbackOrder'],
    [interfaces.length === 2 && interfaces[0] === interfaces[1], 'networkInterfaces[1]', 'is listed twice'],
    [existing && spec.publicIP && !pool, 'publicIP', `${onlyForNew}; add elasticIpPool to get an address`],
    [existing && spec.networkInterfaceType === 'efa', 'networkInterfaceType', onlyForNew],
    [existing && spec.assignPrimaryIPv6 === 'enabled', 'assignPrimaryIPv6', onlyForNew],
  ];
}

function marketRules(spec: MachineSpec): Rule[] {
  const { capacityReservationId: reservation, capacityReservationPreference: preference } = spec;
  const market = marketOf(spec);
  const spot = market === 'Spot' || spec.spotMarketOptions;
  const reservedOnly = preference === 'CapacityReservationsOnly';
  return [
    [spec.spotMarketOptions && market !== 'Spot', 'marketType', `${market} cannot go with spotMarketOptions`],
    [spot && reservation, 'capacityReservationId', 'cannot go with a spot instance'],
    [spot && reservedOnly, 'capacityReservationPreference', 'CapacityReservationsOnly cannot go with a spot instance'],
    [spot && spec.tenancy === 'host', 'tenancy', 'host cannot go with a spot instance'],
    [market === 'CapacityBlock' && !reservation, 'capacityReservationId', 'is required for a CapacityBlock'],
    [
      reservation && preference && !reservedOnly,
      'capacityReservationPreference',
      'must be CapacityReservationsOnly, or left out, when capacityReservationId is set',
    ],
  ];
}

function placementRules(spec: MachineSpec): Rule[] {
  const notOnHost = spec.tenancy !== 'host';
  return [
    [spec.placementGroupPartition && !spec.placementGroupName, 'placementGroupPartition', 'needs placementGroupName'],
    [spec.hostID && notOnHost, 'hostID', 'needs tenancy: host'],
    [spec.hostAffinity === 'host' && notOnHost, 'hostAffinity', 'needs tenancy: host'],
    [spec.dynamicHostAllocation && notOnHost, 'dynamicHostAllocation', 'needs tenancy: host'],
    [spec.hostID && spec.dynamicHostAllocation, 'dynamicHostAllocation', 'cannot go with hostID'],
    [
      spec.dynamicHostAllocation && spec.hostAffinity === 'default',
      'hostAffinity',
      'must be host with dynamicHostAllocation, or a restart could leave the host empty and still paid for',
    ],
  ];
}

function bootstrapRules({ cloudInit, ignition }: MachineSpec): Rule[] {
  const tooOld = ignition?.version === '2.3' || ignition?.version === '3.0';
  const { insecureSkipSecretsManager: isInline, secureSecretsBackend: backend } = cloudInit ?? {};
  return [
    [ignition?.proxy && tooOld, 'ignition.proxy', 'needs ignition.version 3.1 or later'],
    [ignition?.tls && tooOld, 'ignition.tls', 'needs ignition.version 3.1 or later'],
    [
      isInline && backend,
      'cloudInit.secureSecretsBackend',
      'cannot go with insecureSkipSecretsManager: true; remove one of them',
    ],
    [ignition && (isInline === true || backend), 'cloudInit', 'cannot go with ignition'],
  ];
}

function metadataRules({ instanceMetadataOptions }: MachineSpec): Rule[] {
  return [
    [
      instanceMetadataOptions?.instanceMetadataTags === 'enabled',
      'instanceMetadataOptions.instanceMetadataTags',
      'cannot be enabled: EC2 then refuses tag keys with "/", which the Kubernetes and ownership tags have',
    ],
  ];
}
