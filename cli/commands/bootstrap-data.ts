import { MAX_MACHINES_IN_REQUEST } from '../../contract/limits.js';
import { loadFiles } from '../files.js';
import type { DeleteFlags, FileFlags, WaitFlags } from '../flags.js';
import { say } from '../output/terminal.js';
import { run, type Start } from '../run.js';
import { machinesMeant } from './list.js';

export async function completeBootstrap(flags: FileFlags & WaitFlags): Promise<void> {
  const { cluster, names } = await machinesMeant(flags);
  const starts: Start[] = [];
  while (names.length > 0) {
    const batch = names.splice(0, MAX_MACHINES_IN_REQUEST);
    const request = batch.length > 1 ? { cluster, names: batch } : { cluster, name: batch[0] };
    starts.push({ workflow: 'completeBootstrap', request });
  }
  await run(starts, flags);
}

export async function deleteBootstrapBucket(flags: DeleteFlags): Promise<void> {
  const { dryRun } = flags;
  const request = { cluster: (await loadFiles(flags)).cluster(), dryRun };
  await run([{ workflow: 'deleteBootstrapBucket', request }], dryRun ? { ...flags, wait: true } : flags);
  if (dryRun) say('This was a dry run: nothing was changed.');
}
