import type { Params } from '../call.js';
import { listOf, tagsOf, tagSpecification } from '../params.js';
import { Refusal } from '../reply.js';
import type { Handler, Instance, NoticeCode, SpotRequest } from '../world.js';
import { pageOf } from './describe.js';
import { type Reader, splitFilters, tagReader } from './filters.js';
import { instancesIn } from './instance.js';
import { ec2Reply, type Tagged } from './xml.js';

// moto makes no request for a spot launch. The codes and states here are those of "Spot request status" in EC2's guide.

/** The request's state for each status code that can warn of an interruption. The instance is still running. */
export const NOTICE_STATES: Record<NoticeCode, string> = {
  'instance-terminated-no-capacity': 'closed',
  'instance-terminated-by-experiment': 'closed',
  'marked-for-termination': 'active',
  'marked-for-stop': 'active',
};

interface RequestXml extends Tagged {
  spotInstanceRequestId: string;
  instanceId: string;
  type: string;
  state: string;
  status: { code: string; message: string; updateTime: string };
  createTime: string;
  launchedAvailabilityZone: string;
  launchSpecification: { imageId: string; instanceType: string };
}

const FILTERS: Record<string, Reader<RequestXml>> = {
  'create-time': (xml) => [xml.createTime],
  'instance-id': (xml) => [xml.instanceId],
  'launch.image-id': (xml) => [xml.launchSpecification.imageId],
  'launch.instance-type': (xml) => [xml.launchSpecification.instanceType],
  'launched-availability-zone': (xml) => [xml.launchedAvailabilityZone],
  'spot-instance-request-id': (xml) => [xml.spotInstanceRequestId],
  state: (xml) => [xml.state],
  'status-code': (xml) => [xml.status.code],
  'status-message': (xml) => [xml.status.message],
  type: (xml) => [xml.type],
};

/** The request that a launch makes for one of its instances. It has only the tags that the launch gives to requests. */
export function newSpotRequest(params: Params, instanceId: string): SpotRequest | undefined {
  if (params['InstanceMarketOptions.MarketType'] !== 'spot') return undefined;
  return {
    id: `sir-${instanceId.slice(-8)}`,
    type: params['InstanceMarketOptions.SpotOptions.SpotInstanceType'] ?? 'one-time',
    tags: tagsOf(tagSpecification(params, 'spot-instances-request') ?? {}),
  };
}

export const describeSpotInstanceRequests: Handler = (exchange) => {
  const { params } = exchange;
  const { motoParams, passes } = splitFilters(params, (name) => FILTERS[name] ?? tagReader(name));
  const unknown = motoParams['Filter.1.Name'];
  if (unknown) throw new Refusal('InvalidParameterValue', `The filter '${unknown}' is invalid`);

  const ids = listOf(params, 'SpotInstanceRequestId');
  if (ids.length > 0 && params.MaxResults) {
    throw new Refusal('InvalidParameterCombination', 'Request ids cannot be used with the parameter maxResults');
  }
  const absent = ids.find((id) => !instancesIn(exchange).some(({ spotRequest }) => spotRequest?.id === id));
  if (absent) throw new Refusal('InvalidSpotInstanceRequestID.NotFound', `The ID '${absent}' does not exist`);

  const { page, nextToken } = pageOf(exchange, (instance) => {
    const xml = instance.spotRequest && requestXml(instance, instance.spotRequest);
    return xml && passes(xml) && (ids.length === 0 || ids.includes(xml.spotInstanceRequestId)) ? xml : undefined;
  });
  return ec2Reply(exchange, { spotInstanceRequestSet: { item: page }, nextToken });
};

function requestXml(instance: Instance, request: SpotRequest): RequestXml {
  const { state, code, at } = statusOf(instance, request);
  return {
    spotInstanceRequestId: request.id,
    instanceId: instance.id,
    type: request.type,
    state,
    status: { code, message: `The request's status is ${code}.`, updateTime: inWholeSeconds(at) },
    createTime: inWholeSeconds(instance.pending.startedAt),
    launchedAvailabilityZone: instance.zone,
    launchSpecification: { imageId: instance.xml.imageId, instanceType: instance.xml.instanceType },
    tagSet: { item: Object.entries(request.tags).map(([key, value]) => ({ key, value })) },
  };
}

interface Status {
  state: string;
  code: string;
  at: number;
}

function statusOf({ pending, termination, reason, xml }: Instance, { notice }: SpotRequest): Status {
  const warned = notice && { code: notice.code, at: notice.at, state: NOTICE_STATES[notice.code] };
  // A closed request never changes again, whoever then ends its instance.
  if (warned?.state === 'closed') return warned;
  const cause = reason ? 'no-capacity' : 'by-user';
  if (termination) return { state: 'closed', code: `instance-terminated-${cause}`, at: termination.lag.startedAt };
  if (xml.instanceState.name === 'stopped') {
    return { state: 'disabled', code: `instance-stopped-${cause}`, at: notice?.endsAt ?? pending.startedAt };
  }
  return warned ?? { state: 'active', code: 'fulfilled', at: pending.startedAt };
}

const inWholeSeconds = (ms: number): string => new Date(ms - (ms % 1000)).toISOString();
