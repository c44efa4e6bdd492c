import type { Params } from '../call.js';
import { Refusal } from '../reply.js';
import type { Exchange, Handler, Instance } from '../world.js';
import {
  findInstance,
  incorrectState,
  instanceWithInterface,
  refreshInstances,
  shownStateOf,
  stateOf,
} from './instance.js';
import { hideWhileNew, isHidden } from './lag.js';
import { ec2Reply, itemsOf, type List } from './xml.js';
import { borderGroupOf } from './zones.js';

interface AddressXml {
  allocationId: string;
  instanceId?: string;
  networkInterfaceId?: string;
  associationId?: string;
  privateIpAddress?: string;
}

export const allocateAddress: Handler = async (exchange) => {
  const { PublicIpv4Pool = 'amazon', NetworkBorderGroup = exchange.region } = exchange.params;
  const address = await exchange.ask<AddressXml>('AllocateAddress', exchange.params);
  const source = { publicIpv4Pool: PublicIpv4Pool, networkBorderGroup: NetworkBorderGroup };
  exchange.world.addresses.set(address.allocationId, source);
  hideWhileNew(exchange, address.allocationId);
  return ec2Reply(exchange, { ...address, ...source });
};

export const describeAddresses: Handler = async (exchange) => {
  const addresses = await askForAddresses(exchange, exchange.params);
  const item = addresses
    .filter(({ allocationId }) => !isHidden(exchange, allocationId))
    .map((address) => ({
      ...withRealAssociation(exchange, address, (holder) => shownStateOf(holder, exchange)),
      ...exchange.world.addresses.get(address.allocationId),
    }));
  return ec2Reply(exchange, { addressesSet: { item } });
};

/**
 * AWS moves an associated address unless AllowReassociation is false. moto refuses by default, and after a move shows
 * the address on both instances.
 */
export const associateAddress: Handler = async (exchange) => {
  const { params, world, ask } = exchange;
  const { InstanceId, NetworkInterfaceId, AllocationId = '' } = params;
  const wanted = InstanceId ? findInstance(exchange, InstanceId) : instanceWithInterface(exchange, NetworkInterfaceId);
  if (wanted && stateOf(wanted) !== 'running' && (InstanceId || stateOf(wanted) !== 'terminated')) {
    throw incorrectState(wanted);
  }

  const [address] = await askForAddresses(exchange, { 'AllocationId.1': AllocationId });
  if (!address) return exchange.forward();
  if (wanted && borderGroupOf(wanted.zone) !== world.addresses.get(AllocationId)?.networkBorderGroup) {
    throw new Refusal('OperationNotPermitted', 'Cannot associate addresses across network border groups');
  }
  const { associationId, instanceId, networkInterfaceId } = withRealAssociation(exchange, address, stateOf);
  const isThere = NetworkInterfaceId ? NetworkInterfaceId === networkInterfaceId : InstanceId === instanceId;
  if (associationId && isThere) return ec2Reply(exchange, { return: true, associationId });
  if (associationId && params.AllowReassociation === 'false') {
    throw new Refusal('Resource.AlreadyAssociated', `The address '${AllocationId}' is already associated`);
  }

  if (address.associationId) await ask('DisassociateAddress', { AssociationId: address.associationId });
  const reply = await exchange.forward();
  await refreshInstances(exchange, [wanted, instanceWithInterface(exchange, address.networkInterfaceId)]);
  return reply;
};

export const disassociateAddress: Handler = async (exchange) => {
  const { AssociationId = '' } = exchange.params;
  const [address] = await askForAddresses(exchange, {
    'Filter.1.Name': 'association-id',
    'Filter.1.Value.1': AssociationId,
  });
  if (address && !withRealAssociation(exchange, address, stateOf).associationId) {
    throw new Refusal('InvalidAssociationID.NotFound', `The association ID '${AssociationId}' does not exist`);
  }
  const reply = await exchange.forward();
  await refreshInstances(exchange, [instanceWithInterface(exchange, address?.networkInterfaceId)]);
  return reply;
};

export const releaseAddress: Handler = async (exchange) => {
  const { AllocationId = '', NetworkBorderGroup } = exchange.params;
  const [address] = await askForAddresses(exchange, { 'AllocationId.1': AllocationId });
  if (NetworkBorderGroup && NetworkBorderGroup !== exchange.world.addresses.get(AllocationId)?.networkBorderGroup) {
    throw new Refusal('InvalidAddress.NotFound', `The address '${AllocationId}' is not in ${NetworkBorderGroup}`);
  }
  if (address && withRealAssociation(exchange, address, stateOf).associationId) {
    throw new Refusal('InvalidIPAddress.InUse', `The address '${AllocationId}' is in use`);
  }
  return exchange.forward();
};

async function askForAddresses({ ask }: Exchange, params: Params): Promise<AddressXml[]> {
  return itemsOf((await ask<{ addressesSet: List<AddressXml> }>('DescribeAddresses', params)).addressesSet);
}

/** AWS frees an address when its interface is deleted with the instance. moto never does. */
function withRealAssociation(exchange: Exchange, address: AddressXml, state: (holder: Instance) => string): AddressXml {
  const { instanceId, networkInterfaceId, associationId, privateIpAddress, ...unassociated } = address;
  if (!associationId) return unassociated;
  const holder = instanceWithInterface(exchange, networkInterfaceId);
  if (!holder || state(holder) !== 'terminated') return { ...address, instanceId: holder?.id };
  return holder.keptInterfaces.includes(networkInterfaceId ?? '')
    ? { ...address, instanceId: undefined }
    : unassociated;
}
