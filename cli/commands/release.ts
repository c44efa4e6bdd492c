import { confirm, placeOf, requireTerminal } from '../confirm.js';
import { loadFiles } from '../files.js';
import type { FileFlags, WaitFlags } from '../flags.js';
import { run } from '../run.js';

export async function release(flags: FileFlags & WaitFlags & { yes?: boolean }): Promise<void> {
  const cluster = (await loadFiles({ ...flags, name: undefined })).cluster();
  if (!flags.name && !flags.yes) {
    requireTerminal('release of a whole cluster');
    await confirm(
      `Stop managing every machine and pool of ${placeOf(cluster)}? They keep running.`,
      'Nothing was released.',
    );
  }
  await run([{ workflow: 'releaseMachines', request: { cluster, names: flags.name } }], flags);
}
