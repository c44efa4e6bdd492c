import type { CheckStatus, ScheduledEvent } from '../behaviour.js';
import { Refusal } from '../reply.js';
import { type Handler, type Instance, isOver } from '../world.js';
import { pageOf } from './describe.js';
import { type Reader, splitFilters } from './filters.js';
import { findInstance, shownStateOf, stateXml } from './instance.js';
import { ec2Reply, type InstanceXml, itemsOf, type List } from './xml.js';

const CONSOLE_BYTES = 64 * 1024;

interface CheckXml {
  status: string;
  details?: List<{ name: string; status: string; impairedSince?: string }>;
}

type EventXml = Partial<Record<keyof ScheduledEvent | 'instanceEventId', string>>;

interface StatusXml extends Pick<InstanceXml, 'instanceId' | 'instanceState'> {
  availabilityZone: string;
  instanceStatus: CheckXml;
  systemStatus: CheckXml;
  attachedEbsStatus: CheckXml;
  eventsSet: List<EventXml>;
}

const reachability = ({ details }: CheckXml): string[] => itemsOf(details).map(({ status }) => status);

const ofEvents = (xml: StatusXml, field: keyof EventXml): (string | undefined)[] =>
  itemsOf(xml.eventsSet).map((event) => event[field]);

const FILTERS: Record<string, Reader<StatusXml>> = {
  'attached-ebs-status.status': (xml) => [xml.attachedEbsStatus.status],
  'availability-zone': (xml) => [xml.availabilityZone],
  'event.code': (xml) => ofEvents(xml, 'code'),
  'event.description': (xml) => ofEvents(xml, 'description'),
  'event.instance-event-id': (xml) => ofEvents(xml, 'instanceEventId'),
  'event.not-after': (xml) => ofEvents(xml, 'notAfter'),
  'event.not-before': (xml) => ofEvents(xml, 'notBefore'),
  'event.not-before-deadline': (xml) => ofEvents(xml, 'notBeforeDeadline'),
  'instance-state-code': (xml) => [String(xml.instanceState.code)],
  'instance-state-name': (xml) => [xml.instanceState.name],
  'instance-status.reachability': (xml) => reachability(xml.instanceStatus),
  'instance-status.status': (xml) => [xml.instanceStatus.status],
  'system-status.reachability': (xml) => reachability(xml.systemStatus),
  'system-status.status': (xml) => [xml.systemStatus.status],
};

export const describeInstanceStatus: Handler = (exchange) => {
  const { params } = exchange;
  if (params['InstanceId.101']) throw new Refusal('InvalidParameterValue', 'The maximum number of instance IDs is 100');
  const { motoParams, passes } = splitFilters(params, (name) => FILTERS[name]);
  // Neither tags nor ids are among this call's filters.
  const unknown = motoParams['Filter.1.Name'];
  if (unknown) throw new Refusal('InvalidParameterValue', `The filter '${unknown}' is invalid`);

  const { page, nextToken } = pageOf(exchange, (instance) => {
    const state = shownStateOf(instance, exchange);
    const xml = statusOf(instance, state);
    return (state === 'running' || params.IncludeAllInstances === 'true') && passes(xml) ? xml : undefined;
  });
  return ec2Reply(exchange, { instanceStatusSet: { item: page }, nextToken });
};

function statusOf({ id, zone, condition, initializing }: Instance, state: string): StatusXml {
  function check(wanted: CheckStatus = isOver(initializing) ? 'ok' : 'initializing'): CheckXml {
    if (state !== 'running') return { status: 'not-applicable' };
    const status = wanted === 'ok' ? 'passed' : wanted === 'impaired' ? 'failed' : wanted;
    const impairedSince = wanted === 'impaired' ? condition.impairedSince?.toISOString() : undefined;
    return { status: wanted, details: { item: [{ name: 'reachability', status, impairedSince }] } };
  }
  const events = (condition.events ?? []).map((event, index) => ({
    instanceEventId: `instance-event-${id.slice(3)}${index}`,
    code: event.code,
    description: event.description ?? event.code,
    notBefore: (event.notBefore ?? new Date(initializing.startedAt)).toISOString(),
    notAfter: event.notAfter?.toISOString(),
    notBeforeDeadline: event.notBeforeDeadline?.toISOString(),
  }));
  return {
    instanceId: id,
    availabilityZone: zone,
    instanceState: stateXml(state),
    instanceStatus: check(condition.instanceStatus),
    systemStatus: check(condition.systemStatus),
    attachedEbsStatus: check(condition.ebsStatus),
    eventsSet: { item: events },
  };
}

/** An instance that has printed nothing has no `output` at all. */
export const getConsoleOutput: Handler = (exchange) => {
  const { id, condition } = findInstance(exchange, exchange.params.InstanceId);
  const output = condition.console && Buffer.from(condition.console).subarray(-CONSOLE_BYTES).toString('base64');
  return ec2Reply(exchange, { instanceId: id, timestamp: new Date().toISOString(), output });
};
