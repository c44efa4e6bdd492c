import { groupBy } from '../../../contract/core/lists.js';
import type { Params } from '../call.js';
import { listOf } from '../params.js';
import { Refusal } from '../reply.js';
import type { Exchange, Handler, Instance } from '../world.js';
import { type Reader, splitFilters, tagReader } from './filters.js';
import { askForInstances, findInstance, instancesIn, shownStateOf, xmlInState } from './instance.js';
import { isHidden } from './lag.js';
import { ec2Reply, type InstanceXml, itemsOf } from './xml.js';

const FILTERS: Record<string, Reader<InstanceXml>> = {
  'availability-zone': (xml) => [xml.placement.availabilityZone],
  'client-token': (xml) => [xml.clientToken],
  'image-id': (xml) => [xml.imageId],
  'instance-id': (xml) => [xml.instanceId],
  'instance-lifecycle': (xml) => [xml.instanceLifecycle],
  'instance-state-code': (xml) => [String(xml.instanceState.code)],
  'instance-state-name': (xml) => [xml.instanceState.name],
  'instance-type': (xml) => [xml.instanceType],
  'network-interface.network-interface-id': (xml) => itemsOf(xml.networkInterfaceSet).map((n) => n.networkInterfaceId),
  'private-ip-address': (xml) => [xml.privateIpAddress],
  'spot-instance-request-id': (xml) => [xml.spotInstanceRequestId],
  'subnet-id': (xml) => [xml.subnetId],
  'vpc-id': (xml) => [xml.vpcId],
};

export const describeInstances: Handler = async (exchange) => {
  refuseIfDisrupted(exchange);
  const { motoParams, passes } = splitFilters(exchange.params, (name) => FILTERS[name] ?? tagReader(name));
  const { NextToken, MaxResults, ...otherFilters } = motoParams;
  const allowed = await idsPassing(exchange, otherFilters);

  const { page, nextToken } = pageOf(exchange, (instance) => {
    const xml = xmlInState(instance, shownStateOf(instance, exchange));
    return passes(xml) && (allowed?.has(instance.id) ?? true) ? { xml, reservation: instance.reservation } : undefined;
  });
  const reservations = groupBy(page, ({ reservation }) => reservation.reservationId);
  const item = [...reservations.values()].map((rows) => ({
    ...rows[0]?.reservation,
    instancesSet: { item: rows.map(({ xml }) => xml) },
  }));
  return ec2Reply(exchange, { reservationSet: { item }, nextToken });
};

/** Asks moto which instances pass the filters that the proxy does not know. `undefined` if there are no such filters. */
async function idsPassing(exchange: Exchange, params: Params): Promise<Set<string> | undefined> {
  if (!params['Filter.1.Name']) return undefined;
  const found = await askForInstances(exchange, params['InstanceId.1'] ? params : { ...params, MaxResults: '9999' });
  return new Set(found.map(({ instanceId }) => instanceId));
}

/** One page of the instances that a call names, or else of all. `show` returns `undefined` to leave an instance out. */
export function pageOf<Row>(
  exchange: Exchange,
  show: (instance: Instance) => Row | undefined,
): { page: Row[]; nextToken?: string } {
  const { MaxResults = 'Infinity', NextToken = '0' } = exchange.params;
  const ids = [...new Set(listOf(exchange.params, 'InstanceId'))];
  if (ids.length > 0 && exchange.params.MaxResults) {
    throw new Refusal('InvalidParameterCombination', 'Instance ids cannot be used with the parameter maxResults');
  }
  const instances = ids.length > 0 ? ids.map((id) => findInstance(exchange, id)) : instancesIn(exchange);
  const page = [];
  for (const [index, instance] of instances.entries()) {
    const row = index < Number(NextToken) || isHidden(exchange, instance.id) ? undefined : show(instance);
    if (!row) continue;
    if (page.length === Number(MaxResults)) return { page, nextToken: String(index) };
    page.push(row);
  }
  return { page };
}

function refuseIfDisrupted(exchange: Exchange): void {
  const zones = exchange.world.behaviour.disruptedZones.filter((zone) => zone.startsWith(exchange.region));
  if (exchange.direct || zones.length === 0) return;
  const ids = listOf(exchange.params, 'InstanceId');
  if (ids.length === 0 || ids.some((id) => zones.includes(findInstance(exchange, id).zone))) {
    throw new Refusal('InternalError', 'An internal error has occurred');
  }
}
