import type { InputOf } from '../../client/index.js';
import { loadFiles, requireFiles } from '../files.js';
import type { FileFlags, WaitFlags } from '../flags.js';
import { pointingAtFiles } from '../locate.js';
import type { Results } from '../output/results.js';
import { warn } from '../output/terminal.js';
import { runIn, type Start } from '../run.js';
import { withSession } from '../session.js';

interface CreateFlags extends FileFlags, WaitFlags {
  onFailure?: InputOf<'createMachines'>['onFailure'];
  dryRun?: boolean;
}

export async function create(flags: CreateFlags): Promise<void> {
  requireFiles(flags);
  const manifests = await loadFiles(flags);
  warn(manifests.warnings);
  const request = manifests.poolNames.length > 0 ? manifests.desiredRequest() : manifests.createRequest();
  const { cluster, machines = [], pools = [] }: InputOf<'applyCluster'> = request;
  if (flags.dryRun) {
    const { dryRun } = await import('./dry-run.js');
    await dryRun(manifests, { cluster, machines, pools }, flags);
    return;
  }

  const [first, second] = machines;
  const starts: Start[] = [];
  if (second) {
    const onFailure = flags.onFailure ?? manifests.onFailure();
    starts.push({ workflow: 'createMachines', request: { cluster, machines, onFailure } });
  } else if (first) {
    starts.push({ workflow: 'createMachine', request: { cluster, ...first } });
  }
  if (pools.length > 0) starts.push({ workflow: 'applyCluster', request: { cluster, pools } });

  // An apply returns the whole cluster, and a create only what it was asked for.
  const [machineNames, poolNames] = [machines, pools].map((list) => new Set(list.map(({ name }) => name)));
  const onlyAskedFor = (results: Results): Results => ({
    ...results,
    machines: results.machines?.filter(({ name, pool = '' }) => machineNames?.has(name) || poolNames?.has(pool)),
    pools: results.pools?.filter(({ name }) => poolNames?.has(name)),
  });
  await pointingAtFiles(
    manifests,
    withSession((session) => runIn(session, starts, flags, onlyAskedFor)),
  );
}
