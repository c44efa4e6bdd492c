import { CommandError } from '../exit.js';
import { loadFiles } from '../files.js';
import type { FileFlags, OutputFlags } from '../flags.js';
import { printResults } from '../output/results.js';
import { execute, run } from '../run.js';
import { withSession } from '../session.js';

export async function list(flags: FileFlags & OutputFlags): Promise<void> {
  await run('listMachines', [{ cluster: (await loadFiles(flags)).cluster() }], flags);
}

export async function get(flags: FileFlags & OutputFlags): Promise<void> {
  const manifests = await loadFiles(flags);
  const cluster = manifests.cluster();
  const names = manifests.deleteRequests().map(({ name }) => name);
  const results = await withSession((session) => execute(session, 'listMachines', [{ cluster, names }]));

  const absent = names.filter((name) => !results.machines?.some((machine) => machine.name === name));
  if (absent.length > 0) {
    const message = `Cluster ${cluster.name} in ${cluster.region} has no machine named ${absent.join(' or ')}.`;
    throw new CommandError('NotFound', message, { names: absent });
  }
  printResults(results, flags);
}
