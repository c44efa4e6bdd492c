import { EXIT } from '../exit.js';
import { loadFiles } from '../files.js';
import type { FileFlags, WaitFlags } from '../flags.js';
import { report } from '../output/data.js';
import { warn } from '../output/terminal.js';
import { run } from '../run.js';
import { withSession } from '../session.js';
import { hasSeenWorker, noWorker } from '../workers.js';

interface AuditFlags extends FileFlags, WaitFlags {
  fix?: boolean;
  every?: string;
  unschedule?: boolean;
  exitCode?: boolean;
}

export async function audit(flags: AuditFlags): Promise<void> {
  const { fix, every, unschedule, exitCode } = flags;
  const cluster = (await loadFiles(flags)).cluster();

  if (unschedule) {
    const result = await withSession(({ millwright }) => millwright.unscheduleAudit({ cluster }));
    const has = result.removed ? 'no longer has an' : 'has no';
    report(result, flags, () => [`Cluster ${cluster.name} ${has} audit schedule.`]);
  } else if (every === undefined) {
    const { findings = [] } = await run([{ workflow: 'auditCluster', request: { cluster, fix } }], flags);
    if (exitCode && findings.some(({ fixed }) => !fixed)) process.exitCode = EXIT.differences;
  } else {
    await withSession(async (session) => {
      const result = await session.millwright.scheduleAudit({ cluster, fix }, { every });
      if (!(await hasSeenWorker(session, 0))) warn([`${noWorker(session)} Audits wait until one does.`]);
      const does = fix ? 'audits and fixes' : 'audits';
      report(result, flags, () => [`Schedule ${result.scheduleId} ${does} the cluster every ${every}.`]);
    });
  }
}
