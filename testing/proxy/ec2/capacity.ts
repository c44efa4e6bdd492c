import type { Capacity } from '../behaviour.js';
import { Refusal } from '../reply.js';
import type { Exchange } from '../world.js';

export const NO_CAPACITY = 'InsufficientInstanceCapacity';

/** As many as there is room for, up to MaxCount. With room for fewer than MinCount, none. */
export function countToLaunch(exchange: Exchange, zone: string): number {
  const { MinCount, MaxCount, InstanceType = '' } = exchange.params;
  const count = Math.min(Number(MaxCount), ...limitsOn(exchange, zone).map(({ instances }) => instances));
  if (count >= Number(MinCount)) return count;
  throw new Refusal(NO_CAPACITY, `We currently do not have sufficient ${InstanceType} capacity in ${zone}.`);
}

export function useCapacity(exchange: Exchange, zone: string, count: number): void {
  const { world } = exchange;
  const used = limitsOn(exchange, zone);
  const capacity = world.behaviour.capacity.map((limit) =>
    used.includes(limit) ? { ...limit, instances: limit.instances - count } : limit,
  );
  world.behaviour = { ...world.behaviour, capacity };
}

function limitsOn({ params, world, direct }: Exchange, launchZone: string): Capacity[] {
  if (direct || params.DryRun === 'true') return [];
  const launchMarket = params['InstanceMarketOptions.MarketType'] === 'spot' ? 'spot' : 'on-demand';
  return world.behaviour.capacity.filter(
    ({ instanceType = params.InstanceType, zone = launchZone, market = launchMarket }) =>
      instanceType === params.InstanceType && zone === launchZone && market === launchMarket,
  );
}
