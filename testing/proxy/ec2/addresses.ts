import { Refusal } from '../reply.js';
import type { Exchange, Handler } from '../world.js';
import { findInstances, shownStateOf, stateOf, type Instance } from './instance.js';
import { hideWhileNew, isHidden } from './lag.js';
import { ec2Reply, itemsOf, type List } from './xml.js';

interface AddressXml {
  allocationId: string;
  instanceId?: string;
  networkInterfaceId?: string;
  associationId?: string;
  privateIpAddress?: string;
}

type Addresses = { addressesSet: List<AddressXml> };

export const allocateAddress: Handler = async (exchange) => {
  const { PublicIpv4Pool = 'amazon' } = exchange.params;
  const address = await exchange.ask<AddressXml>('AllocateAddress', exchange.params);
  exchange.world.addressPools.set(address.allocationId, PublicIpv4Pool);
  hideWhileNew(exchange, address.allocationId);
  return ec2Reply(exchange, { ...address, publicIpv4Pool: PublicIpv4Pool });
};

export const describeAddresses: Handler = async (exchange) => {
  const { addressesSet } = await exchange.ask<Addresses>('DescribeAddresses', exchange.params);
  const item = [];
  for (const address of itemsOf(addressesSet).filter(({ allocationId }) => !isHidden(exchange, allocationId))) {
    const { instanceId, networkInterfaceId, associationId, privateIpAddress, ...unassociated } = address;
    const holder = await holderOf(exchange, instanceId, networkInterfaceId);
    // Termination frees an address. In moto it stays associated.
    const isFree = !associationId || (holder && shownStateOf(holder, exchange) === 'terminated');
    const publicIpv4Pool = exchange.world.addressPools.get(address.allocationId);
    item.push({ ...(isFree ? unassociated : { ...address, instanceId: holder?.id }), publicIpv4Pool });
  }
  return ec2Reply(exchange, { addressesSet: { item } });
};

export const associateAddress: Handler = async (exchange) => {
  const holder = await holderOf(exchange, exchange.params.InstanceId, exchange.params.NetworkInterfaceId);
  if (holder && stateOf(holder) !== 'running') {
    throw new Refusal(
      'IncorrectInstanceState',
      `The instance '${holder.id}' is not in a valid state for this operation`,
    );
  }
  return exchange.forward();
};

export const releaseAddress: Handler = async (exchange) => {
  const { AllocationId = '' } = exchange.params;
  const { addressesSet } = await exchange.ask<Addresses>('DescribeAddresses', { 'AllocationId.1': AllocationId });
  const [address] = itemsOf(addressesSet);
  const holder = await holderOf(exchange, address?.instanceId, address?.networkInterfaceId);
  if (holder && stateOf(holder) !== 'terminated') {
    throw new Refusal('InvalidIPAddress.InUse', `The address '${AllocationId}' is in use`);
  }
  return exchange.forward();
};

async function holderOf(exchange: Exchange, instanceId?: string, interfaceId = ''): Promise<Instance | undefined> {
  const id =
    instanceId || [...exchange.world.instances.values()].find((one) => one.interfaceIds.includes(interfaceId))?.id;
  return id ? (await findInstances(exchange, [id], { fresh: true }))[0] : undefined;
}
