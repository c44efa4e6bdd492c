import { groupBy, someOf } from '../contract/core/lists.js';
import type { PoolSummary } from '../contract/schemas/results.js';
import { isTooUnhealthy } from './pool-members.js';
import type { PoolState } from './pool-state.js';

export function summaryOf(name: string, { ledger, members }: PoolState, now: number): PoolSummary {
  const { settings, backoff, losses } = ledger;
  const running = members.flatMap(({ instance }) => (instance?.state === 'running' ? [instance] : []));
  const kinds = groupBy(running, ({ zone, instanceType, marketType }) => [zone, instanceType, marketType].join());
  const makeup = [...kinds.keys()].sort().flatMap((kind) => {
    const alike = kinds.get(kind) ?? [];
    return alike.slice(0, 1).map(({ instanceType, marketType, zone }) => ({
      instanceType,
      marketType,
      availabilityZone: zone,
      count: alike.length,
    }));
  });
  const detail =
    settings?.heal && isTooUnhealthy(members, settings)
      ? 'more members are unhealthy than heal.maxUnhealthy allows, so none is replaced'
      : backoff && now < backoff.until
        ? backoff.failure.message
        : undefined;
  const outdated = members.filter(({ isOutdated }) => isOutdated).length;
  return { name, replicas: settings?.replicas ?? 0, running: running.length, outdated, makeup, losses, detail };
}

/** What a caller should know of a pool that is not simply what it asked for. */
export function warningsOf(
  { name, replicas, running, outdated, makeup, losses }: PoolSummary,
  instanceType?: unknown,
): string[] {
  const isMixed =
    new Set(makeup.map((kind) => kind.instanceType + kind.marketType)).size > 1 ||
    makeup.some((kind) => kind.instanceType !== instanceType);
  const kinds = makeup.map(
    (kind) => `${kind.count} ${kind.marketType} ${kind.instanceType} in ${kind.availabilityZone}`,
  );
  return [
    ...(isMixed && outdated === 0
      ? [`pool ${name} has used its fallbacks, and is made of ${someOf(kinds, 20, ', ')}`]
      : []),
    ...losses.flatMap(({ name: member, keptVolumeIds = [] }) =>
      keptVolumeIds.map(
        (id) => `lost member ${member} left volume ${id}, as its image says. It costs money until you delete it`,
      ),
    ),
    ...(running < replicas ? [`pool ${name} has ${running} of ${replicas} members running`] : []),
    ...(outdated > 0
      ? [
          `pool ${name} has ${outdated} outdated members, and launches its latest spec. An apply with allowReplace replaces them, or goes back`,
        ]
      : []),
  ];
}
