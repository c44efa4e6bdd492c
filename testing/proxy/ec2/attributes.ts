import { listOf, toList } from '../params.js';
import { Refusal } from '../reply.js';
import type { Exchange, Handler, Instance } from '../world.js';
import { findInstance, incorrectState, instanceWithInterface, refreshInstances, stateOf } from './instance.js';
import { flushLaunchTags } from './tags.js';
import { ec2Reply, type InterfaceXml, itemsOf, type List } from './xml.js';

const PROTECTIONS = { disableApiTermination: 'DisableApiTermination', disableApiStop: 'DisableApiStop' } as const;

type Protection = keyof typeof PROTECTIONS;

const METADATA_OPTIONS = {
  HttpTokens: 'httpTokens',
  HttpEndpoint: 'httpEndpoint',
  HttpPutResponseHopLimit: 'httpPutResponseHopLimit',
  HttpProtocolIpv6: 'httpProtocolIpv6',
  InstanceMetadataTags: 'instanceMetadataTags',
};

/** Forwards a write to moto, and then reads again each instance that the call names, directly or by an interface. */
export const forwardAndRefresh: Handler = async (exchange) => {
  const values = Object.values(exchange.params);
  const named = values.map((value) =>
    value.startsWith('eni-') ? instanceWithInterface(exchange, value) : exchange.world.instances.get(value),
  );
  // The call may delete a volume or an interface, which could not be tagged afterwards.
  if (values.some((value) => /^(vol|eni)-/.test(value))) await flushLaunchTags(exchange);
  const reply = await exchange.forward();
  if (reply.status < 400) await refreshInstances(exchange, named);
  return reply;
};

export const modifyInstanceAttribute: Handler = (exchange) => {
  const { params } = exchange;
  const instance = findInstance(exchange, params.InstanceId);
  const changes = Object.entries(PROTECTIONS).flatMap(([name, parameter]) => {
    const value = params.Attribute === name ? params.Value : params[`${parameter}.Value`];
    return value === undefined ? [] : { name: name as Protection, isOn: value === 'true' };
  });
  if (!changes[0]) return forwardAndRefresh(exchange);
  if (changes[1]) throw new Refusal('InvalidParameterCombination', 'Fields for multiple attribute types specified');
  instance.protection[changes[0].name] = changes[0].isOn;
  return ec2Reply(exchange, { return: true });
};

export const describeInstanceAttribute: Handler = (exchange) => {
  const { InstanceId, Attribute = '' } = exchange.params;
  if (!(Attribute in PROTECTIONS)) return exchange.forward();
  const value = findInstance(exchange, InstanceId).protection[Attribute as Protection];
  return ec2Reply(exchange, { instanceId: InstanceId, [Attribute]: { value } });
};

/** An option that is not given keeps its value. moto resets it. */
export const modifyInstanceMetadataOptions: Handler = (exchange) => {
  const { params } = exchange;
  const { id, xml, corrections, tags } = liveInstance(exchange, params.InstanceId);
  if (params.InstanceMetadataTags === 'enabled') refuseKeysUnfitForMetadata(Object.keys(tags));
  const options = { ...xml.metadataOptions, ...corrections.metadataOptions };
  for (const [parameter, name] of Object.entries(METADATA_OPTIONS))
    options[name] = params[parameter] ?? options[name] ?? '';
  corrections.metadataOptions = options;
  return ec2Reply(exchange, { instanceId: id, instanceMetadataOptions: { ...options, state: 'pending' } });
};

export function refuseKeysUnfitForMetadata(keys: string[]): void {
  const key = keys.find((one) => /[/ ]/.test(one));
  if (key)
    throw new Refusal('InvalidParameterValue', `'${key}' is not a valid tag key when tags are in instance metadata`);
}

/** moto takes a group that does not exist, and then fails every read of the interface. */
export const modifyNetworkInterfaceAttribute: Handler = async (exchange) => {
  const groups = listOf(exchange.params, 'SecurityGroupId');
  if (groups.length > 0) await exchange.ask('DescribeSecurityGroups', toList('GroupId', groups));
  return forwardAndRefresh(exchange);
};

/** An interface that outlives its instance is detached. In moto it stays in use. */
export const describeNetworkInterfaces: Handler = async (exchange) => {
  await flushLaunchTags(exchange);
  type Interfaces = { networkInterfaceSet: List<InterfaceXml> };
  const result = await exchange.ask<Interfaces>('DescribeNetworkInterfaces', exchange.params);
  const item = itemsOf(result.networkInterfaceSet).map((nic) => {
    const holder = exchange.world.instances.get(nic.attachment?.instanceId ?? '');
    return holder && stateOf(holder) === 'terminated' ? { ...nic, status: 'available', attachment: undefined } : nic;
  });
  return ec2Reply(exchange, { ...result, networkInterfaceSet: { item } });
};

function liveInstance(exchange: Exchange, id?: string): Instance {
  const instance = findInstance(exchange, id);
  if (instance.termination) throw incorrectState(instance);
  return instance;
}
