import { type InputOf, MillwrightError } from '../../client/index.js';
import type { LoadedManifests } from '../../client/manifests/manifests.js';
import { UNUSABLE_DATA } from '../../contract/failures.js';
import { confirm, placeOf, requireTerminal } from '../confirm.js';
import { CommandError, EXIT } from '../exit.js';
import { loadFiles, pointingAtFiles, requireFiles } from '../files.js';
import type { FileFlags, RolloutFlags, WaitFlags } from '../flags.js';
import { isChange, planLines } from '../output/plan.js';
import type { Results } from '../output/results.js';
import { print, say, warn } from '../output/terminal.js';
import { laidOver, rolloutForPlan, withRollout } from '../rollout.js';
import { execute, isResumed, runIn } from '../run.js';
import { readPlan, savePlan } from '../saved-plan.js';
import { type Session, withSession } from '../session.js';

interface PlanFlags extends FileFlags, WaitFlags, RolloutFlags {
  prune?: boolean;
  exitCode?: boolean;
  out?: string;
}

interface ApplyFlags extends PlanFlags {
  plan?: string;
  allowReplace?: boolean;
  yes?: boolean;
}

export async function plan(flags: PlanFlags): Promise<void> {
  const manifests = await loadWanted(flags);
  const wanted = flags.out ? manifests.desiredRequest() : manifests.planRequest();
  const request = { ...wanted, prune: flags.prune ?? wanted.prune, rollout: rolloutForPlan(wanted.rollout, flags) };
  const planned = await pointingAtFiles(
    manifests,
    withSession((session) =>
      runIn(session, [{ workflow: 'planCluster', request }], flags, (result) => asAsked(result, flags)),
    ),
  );
  if (flags.out) {
    // Reviewing the plan is what allows its replacements.
    const approval = { approved: request.approved ?? idsIn(planned), allowReplace: true };
    await savePlan(flags.out, { ...request, ...approval, rollout: laidOver(wanted.rollout, flags) }, flags);
  }
  if (flags.exitCode && planned.changes?.some(isChange)) process.exitCode = EXIT.differences;
}

export async function apply(flags: ApplyFlags): Promise<void> {
  if (flags.plan !== undefined) {
    const saved = await readPlan(flags.plan, flags);
    return withSession((session) => carryOut(session, saved, flags));
  }

  const manifests = await loadWanted(flags);
  const wanted = manifests.desiredRequest();
  const { prune = wanted.prune, allowReplace = wanted.allowReplace } = flags;
  const request = { ...wanted, prune, allowReplace };
  const applying = withSession(async (session) => {
    // It runs even when nothing changes: a pool keeps its new fallbacks, timeouts and healing for its next launches.
    const toPlan = { ...request, rollout: rolloutForPlan(request.rollout, flags) };
    const approved = (await isResumed(session, flags)) ? [] : await approvePlan(session, toPlan, flags);
    await carryOut(session, { ...request, approved }, flags);
  });
  await pointingAtFiles(manifests, applying);
}

async function carryOut(session: Session, request: InputOf<'applyCluster'>, flags: ApplyFlags): Promise<void> {
  await runIn(session, [await withRollout(session, { workflow: 'applyCluster', request }, flags)], flags);
}

async function loadWanted(flags: PlanFlags): Promise<LoadedManifests> {
  requireFiles(flags);
  if (flags.prune && flags.name) {
    throw new CommandError('InvalidRequest', '--prune cannot go with names: it would delete all the other machines.');
  }
  const manifests = await loadFiles(flags);
  warn(manifests.warnings.filter((warning) => flags.name ?? !manifests.unread.includes(warning)));
  return manifests;
}

/** Whoever names some machines means to leave the others out. */
function asAsked(plan: Results, { name }: FileFlags): Results {
  const { omissions = [], warnings } = plan;
  return name
    ? { ...plan, omissions: [], warnings: warnings?.filter((warning) => !omissions.includes(warning)) }
    : plan;
}

/** Shows the plan, and returns the ids of its changes once the user has agreed to them. */
async function approvePlan(session: Session, request: InputOf<'applyCluster'>, flags: ApplyFlags): Promise<string[]> {
  const planned = asAsked(await execute(session, [{ workflow: 'planCluster', request }], flags), flags);
  const { changes = [], omissions = [], warnings = [], refusals = [], account } = planned;
  // Otherwise standard output is for the result alone.
  (flags.json || flags.wait === false ? say : print)([...planLines(changes, omissions), '']);
  warn(warnings.filter((warning) => !omissions.includes(warning)));

  if (refusals.length > 0) {
    const type = refusals.some((refusal) => refusal.startsWith(UNUSABLE_DATA)) ? 'InvalidRequest' : 'Conflict';
    throw new MillwrightError(type, `nothing was changed. ${refusals.join(' ')}`);
  }
  const replaced = changes.filter(({ action }) => action === 'replace').map(({ name }) => name);
  if (replaced.length > 0 && !request.allowReplace) {
    const message = `the plan replaces ${replaced.join(', ')}, so nothing was changed. Add --allow-replace`;
    throw new MillwrightError('Conflict', message);
  }
  if (!flags.yes && changes.some(isChange)) {
    requireTerminal('apply');
    await confirm(`Apply this to ${placeOf(request.cluster, account)}?`, 'Nothing was changed.');
  }
  // A file's own list was approved earlier, and a yes now does not widen it.
  return request.approved ?? idsIn(planned);
}

function idsIn({ requestId = '', changes = [] }: Results): string[] {
  return [requestId, ...changes.flatMap(({ id }) => id ?? [])];
}
