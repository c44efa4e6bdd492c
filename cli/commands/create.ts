import { MillwrightError } from '../../client/errors.js';
import type { InputOf } from '../../client/index.js';
import type { FieldChange } from '../../contract/schemas/results.js';
import { pathsOf } from '../../model/fields.js';
import { loadFiles, requireFiles, warnOfIgnored, withFileLines } from '../files.js';
import type { Flags } from '../flags.js';
import type { Results } from '../output/results.js';
import { warn } from '../output/terminal.js';
import { isKeyUsed, keyAt, runAndPrint, runOne, type Start } from '../run.js';
import { type Session, withSession } from '../session.js';

export async function create(flags: Flags): Promise<void> {
  requireFiles(flags);
  const manifests = await loadFiles(flags);
  warn(manifests.warnings);
  warnOfIgnored(manifests);
  const request = manifests.hasPools ? manifests.desiredRequest() : manifests.createRequest();
  const { cluster, machines = [], pools = [], by, reason }: InputOf<'applyCluster'> = request;
  if (flags.dryRun) {
    const { dryRun } = await import('./dry-run.js');
    await dryRun(manifests, { cluster, machines, pools }, flags);
    return;
  }

  const [first, second] = machines;
  const starts: Start[] = [];
  if (second) {
    const onFailure = flags.onFailure ?? manifests.onFailure();
    starts.push({ workflow: 'createMachines', request: { cluster, machines, onFailure, by, reason } });
  } else if (first) {
    starts.push({ workflow: 'createMachine', request: { cluster, ...first, by, reason } });
  }

  // An apply returns the whole cluster, and a create only what it was asked for.
  const [machineNames, poolNames] = [machines, pools].map((list) => new Set(list.map(({ name }) => name)));
  const onlyAskedFor = (results: Results): Results => ({
    ...results,
    machines: results.machines?.filter(({ name, pool = '' }) => machineNames?.has(name) || poolNames?.has(pool)),
    pools: results.pools?.filter(({ name }) => poolNames?.has(name)),
  });
  const creating = withSession(async (session) => {
    if (pools.length > 0) {
      const isResumed = await isKeyUsed(session, keyAt(starts.length, flags.key));
      if (!isResumed) await refuseChangedPools(session, { cluster, pools }, flags);
      starts.push({ workflow: 'applyCluster', request: { cluster, pools, by, reason } });
    }
    await runAndPrint(session, starts, flags, onlyAskedFor);
  });
  await withFileLines(manifests, creating);
}

/** A create only adds what is missing. Changing a pool can terminate members, so that needs `apply`. */
async function refuseChangedPools(session: Session, request: InputOf<'applyCluster'>, flags: Flags): Promise<void> {
  const { changes = [] } = await runOne(session, 'planCluster', request, flags);
  const isShort = ({ path, from, to }: FieldChange): boolean => path === 'members' && Number(from) < Number(to);
  const differing = changes.filter(({ action, fields }) => action !== 'create' && !fields.every(isShort));
  if (differing.length === 0) return;
  const which = differing.map(({ name, fields }) => `pool ${name} exists, and differs in ${pathsOf(fields)}`);
  throw new MillwrightError('Conflict', `nothing was changed: ${which.join('; ')}. Change it with millwright apply`);
}
