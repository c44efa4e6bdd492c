import type { Params } from '../call.js';
import { listOf, structuresOf, tagsOf, tagSpecification, toList } from '../params.js';
import type { Reply } from '../reply.js';
import type { Exchange, Handler, Instance } from '../world.js';
import { findInstance } from './instance.js';
import { itemsOf } from './xml.js';

export const createTags: Handler = (exchange) =>
  changeTags(exchange, (tags) => ({ ...tags, ...tagsOf(exchange.params) }));

/** A tag that is named with a value is deleted only if it has that value. With no list, every tag is deleted. */
export const deleteTags: Handler = (exchange) => {
  const given = structuresOf(exchange.params, 'Tag');
  const isNamed = ([key, value]: [string, string]): boolean =>
    given.length === 0 || given.some(({ Key, Value = value }) => Key === key && Value === value);
  return changeTags(exchange, (tags) => Object.fromEntries(Object.entries(tags).filter((tag) => !isNamed(tag))));
};

export const readTagged: Handler = async (exchange) => {
  await flushLaunchTags(exchange);
  return exchange.forward();
};

async function changeTags(exchange: Exchange, change: (tags: Params) => Params): Promise<Reply> {
  // moto tags any id that is well formed, whether or not it exists.
  const ids = listOf(exchange.params, 'ResourceId').filter((id) => id.startsWith('i-'));
  const instances = ids.map((id) => findInstance(exchange, id));
  await flushLaunchTags(exchange);
  const reply = await exchange.forward();
  if (reply.status < 400) for (const instance of instances) instance.tags = change(instance.tags);
  return reply;
}

/** Sends moto the launch tags that the proxy has held back for this region. */
export async function flushLaunchTags({ region, world, ask }: Exchange): Promise<void> {
  const launches = world.unsentTags.splice(0);
  world.unsentTags.push(...launches.filter((launch) => launch.region !== region));
  for (const { params, instances } of launches.filter((launch) => launch.region === region)) {
    const given = structuresOf(params, 'NetworkInterface').map(({ NetworkInterfaceId }) => NetworkInterfaceId);
    const made = {
      instance: instances.map(({ id }) => id),
      volume: instances.flatMap(remainingVolumes),
      'network-interface': instances.flatMap(remainingInterfaces).filter((id) => !given.includes(id)),
    };
    for (const [type, ids] of Object.entries(made)) {
      const { ResourceType, ...tags } = tagSpecification(params, type) ?? {};
      if (ResourceType && ids.length > 0) await ask('CreateTags', { ...toList('ResourceId', ids), ...tags });
    }
  }
}

function remainingVolumes({ xml, termination }: Instance): string[] {
  const volumes = itemsOf(xml.blockDeviceMapping).map(({ ebs }) => ebs);
  return volumes.filter((ebs) => !termination || ebs.deleteOnTermination !== 'true').map(({ volumeId }) => volumeId);
}

function remainingInterfaces({ xml, termination, keptInterfaces }: Instance): string[] {
  return termination ? keptInterfaces : itemsOf(xml.networkInterfaceSet).map((nic) => nic.networkInterfaceId);
}
