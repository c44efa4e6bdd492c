import { confirm, placeOf, requireTerminal } from '../confirm.js';
import { EXIT } from '../exit.js';
import { loadCluster, loadFiles, withFileLines } from '../files.js';
import type { Flags } from '../flags.js';
import { report } from '../output/results.js';
import { warn } from '../output/terminal.js';
import { run, runAndPrint, runOne, type Start } from '../run.js';
import { withSession } from '../session.js';
import { hasSeenWorker, noWorker } from '../workers.js';
import { namesMeant } from './list.js';

export async function describe(flags: Flags): Promise<void> {
  const { cluster, names } = await namesMeant(flags);
  await withSession(async (session) => {
    const { machines = [], pools = [] } = await runOne(session, 'listMachines', { cluster, names }, flags);
    const isPool = (name?: string): boolean => pools.some((pool) => pool.name === name);
    const starts = names
      .filter((name) => !isPool(name))
      .map((name): Start => ({ workflow: 'describeMachine', request: { cluster, name, console: flags.console } }));
    const members = machines.filter(({ pool }) => isPool(pool));
    await runAndPrint(session, starts, { ...flags, showsMembers: true }, (results) => ({
      ...results,
      machines: [...(results.machines ?? []), ...members],
      ...(pools.length > 0 && { pools }),
    }));
  });
}

export async function awaitHealthy(flags: Flags): Promise<void> {
  const cluster = await loadCluster({ ...flags, name: undefined });
  const request = { cluster, names: flags.name, timeout: flags.healthyTimeout };
  await run([{ workflow: 'awaitHealthy', request }], flags);
}

export async function doctor(flags: Flags & { launch?: boolean }): Promise<void> {
  const { launch, yes } = flags;
  const manifests = await loadFiles(flags);
  warn(manifests.warnings);
  const { cluster, machines, pools } = manifests.planRequest();
  if (launch && !yes) requireTerminal('doctor --launch');

  const checking = withSession(async (session) => {
    if (launch && !yes) {
      const { account } = await runOne(session, 'checkAccount', { cluster }, flags);
      const question = `Launch a real instance for ${placeOf(cluster, account)}, and delete it? It costs money.`;
      await confirm(question, 'Nothing was launched.');
    }
    return runAndPrint(session, [{ workflow: 'checkAccount', request: { cluster, machines, pools, launch } }], flags);
  });
  const { checks = [] } = await withFileLines(manifests, checking);
  if (checks.some(({ outcome }) => outcome === 'failed')) process.exitCode = EXIT.failed;
}

export async function audit(flags: Flags & { fix?: boolean; every?: string; unschedule?: boolean }): Promise<void> {
  const { fix, every, unschedule, exitCode } = flags;
  const cluster = await loadCluster(flags);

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
