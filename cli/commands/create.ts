import { type InputOf, ManifestError, MillwrightError } from '../../client/index.js';
import type { LoadedManifests } from '../../client/manifests/manifests.js';
import { inBatch } from '../../contract/validation/index.js';
import { loadFiles, requireFiles } from '../files.js';
import type { FileFlags, WaitFlags } from '../flags.js';
import { warn } from '../output/terminal.js';
import { run } from '../run.js';

interface CreateFlags extends FileFlags, WaitFlags {
  onFailure?: InputOf<'createMachines'>['onFailure'];
  dryRun?: boolean;
}

export async function create(flags: CreateFlags): Promise<void> {
  requireFiles(flags);
  const manifests = await loadFiles(flags);
  warn(manifests.warnings);
  if (flags.dryRun) {
    const { dryRun } = await import('./dry-run.js');
    await dryRun(manifests, flags);
    return;
  }

  const { cluster, machines, onFailure } = manifests.createRequest();
  const [first, ...others] = machines;
  try {
    await (first && others.length === 0
      ? run('createMachine', [{ cluster, ...first }], flags)
      : run('createMachines', [{ cluster, machines, onFailure: flags.onFailure ?? onFailure }], flags));
  } catch (error) {
    throw pointingAtFiles(error, manifests, others.length > 0);
  }
}

/** The engine knows a field by its path in the request, and the user knows it by its line in a file. */
function pointingAtFiles(error: unknown, manifests: LoadedManifests, isBatch: boolean): unknown {
  if (!(error instanceof MillwrightError) || error.type !== 'InvalidRequest') return error;
  const { problems = [], machines, cleanup } = error.details;
  if (problems.length === 0 || machines || cleanup?.resources.length) return error;
  return new ManifestError(manifests.locate(isBatch ? problems : problems.map((one) => inBatch(one, 0, true))));
}
