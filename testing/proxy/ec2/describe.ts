import type { Handler } from '../world.js';
import { splitFilters } from './filters.js';
import { observe, shownStateOf, stateXml, type Instance } from './instance.js';
import { isHidden } from './lag.js';
import { ec2Reply, itemsOf, type InstanceXml, type List, type ReservationXml } from './xml.js';

const OWN_FILTERS: Record<string, (xml: InstanceXml) => (string | undefined)[]> = {
  'client-token': (xml) => [xml.clientToken],
  'instance-state-name': (xml) => [xml.instanceState.name],
  'instance-state-code': (xml) => [String(xml.instanceState.code)],
};

export const describeInstances: Handler = async (exchange) => {
  const { motoParams, passes } = splitFilters(exchange.params, (name) => OWN_FILTERS[name]);
  // moto pages at 100 unasked.
  if (!motoParams['InstanceId.1']) motoParams.MaxResults ??= '1000';
  const result = await exchange.ask<{ reservationSet: List<ReservationXml> }>('DescribeInstances', motoParams);

  const reservations = itemsOf(result.reservationSet).flatMap((reservation) => {
    const item = itemsOf(reservation.instancesSet).filter((xml) => {
      const instance = observe(exchange, xml);
      present(xml, instance, shownStateOf(instance, exchange));
      return !isHidden(exchange, instance.id) && passes(xml);
    });
    return item.length > 0 ? { ...reservation, instancesSet: { item } } : [];
  });
  return ec2Reply(exchange, { ...result, reservationSet: { item: reservations } });
};

/** Rewrites moto's account of an instance into AWS's, in the given state. */
export function present(xml: InstanceXml, { launch, termination }: Instance, state: string): void {
  xml.instanceState = stateXml(state);
  xml.clientToken = launch?.token;
  xml.groupSet = itemsOf(xml.networkInterfaceSet)[0]?.groupSet ?? xml.groupSet;
  if (state === 'pending' || state === 'running') Object.assign(xml, { stateReason: undefined, reason: '' });
  else xml.stateReason = termination?.reason ?? xml.stateReason;
}
