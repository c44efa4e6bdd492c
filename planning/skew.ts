import { someOf } from '../contract/core/lists.js';
import type { Role } from '../contract/schemas/requests.js';
import { oldestMinor } from './joins.js';

/** Kubernetes lets a kubelet be this many minor versions behind an API server. */
const MOST_MINORS_BEHIND = 3;

/** A machine or pool, with the version that it has and the one that a request would launch it with. */
export interface Versioned {
  subject: string;
  role: Role;
  from?: string;
  to?: string;
}

const minorOf = (version?: string): number | undefined => oldestMinor([{ version }]);

/**
 * Refuses to leave a kubelet too far behind. Masters go first, so a node counts as it is now, even if the same request
 * would raise it. A cluster that is that far apart already may change in any way that does not widen the gap.
 */
export function laggingRefusals(all: Versioned[]): string[] {
  const masters = all.filter(({ role }) => role === 'control-plane');
  const before = Math.max(...masters.map(({ from }) => minorOf(from) ?? 0));
  const after = Math.max(before, ...masters.map(({ to }) => minorOf(to) ?? 0));
  const oldest = after - MOST_MINORS_BEHIND;
  const lagging = all.flatMap(({ subject, role, from, to }) => {
    const [has = Infinity, gets = Infinity] = [minorOf(from), minorOf(to)];
    if (role !== 'node') return [];
    if (gets < oldest && gets < has) return `${subject} (${to ?? ''})`;
    return has < oldest && after > before ? `${subject} (${from ?? ''})` : [];
  });
  if (lagging.length === 0) return [];
  return [
    `A control plane on Kubernetes 1.${after} would be more than three minor versions ahead of ${someOf(lagging, 5, ', ')}. ` +
      `Bring those to 1.${oldest} or later first, or delete them.`,
  ];
}
