import { confirm, placeOf, requireTerminal } from '../confirm.js';
import { EXIT } from '../exit.js';
import { loadFiles } from '../files.js';
import type { FileFlags, WaitFlags } from '../flags.js';
import { pointingAtFiles } from '../locate.js';
import { warn } from '../output/terminal.js';
import { execute, run, runIn, type Start } from '../run.js';
import { withSession } from '../session.js';
import { machinesMeant } from './list.js';

export async function describe(flags: FileFlags & WaitFlags & { console?: boolean }): Promise<void> {
  const { cluster, names } = await machinesMeant(flags);
  const starts = names.map((name): Start => ({
    workflow: 'describeMachine',
    request: { cluster, name, console: flags.console },
  }));
  await run(starts, flags);
}

export async function doctor(flags: FileFlags & WaitFlags & { launch?: boolean; yes?: boolean }): Promise<void> {
  const { launch, yes } = flags;
  const manifests = await loadFiles(flags);
  warn(manifests.warnings);
  const { cluster, machines, pools } = manifests.planRequest();
  if (launch && !yes) requireTerminal('doctor --launch');

  const checking = withSession(async (session) => {
    if (launch && !yes) {
      const { account } = await execute(session, [{ workflow: 'checkAccount', request: { cluster } }], flags);
      const question = `Launch a real instance for ${placeOf(cluster, account)}, and delete it? It costs money.`;
      await confirm(question, 'Nothing was launched.');
    }
    return runIn(session, [{ workflow: 'checkAccount', request: { cluster, machines, pools, launch } }], flags);
  });
  const { checks = [] } = await pointingAtFiles(manifests, checking);
  if (checks.some(({ outcome }) => outcome === 'failed')) process.exitCode = EXIT.failed;
}
