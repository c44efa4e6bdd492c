import { type InputOf, MillwrightError } from '../../client/index.js';
import type { LoadedManifests } from '../../client/manifests/manifests.js';
import { UNUSABLE_DATA } from '../../contract/failures.js';
import { confirm, placeOf, requireTerminal } from '../confirm.js';
import { CommandError, EXIT } from '../exit.js';
import { loadFiles, requireFiles } from '../files.js';
import type { FileFlags, RolloutFlags, WaitFlags } from '../flags.js';
import { pointingAtFiles } from '../locate.js';
import { isChange, planLines } from '../output/plan.js';
import { print, say, warn } from '../output/terminal.js';
import { rolloutForPlan, withRollout } from '../rollout.js';
import { execute, run, runIn } from '../run.js';
import { type Session, withSession } from '../session.js';

interface PlanFlags extends FileFlags, WaitFlags, RolloutFlags {
  prune?: boolean;
  exitCode?: boolean;
}

interface ApplyFlags extends PlanFlags {
  allowReplace?: boolean;
  yes?: boolean;
}

export async function plan(flags: PlanFlags): Promise<void> {
  const manifests = await loadWanted(flags);
  const wanted = manifests.planRequest();
  const request = { ...wanted, prune: flags.prune ?? wanted.prune, rollout: rolloutForPlan(wanted.rollout, flags) };
  const { changes = [] } = await pointingAtFiles(manifests, run([{ workflow: 'planCluster', request }], flags));
  if (flags.exitCode && changes.some(isChange)) process.exitCode = EXIT.differences;
}

export async function apply(flags: ApplyFlags): Promise<void> {
  const manifests = await loadWanted(flags);
  const wanted = manifests.desiredRequest();
  const { prune = wanted.prune, allowReplace = wanted.allowReplace } = flags;
  const request = { ...wanted, prune, allowReplace };
  const applying = withSession(async (session) => {
    // It runs even when nothing changes: a pool keeps new bootstrap data and settings for its next launches.
    const approved = await approvePlan(session, { ...request, rollout: rolloutForPlan(request.rollout, flags) }, flags);
    const start = await withRollout(session, { workflow: 'applyCluster', request: { ...request, approved } }, flags);
    await runIn(session, [start], flags);
  });
  await pointingAtFiles(manifests, applying);
}

export async function replace(flags: FileFlags & RolloutFlags): Promise<void> {
  const manifests = await loadWanted(flags);
  const { cluster, machines: [machine] = [], rollout } = manifests.desiredRequest();
  if (!machine) {
    throw new CommandError(
      'InvalidRequest',
      'That is a pool. Change its spec and apply it, or delete one of its members.',
    );
  }
  const request = { cluster, ...machine, rollout };
  const replacing = withSession(async (session) =>
    runIn(session, [await withRollout(session, { workflow: 'replaceMachine', request }, flags)], flags),
  );
  await pointingAtFiles(manifests, replacing);
}

export async function scale(
  flags: FileFlags & RolloutFlags & { replicas: number },
  [name = '']: string[],
): Promise<void> {
  const request = { cluster: (await loadFiles(flags)).cluster(), name, replicas: flags.replicas };
  await withSession(async (session) =>
    runIn(session, [await withRollout(session, { workflow: 'scalePool', request }, flags)], flags),
  );
}

async function loadWanted(flags: PlanFlags): Promise<LoadedManifests> {
  requireFiles(flags);
  if (flags.prune && flags.name) {
    throw new CommandError('InvalidRequest', '--prune cannot go with names: it would delete all the other machines.');
  }
  const manifests = await loadFiles(flags);
  warn(manifests.warnings);
  return manifests;
}

/** Shows the plan, and returns the ids of its changes once the user has agreed to them. */
async function approvePlan(session: Session, request: InputOf<'applyCluster'>, flags: ApplyFlags): Promise<string[]> {
  const {
    changes = [],
    warnings = [],
    refusals = [],
    account,
  } = await execute(session, [{ workflow: 'planCluster', request }], flags);
  // Otherwise standard output is for the result alone.
  (flags.json || flags.wait === false ? say : print)([...planLines(changes), '']);
  warn(warnings);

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
  return request.approved ?? changes.flatMap(({ id }) => id ?? []);
}
