import {
  AllocateAddressCommand,
  AssociateAddressCommand,
  CreateTagsCommand,
  DescribeAddressesCommand,
  DisassociateAddressCommand,
  type Filter,
  ReleaseAddressCommand,
} from '@aws-sdk/client-ec2';
import { descriptiveTags } from '../../contract/core/ec2.js';
import { failure } from '../../model/failure.js';
import { type InstanceView, isEnding } from '../../model/instance.js';
import type { MachineRef } from '../../model/ledger.js';
import type { Sent } from '../../model/messages.js';
import type { AcceptedCreate } from '../../model/requests.js';
import type { Allocation } from '../../model/resources.js';
import { ownerTags, TAG } from '../../model/tags.js';
import { failureFor, isAws } from '../aws/errors.js';
import type { Aws } from '../aws/sessions.js';
import { fromTagList, tagFilter, toTagList } from '../aws/tags.js';
import type { Engine } from '../engine.js';
import { sendOnce } from '../runtime/send-once.js';
import { keepTrying, NotYet } from '../runtime/waiting.js';
import { type AllocationKind, findByToken, type FoundAllocation } from './allocations.js';
import { describeInstance } from './instances.js';
import { throwIfDead } from './launch-failures.js';
import { beforeReadyTimeout } from './readiness.js';
import { borderGroupOf } from './subnets.js';

interface Address extends FoundAllocation {
  publicIp: string;
  borderGroup?: string;
  associationId?: string;
  instanceId?: string;
}

export async function search(aws: Aws, Filters: Filter[]): Promise<Address[]> {
  const { Addresses = [] } = await aws.clients.ec2.send(new DescribeAddressesCommand({ Filters }));
  return Addresses.map(({ AllocationId = '', PublicIp = '', NetworkBorderGroup, AssociationId, InstanceId, Tags }) => ({
    id: AllocationId,
    tags: fromTagList(Tags),
    publicIp: PublicIp,
    borderGroup: NetworkBorderGroup,
    associationId: AssociationId,
    instanceId: InstanceId,
  }));
}

export function withId(id: string): Filter {
  return { Name: 'allocation-id', Values: [id] };
}

export const addresses: AllocationKind = {
  search,
  async release(aws, id) {
    // EC2 finds a Local Zone's address only when it is told the border group.
    const [address] = await search(aws, [withId(id)]);
    // In a default VPC, EC2 would take the address from its instance without a word.
    await waitWhileHeld(aws, address);
    try {
      await aws.clients.ec2.send(
        new ReleaseAddressCommand({ AllocationId: id, NetworkBorderGroup: address?.borderGroup }),
      );
      return 'deleted';
    } catch (error) {
      if (!isAws(error, 'InvalidIPAddress.InUse')) throw error;
      if (address) await detach(aws, address);
      throw new NotYet(error.message);
    }
  },
};

/** An address is never taken from a live instance. */
async function waitWhileHeld(aws: Aws, address: Address | undefined): Promise<void> {
  const holder = address?.instanceId ? await describeInstance(aws, address.instanceId) : undefined;
  if (holder && !isEnding(holder))
    throw new NotYet(`it is attached to instance ${holder.id}, which is ${holder.state}`);
}

/** Detaches an address from an interface that has outlived its instance. */
async function detach(aws: Aws, { associationId }: Address): Promise<void> {
  if (!associationId) return;
  try {
    await aws.clients.ec2.send(new DisassociateAddressCommand({ AssociationId: associationId }));
  } catch (error) {
    // An interface that is deleted with its instance frees the address in a moment, so a denial is worth another try.
    if (isAws(error, 'denied')) throw new NotYet(`it is still attached, and ${error.message}`);
    if (!isAws(error, 'not-found')) throw error;
  }
}

/** Returns the allocation's id. `AllocateAddress` has no client token, so a lost reply is settled by search alone. */
export async function allocateAddress(
  engine: Engine,
  request: AcceptedCreate,
  token: string,
  zone?: string,
): Promise<Sent<string>> {
  const aws = await engine.aws.open(request.cluster);
  const { publicIpv4Pool, publicIpv4PoolFallbackOrder } = request.spec.elasticIpPool ?? {};
  const Tags = toTagList({
    ...descriptiveTags(request.cluster, request),
    ...ownerTags(request.cluster.name, request.name, token),
  });

  // The lookup is retried here, because a second attempt of the activity would have to assume that the first had allocated.
  const NetworkBorderGroup = zone && (await keepTrying(engine, { deadline: Infinity }, () => borderGroupOf(aws, zone)));

  async function allocateFrom(PublicIpv4Pool: string | undefined): Promise<string> {
    const TagSpecifications = [{ ResourceType: 'elastic-ip' as const, Tags }];
    try {
      const command = new AllocateAddressCommand({
        Domain: 'vpc',
        PublicIpv4Pool,
        NetworkBorderGroup,
        TagSpecifications,
      });
      return (await aws.clients.ec2.send(command)).AllocationId ?? '';
    } catch (error) {
      const mayFallBack = PublicIpv4Pool && publicIpv4PoolFallbackOrder === 'amazon-pool';
      if (mayFallBack && isAws(error, 'capacity')) return allocateFrom(undefined);
      throw error;
    }
  }

  return sendOnce(engine, {
    send: () => allocateFrom(publicIpv4Pool),
    find: () => findByToken(addresses, aws, token),
    refusal: (error) => failureFor(error, 'spec.elasticIpPool'),
    hasClientToken: false,
  });
}

/** Attaches the address to the instance, and returns the public IP. */
export async function associateAddress(
  engine: Engine,
  machine: MachineRef,
  allocation: Allocation,
  instanceId: string,
  deadline: number,
): Promise<string> {
  const aws = await engine.aws.open(machine.cluster);
  const filter = tagFilter(TAG.token, allocation.token);
  return beforeReadyTimeout(engine, deadline, async () => {
    const { address, instance } = await findPair(engine, machine, allocation, filter, instanceId);
    if (address.instanceId !== instanceId) await attach(aws, address, instance);
    return address.publicIp;
  });
}

/** Hands a machine's address to its successor, and marks it with the successor's token. Returns the public IP. */
export async function moveAddress(
  engine: Engine,
  machine: MachineRef,
  allocation: Allocation,
  { instanceId, token }: { instanceId: string; token: string },
  deadline: number,
): Promise<string> {
  const aws = await engine.aws.open(machine.cluster);
  const filter = allocation.id ? withId(allocation.id) : tagFilter(TAG.token, allocation.token, token);
  return beforeReadyTimeout(engine, deadline, async () => {
    const { address, instance } = await findPair(engine, machine, allocation, filter, instanceId);
    // Both writes are sent whatever the read showed: it may lag an earlier move, and each is harmless twice.
    await attach(aws, address, instance, true);
    await aws.clients.ec2.send(
      new CreateTagsCommand({ Resources: [address.id], Tags: toTagList({ [TAG.token]: token }) }),
    );
    return address.publicIp;
  });
}

async function findPair(
  engine: Engine,
  { cluster, name }: MachineRef,
  { allocatedAt = 0 }: Allocation,
  filter: Filter,
  instanceId: string,
): Promise<{ address: Address; instance: InstanceView }> {
  const aws = await engine.aws.open(cluster);
  const [[address], instance] = await Promise.all([search(aws, [filter]), describeInstance(aws, instanceId)]);
  throwIfDead(instance);
  if (!address && Date.now() - allocatedAt > engine.settings.lagWindowMs) {
    throw failure('Conflict', `The Elastic IP of machine ${name} has been released. Delete the machine first.`);
  }
  if (!address || !instance) throw new NotYet('EC2 does not show the Elastic IP and its instance');
  return { address, instance };
}

async function attach(aws: Aws, { id }: Address, instance: InstanceView, AllowReassociation?: true): Promise<void> {
  // By instance id, EC2 refuses one that has two interfaces.
  const target =
    instance.interfaces.length > 1 ? { NetworkInterfaceId: instance.interfaces[0]?.id } : { InstanceId: instance.id };
  try {
    await aws.clients.ec2.send(new AssociateAddressCommand({ AllocationId: id, AllowReassociation, ...target }));
  } catch (error) {
    const isEarly = isAws(error, 'not-found', 'InvalidInstanceID', 'Resource.AlreadyAssociated');
    throw isEarly ? new NotYet(error.message) : error;
  }
}
