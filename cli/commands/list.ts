import { closest, distance } from 'fastest-levenshtein';
import type { Cluster } from '../../client/index.js';
import { CommandError } from '../exit.js';
import { loadFiles } from '../files.js';
import type { FileFlags, WaitFlags } from '../flags.js';
import type { Results } from '../output/results.js';
import { byName } from '../output/terminal.js';
import { execute, runIn } from '../run.js';
import { type Session, withSession } from '../session.js';

export async function list(flags: FileFlags & WaitFlags): Promise<void> {
  const request = { cluster: (await loadFiles(flags)).cluster() };
  await withSession((session) => runIn(session, [{ workflow: 'listMachines', request }], withMembers(flags), sorted));
}

export async function get(flags: FileFlags & WaitFlags): Promise<void> {
  const { cluster, names } = await namesMeant(flags);
  await withSession((session) =>
    runIn(session, [{ workflow: 'listMachines', request: { cluster, names } }], withMembers(flags), async (results) => {
      const { machines = [], pools = [] } = results;
      const found = [
        ...machines.flatMap(({ name, instanceId }) => [name, instanceId]),
        ...pools.map(({ name }) => name),
      ];
      const absent = names.filter((name) => !found.includes(name));
      if (absent.length === 0) return sorted(results);
      throw new CommandError('NotFound', await describeAbsent(session, cluster, 'machine', absent), { names: absent });
    }),
  );
}

/** The machines and pools that the arguments name, or else all that the files define. */
export async function namesMeant(flags: FileFlags): Promise<{ cluster: Cluster; names: string[] }> {
  const manifests = await loadFiles({ ...flags, name: undefined });
  const defined = (): string[] => [...manifests.deleteRequests().map(({ name }) => name), ...manifests.poolNames];
  return { cluster: manifests.cluster(), names: flags.name ?? defined() };
}

function withMembers(flags: WaitFlags): WaitFlags {
  return { ...flags, showsMembers: true };
}

function sorted(results: Results): Results {
  return { ...results, machines: results.machines?.toSorted(byName) };
}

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
