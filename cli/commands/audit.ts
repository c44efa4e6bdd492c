import { loadFiles } from '../files.js';
import type { FileFlags, WaitFlags } from '../flags.js';
import { print, printJson, warn } from '../output/terminal.js';
import { run } from '../run.js';
import { withSession } from '../session.js';
import { hasSeenWorker, noWorker } from '../workers.js';

interface AuditFlags extends FileFlags, WaitFlags {
  fix?: boolean;
  every?: string;
  unschedule?: boolean;
}

export async function audit(flags: AuditFlags): Promise<void> {
  const { fix, every, unschedule, json } = flags;
  const cluster = (await loadFiles(flags)).cluster();
  const report = (result: object, sentence: string): void => (json ? printJson(result) : print(sentence));

  if (unschedule) {
    const result = await withSession(({ millwright }) => millwright.unscheduleAudit({ cluster }));
    report(result, `Cluster ${cluster.name} ${result.removed ? 'no longer has an' : 'has no'} audit schedule.`);
  } else if (every === undefined) {
    await run('auditCluster', [{ cluster, fix }], flags);
  } else {
    await withSession(async (session) => {
      const result = await session.millwright.scheduleAudit({ cluster, fix }, { every });
      if (!(await hasSeenWorker(session, 0))) warn([`${noWorker(session)} Audits wait until one does.`]);
      report(
        result,
        `Schedule ${result.scheduleId} ${fix ? 'audits and fixes' : 'audits'} the cluster every ${every}.`,
      );
    });
  }
}
