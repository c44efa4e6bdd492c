import {
  AllocateHostsCommand,
  DescribeHostsCommand,
  ReleaseHostsCommand,
  paginateDescribeHosts,
} from '@aws-sdk/client-ec2';
import { descriptiveTags } from '../../contract/core/ec2.js';
import type { Attempt } from '../../model/launch.js';
import type { Sent } from '../../model/messages.js';
import type { AcceptedCreate } from '../../model/requests.js';
import { ownerTags } from '../../model/tags.js';
import { collect } from '../aws/batches.js';
import { AwsError, failureFor } from '../aws/errors.js';
import { fromTagList, toTagList } from '../aws/tags.js';
import type { Engine } from '../engine.js';
import { sendOnce } from '../runtime/send-once.js';
import { NotYet } from '../runtime/waiting.js';
import { type AllocationKind, findByToken } from './allocations.js';

export const hosts: AllocationKind = {
  async search(aws, Filter) {
    const found = await collect(paginateDescribeHosts({ client: aws.clients.ec2 }, { Filter }), ({ Hosts }) => Hosts);
    return found
      .filter(({ State }) => !State?.startsWith('released'))
      .map(({ HostId = '', Tags }) => ({ id: HostId, tags: fromTagList(Tags) }));
  },

  async release(aws, id) {
    // A refusal comes inside a 200.
    const { Unsuccessful: [refused] = [] } = await aws.clients.ec2.send(new ReleaseHostsCommand({ HostIds: [id] }));
    if (!refused) return 'deleted';
    const { Code = '', Message = '' } = refused.Error ?? {};
    const error = new AwsError('ec2:ReleaseHosts', Code.replace(/^Client\./, ''), Message, { status: 400 });
    if (error.errorClass !== 'invalid') throw error;
    const { Hosts: [host] = [] } = await aws.clients.ec2.send(new DescribeHostsCommand({ HostIds: [id] }));
    if (host?.State?.startsWith('released')) return 'already-gone';
    // A host stays occupied for a moment after its instance has terminated.
    throw error.code.endsWith('Occupied') || host?.State === 'pending' ? new NotYet(error.message) : error;
  },
};

/** Returns the id of a host that fits this attempt's instance type and zone. */
export async function allocateHost(
  engine: Engine,
  request: AcceptedCreate,
  { candidate, token }: Attempt,
): Promise<Sent<string>> {
  const aws = await engine.aws.open(request.cluster);
  const tags = {
    ...descriptiveTags(request.cluster, request),
    ...request.spec.dynamicHostAllocation?.tags,
    ...ownerTags(request.cluster.name, request.name, token),
  };
  const input = {
    ClientToken: `${token}-host`,
    AvailabilityZone: candidate.availabilityZone,
    InstanceType: candidate.instanceType,
    Quantity: 1,
    AutoPlacement: 'off' as const,
    TagSpecifications: [{ ResourceType: 'dedicated-host' as const, Tags: toTagList(tags) }],
  };
  return sendOnce(engine, {
    send: async () => (await aws.clients.ec2.send(new AllocateHostsCommand(input))).HostIds?.[0] ?? '',
    find: () => findByToken(hosts, aws, token),
    refusal: (error) => failureFor(error, 'spec.dynamicHostAllocation'),
    hasClientToken: true,
  });
}
