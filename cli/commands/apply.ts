import { type InputOf, MillwrightError } from '../../client/index.js';
import type { LoadedManifests } from '../../client/manifests/manifests.js';
import { ClusterReader } from '../cluster-reader.js';
import { confirm, placeOf, requireTerminal } from '../confirm.js';
import { EXIT, usageError } from '../exit.js';
import { loadFiles, requireFiles, warnOfIgnored, withFileLines } from '../files.js';
import type { Flags } from '../flags.js';
import { isChange, planLines } from '../output/plan.js';
import { printResults, type Results } from '../output/results.js';
import { print, say, warn } from '../output/terminal.js';
import { mergeRollout, rolloutForPlan, runRollouts } from '../rollout.js';
import { isKeyUsed, run, runOne } from '../run.js';
import { readPlan, reviewOf, savePlan } from '../saved-plan.js';
import { type Session, withSession } from '../session.js';
import { removalIn, warnIfUnhooked } from '../unhooked.js';

export async function plan(flags: Flags): Promise<void> {
  const planned = await (flags.show === undefined ? makePlan(flags) : showSaved(flags.show, flags));
  if (flags.exitCode && planned.changes?.some(isChange)) process.exitCode = EXIT.differences;
}

async function showSaved(file: string, flags: Flags): Promise<Results> {
  const { cluster, ...planned } = await reviewOf(file, flags);
  say(`A saved plan for ${placeOf(cluster, planned.account)}.`);
  printResults(planned, flags);
  return planned;
}

async function makePlan(flags: Flags): Promise<Results> {
  const manifests = await loadWanted(flags);
  const wanted = flags.out ? manifests.desiredRequest() : manifests.planRequest();
  warn([...manifests.pauses, ...manifests.uncompared]);
  const request = { ...withAllowances(wanted, flags), rollout: rolloutForPlan(wanted.rollout, flags) };
  const planning = run([{ workflow: 'planCluster', request }], flags, (result) =>
    withoutExpectedOmissions(result, flags),
  );
  const planned = await withFileLines(manifests, planning);
  if (flags.out) {
    // Reviewing the plan is what allows its replacements.
    const approval = { approved: request.approved ?? idsIn(planned), allowReplace: true };
    const toApply = { ...request, ...approval, rollout: mergeRollout(wanted.rollout, flags) };
    await savePlan(flags.out, toApply, planned, flags);
  }
  return planned;
}

export async function apply(flags: Flags): Promise<void> {
  if (flags.plan !== undefined) return applySaved(await readPlan(flags.plan, flags), flags);

  const manifests = await loadWanted(flags);
  const request = withAllowances(manifests.desiredRequest(), flags);
  const applying = withSession(async (session) => {
    const toPlan = { ...request, rollout: rolloutForPlan(request.rollout, flags) };
    const approved = (await isKeyUsed(session, flags.key)) ? [] : await approvePlan(session, toPlan, flags);
    // The apply runs even if the plan is empty, so that the watch starts and pools store their fallbacks and timeouts.
    await runRollouts(session, [{ workflow: 'applyCluster', request: { ...request, approved } }], flags);
  });
  await withFileLines(manifests, applying);
}

function applySaved(request: InputOf<'applyCluster'>, flags: Flags): Promise<void> {
  const { cluster, prune, pools = [], approved = [], rollout } = request;
  return withSession(async (session) => {
    // Part of a saved plan may be done already, so what it removes takes another plan to tell.
    if (prune || pools.length > 0) {
      const reader = new ClusterReader(session, cluster, flags);
      const { changes = [] } = (await reader.plan(request)) ?? {};
      const digests = new Set(approved.map((id) => id.split('-').at(-1)));
      const isCurrent = changes.every(({ id }) => !id || digests.has(id.split('-').at(-1)));
      if (isCurrent) await warnIfUnhooked(reader, { ...removalIn(changes), rollout }, flags);
    }
    await runRollouts(session, [{ workflow: 'applyCluster', request }], flags);
  });
}

export function withAllowances(wanted: InputOf<'applyCluster'>, flags: Flags): InputOf<'applyCluster'> {
  const { prune = wanted.prune, allowReplace = wanted.allowReplace, takeOver = wanted.takeOver } = flags;
  return { ...wanted, prune, allowReplace, takeOver };
}

export async function loadWanted(flags: Flags): Promise<LoadedManifests> {
  requireFiles(flags);
  if (flags.prune && flags.name) {
    throw usageError('--prune cannot go with names: it would delete all the other machines.');
  }
  const manifests = await loadFiles(flags);
  warn(manifests.warnings.filter((warning) => flags.name ?? !manifests.unread.includes(warning)));
  warnOfIgnored(manifests);
  return manifests;
}

/** With names on the command line, the other machines are left out on purpose, so the plan need not say so. */
function withoutExpectedOmissions(plan: Results, { name }: Flags): Results {
  const { omissions = [], warnings } = plan;
  return name
    ? { ...plan, omissions: [], warnings: warnings?.filter((warning) => !omissions.includes(warning)) }
    : plan;
}

/** Shows the plan, and returns the ids of its changes once the user has agreed to them. */
async function approvePlan(session: Session, request: InputOf<'applyCluster'>, flags: Flags): Promise<string[]> {
  const planned = withoutExpectedOmissions(await runOne(session, 'planCluster', request, flags), flags);
  const { changes = [], omissions = [], warnings = [], refusals = [], account } = planned;
  const others = warnings.filter((warning) => !omissions.includes(warning));
  showPlan(planLines(changes, omissions), others, flags);

  if (refusals.length > 0) {
    const type = planned.refusalType ?? 'Conflict';
    throw new MillwrightError(type, `nothing was changed. ${refusals.join(' ')}`);
  }
  const replaced = changes.filter(({ action }) => action === 'replace').map(({ name }) => name);
  if (replaced.length > 0 && !request.allowReplace) {
    const message = `the plan replaces ${replaced.join(', ')}, so nothing was changed. Add --allow-replace`;
    throw new MillwrightError('Conflict', message);
  }
  const reader = new ClusterReader(session, request.cluster, flags);
  await warnIfUnhooked(reader, { ...removalIn(changes), rollout: request.rollout }, flags);
  if (!flags.yes && changes.some(isChange)) {
    requireTerminal('apply');
    await confirm(`Apply this to ${placeOf(request.cluster, account)}?`, 'Nothing was changed.');
  }
  // An `approved` list in the files was reviewed earlier, and a yes now does not widen it.
  return request.approved ?? idsIn(planned);
}

/** When a program reads standard output, the plan goes to standard error. */
export function showPlan(lines: string[], warnings: string[], flags: Flags): void {
  (flags.json || flags.wait === false ? say : print)([...lines, '']);
  warn(warnings);
}

export function idsIn({ requestId = '', changes = [], assumes = [] }: Results): string[] {
  return [requestId, ...changes.flatMap(({ id }) => id ?? []), ...assumes];
}
