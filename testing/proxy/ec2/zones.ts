import { listOf, without } from '../params.js';
import type { Handler } from '../world.js';
import { type Reader, splitFilters } from './filters.js';
import { ec2Reply, itemsOf, type List } from './xml.js';

// moto has no Local Zones. In the proxy a Local Zone exists once it has a subnet, which moto keeps in zone a.

const LOCAL_ZONE = /^[a-z]+-[a-z]+-\d-[a-z]{3}-\d[a-z]$/;

interface SubnetXml {
  subnetId: string;
  availabilityZone: string;
}

type ZoneXml = Record<string, string>;

/** A zone's network border group is its name without the last letter: us-east-1, or us-east-1-bos-1. */
export const borderGroupOf = (zone: string): string => zone.slice(0, -1);

const idOf = (localZone: string): string => `${localZone.split('-').slice(-2).join('')}-az1`;

export const createSubnet: Handler = async (exchange) => {
  const { params, world, region, ask } = exchange;
  const { AvailabilityZone = '' } = params;
  if (!LOCAL_ZONE.test(AvailabilityZone)) return exchange.forward();
  const { subnet } = await ask<{ subnet: SubnetXml }>('CreateSubnet', { ...params, AvailabilityZone: `${region}a` });
  world.localZones.set(subnet.subnetId, AvailabilityZone);
  return ec2Reply(exchange, { subnet: inZone(subnet, AvailabilityZone) });
};

export const describeSubnets: Handler = async (exchange) => {
  const { localZones } = exchange.world;
  if (localZones.size === 0) return exchange.forward();
  const { motoParams, passes } = splitFilters<SubnetXml>(exchange.params, (name) =>
    /^availability-?zone$/i.test(name) ? (subnet) => [subnet.availabilityZone] : undefined,
  );
  const result = await exchange.ask<{ subnetSet: List<SubnetXml> }>('DescribeSubnets', motoParams);
  const item = itemsOf(result.subnetSet).map((subnet) => inZone(subnet, localZones.get(subnet.subnetId)));
  return ec2Reply(exchange, { ...result, subnetSet: { item: item.filter(passes) } });
};

const ZONE_FILTERS: Record<string, Reader<ZoneXml>> = {
  'group-name': (zone) => [zone.groupName],
  state: (zone) => [zone.zoneState],
  'zone-id': (zone) => [zone.zoneId],
  'zone-name': (zone) => [zone.zoneName],
  'zone-type': (zone) => [zone.zoneType],
};

export const describeAvailabilityZones: Handler = async (exchange) => {
  const { params, world, region, ask } = exchange;
  const { motoParams, passes } = splitFilters(without(params, /^Zone(Name|Id)\./), (name) => ZONE_FILTERS[name]);
  const found = await ask<{ availabilityZoneInfo: List<ZoneXml> }>('DescribeAvailabilityZones', motoParams);
  const local = [...new Set(world.localZones.values())].filter((zone) => zone.startsWith(region));
  const zones: ZoneXml[] = [
    ...itemsOf(found.availabilityZoneInfo).map((zone) => ({ ...zone, networkBorderGroup: region })),
    ...local.map((zoneName) => ({
      zoneName,
      zoneId: idOf(zoneName),
      zoneType: 'local-zone',
      zoneState: 'available',
      optInStatus: 'opted-in',
      regionName: region,
      parentZoneName: `${region}a`,
      groupName: borderGroupOf(zoneName),
      networkBorderGroup: borderGroupOf(zoneName),
    })),
  ];
  const named = [...listOf(params, 'ZoneName'), ...listOf(params, 'ZoneId')];
  const isNamed = ({ zoneName, zoneId }: ZoneXml): boolean =>
    named.some((name) => name === zoneName || name === zoneId);
  const item = zones.filter((zone) => passes(zone) && (named.length === 0 || isNamed(zone)));
  return ec2Reply(exchange, { availabilityZoneInfo: { item } });
};

function inZone(subnet: SubnetXml, localZone?: string): SubnetXml {
  return { ...subnet, ...(localZone && { availabilityZone: localZone, availabilityZoneId: idOf(localZone) }) };
}
