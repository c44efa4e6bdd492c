import {
  AllocateAddressCommand,
  AssociateAddressCommand,
  DescribeAddressesCommand,
  type Filter,
  ReleaseAddressCommand,
} from '@aws-sdk/client-ec2';
import { descriptiveTags } from '../../contract/tags.js';
import { failure } from '../../model/failure.js';
import type { MachineRef } from '../../model/ledger.js';
import type { Sent } from '../../model/messages.js';
import type { AcceptedCreate } from '../../model/requests.js';
import type { Allocation } from '../../model/resources.js';
import { ownerTags, TAG } from '../../model/tags.js';
import { isAws, failureFor } from '../aws/errors.js';
import type { Aws } from '../aws/sessions.js';
import { fromTagList, tagFilter, toTagList } from '../aws/tags.js';
import type { Engine } from '../engine.js';
import { sendOnce } from '../runtime/send-once.js';
import { NotYet } from '../runtime/waiting.js';
import { type AllocationKind, findByToken, type FoundAllocation } from './allocations.js';
import { describeInstance } from './instances.js';
import { beforeReadyTimeout } from './readiness.js';

async function search(
  aws: Aws,
  Filters: Filter[],
): Promise<(FoundAllocation & { publicIp: string; instanceId?: string })[]> {
  const { Addresses = [] } = await aws.clients.ec2.send(new DescribeAddressesCommand({ Filters }));
  return Addresses.map(({ AllocationId = '', PublicIp = '', InstanceId, Tags }) => ({
    id: AllocationId,
    tags: fromTagList(Tags),
    publicIp: PublicIp,
    instanceId: InstanceId,
  }));
}

export const addresses: AllocationKind = {
  search,
  async release(aws, id) {
    try {
      await aws.clients.ec2.send(new ReleaseAddressCommand({ AllocationId: id }));
      return 'deleted';
    } catch (error) {
      // EC2 detaches an address a moment after its instance has terminated.
      if (isAws(error, 'InvalidIPAddress.InUse')) throw new NotYet(error.message);
      throw error;
    }
  },
};

/** Returns the allocation's id. `AllocateAddress` has no client token, so a lost reply is settled by search alone. */
export async function allocateAddress(
  engine: Engine,
  request: AcceptedCreate,
  token: string,
  _zone?: string,
): Promise<Sent<string>> {
  const aws = await engine.aws.open(request.cluster);
  const { publicIpv4Pool, publicIpv4PoolFallbackOrder } = request.spec.elasticIpPool ?? {};
  const Tags = toTagList({
    ...descriptiveTags(request.cluster, request),
    ...ownerTags(request.cluster.name, request.name, token),
  });

  async function allocateFrom(PublicIpv4Pool: string | undefined): Promise<string> {
    const TagSpecifications = [{ ResourceType: 'elastic-ip' as const, Tags }];
    try {
      const command = new AllocateAddressCommand({ Domain: 'vpc', PublicIpv4Pool, TagSpecifications });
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

/** Returns the public IP. */
export async function associateAddress(
  engine: Engine,
  { cluster, name }: MachineRef,
  { token, allocatedAt = 0 }: Allocation,
  instanceId: string,
  deadline: number,
): Promise<string> {
  const aws = await engine.aws.open(cluster);
  return beforeReadyTimeout(engine, deadline, async () => {
    const [[address], instance] = await Promise.all([
      search(aws, [tagFilter(TAG.token, token)]),
      describeInstance(aws, instanceId),
    ]);
    if (!address && Date.now() - allocatedAt > engine.settings.lagWindowMs) {
      throw failure('Conflict', `The Elastic IP of machine ${name} has been released. Delete the machine first.`);
    }
    if (!address || !instance) throw new NotYet('EC2 does not show the new Elastic IP and its instance');
    if (address.instanceId === instanceId) return address.publicIp;

    // By instance id, EC2 refuses one that has two interfaces.
    const target =
      instance.interfaces.length > 1 ? { NetworkInterfaceId: instance.interfaces[0]?.id } : { InstanceId: instanceId };
    await aws.clients.ec2
      .send(new AssociateAddressCommand({ AllocationId: address.id, ...target }))
      .catch((error: unknown) => {
        const isEarly = isAws(error, 'not-found', 'InvalidInstanceID', 'Resource.AlreadyAssociated');
        throw isEarly ? new NotYet(error.message) : error;
      });
    return address.publicIp;
  });
}
