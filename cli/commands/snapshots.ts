import type { InputOf } from '../../client/index.js';
import { workflowIdOfKey } from '../../client/run-names.js';
import { firstArgument } from '../../sealing/first-argument.js';
import { confirm, placeOf, requireTerminal } from '../confirm.js';
import { loadCluster, withFileLines } from '../files.js';
import type { Flags } from '../flags.js';
import { planLines } from '../output/plan.js';
import { report, type Results, snapshotTable } from '../output/results.js';
import { paragraphs, warn } from '../output/terminal.js';
import { rolloutForPlan, runRollouts } from '../rollout.js';
import { isKeyUsed, run, runOne } from '../run.js';
import { type Session, withSession } from '../session.js';
import { idsIn, loadWanted, showPlan, withAllowances } from './apply.js';

type Restore = InputOf<'restoreCluster'>;
type Approval = Pick<Restore, 'snapshot' | 'approved'>;

export async function snapshot(flags: Flags): Promise<void> {
  await run([{ workflow: 'snapshotCluster', request: { cluster: await loadCluster(flags) } }], flags);
}

export async function snapshots(flags: Flags): Promise<void> {
  await run([{ workflow: 'listSnapshots', request: { cluster: await loadCluster(flags) } }], flags);
}

export async function restore(flags: Flags & { snapshot?: string }): Promise<void> {
  const manifests = await loadWanted(flags);
  const request = {
    ...withAllowances(manifests.restoreRequest(), flags),
    snapshot: flags.snapshot,
    force: flags.force,
  };
  const restoring = withSession(async (session) => {
    if (flags.dryRun) {
      const planned = await planRestore(session, request, flags);
      warn(planned.warnings ?? []);
      report(planned, flags, () => restoreLines(planned));
      return;
    }
    const approval = (await approvalOfKey(session, request, flags)) ?? (await approve(session, request, flags));
    await runRollouts(session, [{ workflow: 'restoreCluster', request: { ...request, ...approval } }], flags);
  });
  await withFileLines(manifests, restoring);
}

function planRestore(session: Session, request: Restore, flags: Flags): Promise<Results> {
  const rollout = rolloutForPlan(request.rollout, flags);
  return runOne(session, 'restoreCluster', { ...request, rollout, dryRun: true }, flags);
}

function restoreLines({ snapshot, changes = [] }: Results): string[] {
  return paragraphs([snapshotTable(snapshot ? [snapshot] : []), planLines(changes)]);
}

/** Shows the plan and asks. What is approved is the snapshot that was shown, even if a newer one appears. */
async function approve(session: Session, request: Restore, flags: Flags): Promise<Approval> {
  const planned = await planRestore(session, request, flags);
  showPlan(restoreLines(planned), planned.warnings ?? [], flags);
  if (!flags.yes) {
    requireTerminal('restore');
    const question = `Restore ${placeOf(request.cluster, planned.account)}, and lose all that was written after this snapshot?`;
    await confirm(question, 'Nothing was changed.');
  }
  return { snapshot: planned.snapshot?.s3Uri, approved: request.approved ?? idsIn(planned) };
}

/** To join a key's run, the request must name that run's snapshot as the run did: by its address. */
async function approvalOfKey(session: Session, { snapshot }: Restore, { key }: Flags): Promise<Approval | undefined> {
  if (key === undefined || !(await isKeyUsed(session, key))) return undefined;
  const earlier = (await firstArgument(session.client, { workflowId: workflowIdOfKey(key) })) as Approval | undefined;
  const isSame = snapshot === undefined || earlier?.snapshot?.endsWith(`/${snapshot}.db`);
  return { snapshot: isSame ? earlier?.snapshot : snapshot };
}
