import { listOf } from '../params.js';
import type { Exchange, Handler } from '../world.js';
import { findInstances } from './instance.js';

/** moto tags any id that is well formed, whether or not it exists. */
export const changeTags: Handler = async (exchange) => {
  const ids = listOf(exchange.params, 'ResourceId');
  await findInstances(
    exchange,
    ids.filter((id) => id.startsWith('i-')),
  );
  if (ids.some((id) => id.startsWith('eni-'))) await tagNewInterfaces(exchange);
  return exchange.forward();
};

export const readInterfaceTags: Handler = async (exchange) => {
  await tagNewInterfaces(exchange);
  return exchange.forward();
};

async function tagNewInterfaces({ call, world, ask }: Exchange): Promise<void> {
  for (const tagging of world.interfaceTagging.splice(0)) {
    if (tagging.region === call.region) await ask('CreateTags', tagging.params);
    else world.interfaceTagging.push(tagging);
  }
}
