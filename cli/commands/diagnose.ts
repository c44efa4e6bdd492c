import { confirm, placeOf, requireTerminal } from '../confirm.js';
import { EXIT } from '../exit.js';
import { loadFiles, pointingAtFiles } from '../files.js';
import type { FileFlags, RolloutFlags, WaitFlags } from '../flags.js';
import { report } from '../output/results.js';
import { warn } from '../output/terminal.js';
import { execute, run, runIn, type Start } from '../run.js';
import { withSession } from '../session.js';
import { hasSeenWorker, noWorker } from '../workers.js';
import { namesMeant } from './list.js';

export async function describe(flags: FileFlags & WaitFlags & { console?: boolean }): Promise<void> {
  const { cluster, names } = await namesMeant(flags);
  await withSession(async (session) => {
    const { machines = [], pools = [] } = await execute(
      session,
      [{ workflow: 'listMachines', request: { cluster, names } }],
      flags,
    );
    const isPool = (name?: string): boolean => pools.some((pool) => pool.name === name);
    const starts = names
      .filter((name) => !isPool(name))
      .map((name): Start => ({ workflow: 'describeMachine', request: { cluster, name, console: flags.console } }));
    const members = machines.filter(({ pool }) => isPool(pool));
    await runIn(session, starts, { ...flags, showsMembers: true }, (results) => ({
      ...results,
      machines: [...(results.machines ?? []), ...members],
      ...(pools.length > 0 && { pools }),
    }));
  });
}

export async function awaitHealthy(flags: FileFlags & RolloutFlags): Promise<void> {
  const cluster = (await loadFiles({ ...flags, name: undefined })).cluster();
  await run(
    [{ workflow: 'awaitHealthy', request: { cluster, names: flags.name, timeout: flags.healthyTimeout } }],
    flags,
  );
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
