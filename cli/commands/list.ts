import { closest, distance } from 'fastest-levenshtein';
import type { Cluster } from '../../client/index.js';
import { CommandError } from '../exit.js';
import { loadCluster, loadFiles } from '../files.js';
import type { Flags } from '../flags.js';
import { printResults, type Results } from '../output/results.js';
import { byName } from '../output/terminal.js';
import { run, runOne } from '../run.js';
import { type Session, withSession } from '../session.js';

export async function list(flags: Flags): Promise<void> {
  const request = { cluster: await loadCluster(flags) };
  await run([{ workflow: 'listMachines', request }], { ...flags, showsMembers: true }, sorted);
}

export async function get(flags: Flags): Promise<void> {
  const { cluster, names } = await namesMeant(flags);
  await withSession(async (session) => {
    const results = await runOne(session, 'listMachines', { cluster, names }, flags);
    const { machines = [], pools = [] } = results;
    const found = [...machines.flatMap(({ name, instanceId }) => [name, instanceId]), ...pools.map(({ name }) => name)];
    const absent = names.filter((name) => !found.includes(name));
    if (absent.length > 0)
      throw new CommandError('NotFound', await describeAbsent(session, cluster, 'machine', absent), { names: absent });
    printResults(sorted(results), { ...flags, showsMembers: true });
  });
}

/** The machines and pools that the arguments name, or else all that the files define. */
export async function namesMeant(flags: Flags): Promise<{ cluster: Cluster; names: string[] }> {
  const manifests = await loadFiles({ ...flags, name: undefined });
  const defined = (): string[] => [...manifests.deleteRequests().map(({ name }) => name), ...manifests.poolNames];
  return { cluster: manifests.cluster(), names: flags.name ?? defined() };
}

function sorted(results: Results): Results {
  return { ...results, machines: results.machines?.toSorted(byName) };
}

/** For each name, says that the cluster has no such machine or pool, and suggests the nearest name. */
export async function describeAbsent(
  session: Session,
  cluster: Cluster,
  kind: 'machine' | 'pool',
  names: string[],
): Promise<string[]> {
  if (names.length === 0) return [];
  // A suggestion is not worth a long wait, or a failure.
  const listing = runOne(session, 'listMachines', { cluster }, { timeout: '10s' });
  const { machines = [] } = await listing.catch((): Results => ({}));
  const known = [...new Set(machines.flatMap((machine) => (kind === 'pool' ? (machine.pool ?? []) : machine.name)))];
  // Deleting an empty pool reports no resources, just as deleting an absent pool does.
  const orEmpty = kind === 'pool' ? ', or it was empty' : '';
  return names.map((name) => {
    const nearest = known.length > 0 ? closest(name, known) : '';
    const isNear =
      nearest && nearest !== name && (nearest.includes(name) || distance(name, nearest) <= Math.ceil(name.length / 2));
    const hint = isNear ? ` Did you mean ${nearest}?` : '';
    return `Cluster ${cluster.name} in ${cluster.region} has no ${kind} named ${name}${orEmpty}.${hint}`;
  });
}
