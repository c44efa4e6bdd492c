import type { Params } from '../call.js';
import { listOf, structuresOf, tagsOf } from '../params.js';
import type { Exchange, Handler } from '../world.js';
import { findInstance } from './instance.js';

export const createTags: Handler = (exchange) =>
  changeTags(exchange, (tags) => ({ ...tags, ...tagsOf(exchange.params) }));

/** A tag that is given with a value goes only if it has that value. With no list, every tag goes. */
export const deleteTags: Handler = (exchange) => {
  const given = structuresOf(exchange.params, 'Tag');
  const isDoomed = ([key, value]: [string, string]): boolean =>
    given.length === 0 || given.some(({ Key, Value = value }) => Key === key && Value === value);
  return changeTags(exchange, (tags) => Object.fromEntries(Object.entries(tags).filter((tag) => !isDoomed(tag))));
};

export const readTagged: Handler = async (exchange) => {
  await sendTags(exchange);
  return exchange.forward();
};

async function changeTags(exchange: Exchange, change: (tags: Params) => Params): ReturnType<Exchange['forward']> {
  // moto tags any id that is well formed, whether or not it exists.
  const ids = listOf(exchange.params, 'ResourceId').filter((id) => id.startsWith('i-'));
  const instances = ids.map((id) => findInstance(exchange, id));
  await sendTags(exchange);
  const reply = await exchange.forward();
  if (reply.status < 400) for (const instance of instances) instance.tags = change(instance.tags);
  return reply;
}

/** Gives moto the tags of the launches so far. */
export async function sendTags({ region, world, ask }: Exchange): Promise<void> {
  for (const tagging of world.unsentTags.splice(0)) {
    if (tagging.region === region) await ask('CreateTags', tagging.params);
    else world.unsentTags.push(tagging);
  }
}
