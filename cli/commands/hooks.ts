import { CommandError } from '../exit.js';
import { loadFiles } from '../files.js';
import type { FileFlags, HookFlags, OutputFlags } from '../flags.js';
import { serveAdapter, serveCommands, servesHooks } from '../hooks.js';
import { interruption } from '../interruption.js';
import { report } from '../output/data.js';
import { say } from '../output/terminal.js';
import { execute } from '../run.js';
import { withSession } from '../session.js';

export async function hooks(flags: FileFlags & HookFlags & OutputFlags & { forget?: boolean }): Promise<void> {
  const cluster = (await loadFiles(flags)).cluster();
  if (!flags.forget && !servesHooks(flags))
    throw new CommandError('InvalidRequest', 'Give --kubeconfig, or a hook such as --before-delete, or --forget.');

  await withSession(async (session) => {
    const subject = [session.millwright.taskQueue, cluster.identity?.roleArn, cluster.region, cluster.name].join('/');
    const served = flags.kubeconfig
      ? await serveAdapter(session, cluster, flags.kubeconfig)
      : serveCommands(session, subject, flags);
    const request = { cluster, hooks: served ? { ...served, timeout: flags.hookTimeout } : (false as const) };
    const result = await execute(session, [{ workflow: 'setHooks', request }], flags);
    const outcome = served ? `remembers the hooks on task queue ${served.taskQueue}` : 'remembers no hooks';
    report(result, flags, () => [`Cluster ${cluster.name} ${outcome}.`]);
    if (!served) return;
    const stopped = interruption();
    say('Serving them until this is stopped.');
    await stopped;
    say('Stopped. The cluster still waits for these hooks: serve them again, or run `millwright hooks --forget`.');
  });
}
