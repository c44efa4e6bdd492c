import { closest, distance } from 'fastest-levenshtein';
import type { Cluster } from '../client/index.js';
import type { WaitFlags } from './flags.js';
import type { Results } from './output/results.js';
import { execute } from './run.js';
import type { Session } from './session.js';

/** A suggestion is not worth a long wait, or a failure. */
const PATIENCE = { timeout: '10s' } satisfies WaitFlags;

/** For each name, a sentence that says that the cluster lacks it, and names the nearest that it has. */
export async function describeAbsent(
  session: Session,
  cluster: Cluster,
  kind: 'machine' | 'pool',
  names: string[],
): Promise<string[]> {
  if (names.length === 0) return [];
  const listing = execute(session, [{ workflow: 'listMachines', request: { cluster } }], PATIENCE);
  const { machines = [] } = await listing.catch((): Results => ({}));
  const known = [...new Set(machines.flatMap((machine) => (kind === 'pool' ? (machine.pool ?? []) : machine.name)))];
  // A pool with no members leaves no trace in a report.
  const orEmpty = kind === 'pool' ? ', or it was empty' : '';
  return names.map((name) => {
    const nearest = known.length > 0 ? closest(name, known) : '';
    const isNear =
      nearest && nearest !== name && (nearest.includes(name) || distance(name, nearest) <= Math.ceil(name.length / 2));
    const hint = isNear ? ` Did you mean ${nearest}?` : '';
    return `Cluster ${cluster.name} in ${cluster.region} has no ${kind} named ${name}${orEmpty}.${hint}`;
  });
}
