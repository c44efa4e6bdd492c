import type { Cluster } from '../../client/index.js';
import { CommandError } from '../exit.js';
import { loadFiles } from '../files.js';
import type { FileFlags, WaitFlags } from '../flags.js';
import type { Results } from '../output/results.js';
import { byName } from '../output/terminal.js';
import { runIn } from '../run.js';
import { withSession } from '../session.js';
import { describeAbsent } from '../suggest.js';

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
