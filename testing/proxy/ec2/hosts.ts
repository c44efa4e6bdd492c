import { listOf, toList } from '../params.js';
import type { Exchange, Handler, Instance } from '../world.js';
import { splitFilters, tagReader } from './filters.js';
import { stateOf } from './instance.js';
import { hideWhileNew, isHidden, notFound } from './lag.js';
import { oncePerToken } from './tokens.js';
import { ec2Reply, itemsOf, type List, type Tagged } from './xml.js';

interface HostXml extends Tagged {
  hostId: string;
  state: string;
  allocationTime: string;
}

type Hosts = { hostSet: List<HostXml> };

export const allocateHosts: Handler = (exchange) =>
  oncePerToken(exchange, exchange.params.AvailabilityZone, async () => {
    const { hostIdSet } = await exchange.ask<{ hostIdSet: List<string> }>('AllocateHosts', exchange.params);
    for (const id of itemsOf(hostIdSet)) hideWhileNew(exchange, id);
    return ec2Reply(exchange, { hostIdSet });
  });

export const describeHosts: Handler = async (exchange) => {
  const { motoParams, passes } = splitFilters(exchange.params, tagReader);
  const hosts = itemsOf((await exchange.ask<Hosts>('DescribeHosts', motoParams)).hostSet);
  const unknown = listOf(exchange.params, 'HostId').find((id) => !hosts.some(({ hostId }) => hostId === id));
  if (unknown) throw notFound(unknown);

  const item = hosts
    .filter((host) => passes(host) && !isHidden(exchange, host.hostId))
    .map((host) => ({
      ...host,
      // moto 5.1 gives seconds since the epoch, which the SDK cannot parse.
      allocationTime: new Date(Number(host.allocationTime) * 1000 || host.allocationTime).toISOString(),
      instances: { item: tenantsOf(exchange, host.hostId).map(({ id }) => ({ instanceId: id })) },
    }));
  return ec2Reply(exchange, { hostSet: { item } });
};

export const releaseHosts: Handler = async (exchange) => {
  const ids = listOf(exchange.params, 'HostId');
  const hosts = itemsOf((await exchange.ask<Hosts>('DescribeHosts', toList('HostId', ids))).hostSet);

  function obstacle(id: string): { code: string; message: string } | undefined {
    if (isHidden(exchange, id) || !hosts.some(({ hostId, state }) => hostId === id && state !== 'released')) {
      return { code: 'Client.InvalidHostID.NotFound', message: `The host '${id}' does not exist` };
    }
    const isOccupied = tenantsOf(exchange, id).length > 0;
    return isOccupied ? { code: 'Client.InvalidHost.Occupied', message: `The host '${id}' is occupied` } : undefined;
  }

  const verdicts = ids.map((resourceId) => ({ resourceId, error: obstacle(resourceId) }));
  const released = verdicts.filter(({ error }) => !error).map(({ resourceId }) => resourceId);
  if (released.length > 0) await exchange.ask('ReleaseHosts', toList('HostId', released));
  return ec2Reply(exchange, {
    successful: { item: released },
    unsuccessful: { item: verdicts.filter(({ error }) => error) },
  });
};

function tenantsOf({ world }: Exchange, hostId: string): Instance[] {
  return [...world.instances.values()].filter(
    (one) => one.xml.placement.hostId === hostId && stateOf(one) !== 'terminated',
  );
}
