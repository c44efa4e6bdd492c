import { MAX_MACHINES_IN_REQUEST } from '../../contract/limits.js';
import { CommandError } from '../exit.js';
import { loadFiles } from '../files.js';
import type { DeleteFlags, FileFlags, WaitFlags } from '../flags.js';
import { say } from '../output/terminal.js';
import { run, type Start } from '../run.js';

export async function completeBootstrap(flags: FileFlags & WaitFlags): Promise<void> {
  const manifests = await loadFiles(flags);
  const [cluster, names] = [manifests.cluster(), manifests.deleteRequests().map(({ name }) => name)];
  if (names.length === 0)
    throw new CommandError('InvalidRequest', "This command takes machines, not pools. A pool's data goes at its ttl.");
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
