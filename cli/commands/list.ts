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
  await withSession((session) => runIn(session, [{ workflow: 'listMachines', request }], flags, sorted));
}

export async function get(flags: FileFlags & WaitFlags): Promise<void> {
  const { cluster, names } = await machinesMeant(flags);
  await withSession((session) =>
    runIn(session, [{ workflow: 'listMachines', request: { cluster, names } }], flags, async (results) => {
      const absent = names.filter((name) => !results.machines?.some((machine) => machine.name === name));
      if (absent.length === 0) return sorted(results);
      throw new CommandError('NotFound', await describeAbsent(session, cluster, 'machine', absent), { names: absent });
    }),
  );
}

/** The machines that the arguments name, or else all that the files define. */
export async function machinesMeant(flags: FileFlags): Promise<{ cluster: Cluster; names: string[] }> {
  const manifests = await loadFiles(flags);
  const cluster = manifests.cluster();
  const names = manifests.deleteRequests().map(({ name }) => name);
  if (names.length > 0) return { cluster, names };
  throw new CommandError(
    'InvalidRequest',
    'This command takes machines, not pools. `millwright list` shows their members.',
  );
}

function sorted(results: Results): Results {
  return { ...results, machines: results.machines?.toSorted(byName) };
}
