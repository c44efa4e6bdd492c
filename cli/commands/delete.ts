import { isDeepStrictEqual } from 'node:util';
import type { Change, Cluster, InputOf } from '../../client/index.js';
import { MAX_MACHINES_IN_REQUEST } from '../../contract/limits.js';
import { parseMemberName } from '../../contract/pools.js';
import { confirm, placeOf, planForPrompt, requireTerminal } from '../confirm.js';
import { CommandError } from '../exit.js';
import { loadFiles } from '../files.js';
import type { DeleteFlags, FileFlags, WaitFlags } from '../flags.js';
import { planLines } from '../output/plan.js';
import { printResults, type Results } from '../output/results.js';
import { say, warn } from '../output/terminal.js';
import { type RolloutStart, withRollout } from '../rollout.js';
import { execute, run, runIn, type Start } from '../run.js';
import { type Session, withSession } from '../session.js';
import { describeAbsent } from './list.js';

type DeleteOptions = Pick<InputOf<'deleteCluster'>, 'force' | 'timeouts'>;

/** The names of what a command deletes. */
type Doomed = Record<Change['kind'], string[]>;

export async function deleteMachines(flags: DeleteFlags): Promise<void> {
  const manifests = await loadFiles(flags);
  warn(manifests.warnings);
  const [machines, pools] = [manifests.deleteRequests(), manifests.deletePoolRequests()];
  const doomed = { machine: machines.map(({ name }) => name), pool: pools.map(({ name }) => name) };
  const starts = [
    ...inBatches(
      machines.map((request) => ({
        ...request,
        ...deleteOptions(flags, request),
        shrink: flags.shrink ?? request.shrink,
      })),
    ),
    ...pools.map((request): RolloutStart => ({
      workflow: 'deletePool',
      request: { ...request, ...deleteOptions(flags, request) },
    })),
  ];
  // Whoever types a machine's name knows what will go.
  const yes = flags.yes ?? (flags.name !== undefined && pools.length === 0);
  await withSession((session) => remove(session, manifests.cluster(), doomed, starts, { ...flags, yes }));
}

export async function deletePool(flags: DeleteFlags, [name = '']: string[]): Promise<void> {
  const cluster = (await loadFiles(flags)).cluster();
  const request = { cluster, name, ...deleteOptions(flags) };
  await withSession((session) =>
    remove(session, cluster, { machine: [], pool: [name] }, [{ workflow: 'deletePool', request }], flags),
  );
}

export async function deleteCluster(flags: DeleteFlags): Promise<void> {
  const cluster = (await loadFiles(flags)).cluster();
  const request = { cluster, prune: true };
  const besides = 'all else that was made for it, such as stored bootstrap data and the bucket';
  if (!flags.yes && !flags.dryRun) requireTerminal('delete-cluster');
  await withSession(async (session) => {
    if (flags.dryRun) {
      // What an apply would be refused does not hold for a delete.
      await runIn(session, [{ workflow: 'planCluster', request }], { ...flags, wait: true }, (plan) => ({
        ...plan,
        refusals: undefined,
      }));
      say(`This was a dry run. Deleting the cluster also removes ${besides}.`);
      return;
    }
    if (!flags.yes) {
      const { changes, account } = await planForPrompt(session, request, flags);
      if (changes?.length) say(planLines(changes));
      const question = `Terminate every machine of ${placeOf(cluster, account)}, and remove all else made for it?`;
      await confirm(question, 'Nothing was deleted.');
    }
    await runIn(session, [{ workflow: 'deleteCluster', request: { cluster, ...deleteOptions(flags) } }], flags);
  });
}

async function remove(
  session: Session,
  cluster: Cluster,
  doomed: Doomed,
  deletes: RolloutStart[],
  flags: DeleteFlags,
): Promise<void> {
  const request = { cluster, prune: true };
  const withAbsent = async (
    results: Results,
    isFound: (kind: Change['kind'], name: string) => boolean,
  ): Promise<Results> => {
    const warnings = [...(results.warnings ?? [])];
    for (const kind of ['machine', 'pool'] as const) {
      warnings.push(
        ...(await describeAbsent(
          session,
          cluster,
          kind,
          doomed[kind].filter((name) => !isFound(kind, name)),
        )),
      );
    }
    return { ...results, warnings };
  };

  if (flags.dryRun) {
    const { changes: all = [], account } = await execute(session, [{ workflow: 'planCluster', request }], flags);
    const changes = await narrowed(session, cluster, all, doomed, flags);
    printResults(
      await withAbsent({ changes, account }, (kind, name) =>
        changes.some((one) => one.kind === kind && one.name === name),
      ),
      flags,
    );
    say('This was a dry run: nothing was changed.');
    return;
  }
  // A script that has no terminal, or that hides what we say, is not asked.
  if (!flags.yes && process.stdin.isTTY && process.stderr.isTTY) {
    const { changes = [], account } = await planForPrompt(session, request, flags);
    const shown = await narrowed(session, cluster, changes, doomed, flags);
    if (shown.length > 0) say(planLines(shown));
    const what = shown.length > 0 ? 'these' : `whatever is left of ${[...doomed.machine, ...doomed.pool].join(', ')}`;
    await confirm(`Delete ${what} from ${placeOf(cluster, account)}?`, 'Nothing was deleted.');
  }
  const starts: Start[] = [];
  for (const start of deletes) starts.push(await withRollout(session, start, flags));
  await runIn(session, starts, flags, (results) =>
    withAbsent(results, (kind, name) =>
      (results.resources ?? []).some(
        ({ machine = '', id }) =>
          machine === name || (kind === 'pool' && (id === name || parseMemberName(machine)?.pool === name)),
      ),
    ),
  );
}

/** The rows of a plan to delete everything that are about `doomed`. A pool's members have none, and are looked up. */
async function narrowed(
  session: Session,
  cluster: Cluster,
  all: Change[],
  doomed: Doomed,
  flags: DeleteFlags,
): Promise<Change[]> {
  const changes = all.filter(({ kind, name }) => doomed[kind].includes(name));
  const names = doomed.machine.filter(
    (name) => parseMemberName(name) && !changes.some((change) => change.name === name),
  );
  if (names.length === 0) return changes;
  const { machines = [] } = await execute(session, [{ workflow: 'listMachines', request: { cluster, names } }], flags);
  return [...changes, ...machines.map(({ name }): Change => ({ kind: 'machine', name, action: 'delete', fields: [] }))];
}

/** Machines with the same options go in one request. */
function inBatches(requests: InputOf<'deleteMachine'>[]): RolloutStart[] {
  const batches: InputOf<'deleteMachines'>[] = [];
  for (const { name, ...shared } of requests) {
    const batch = batches.findLast(
      ({ names, ...its }) => names.length < MAX_MACHINES_IN_REQUEST && isDeepStrictEqual(its, shared),
    );
    if (batch) batch.names.push(name);
    else batches.push({ ...shared, names: [name] });
  }
  return batches.map(({ names, names: [name = ''], ...shared }) =>
    names.length > 1
      ? { workflow: 'deleteMachines', request: { ...shared, names } }
      : { workflow: 'deleteMachine', request: { ...shared, name } },
  );
}

function deleteOptions({ force, drain, cleanupTimeout }: DeleteFlags, inFile: DeleteOptions = {}): DeleteOptions {
  return {
    force: force ?? inFile.force,
    timeouts: { drain: drain ?? inFile.timeouts?.drain, cleanup: cleanupTimeout ?? inFile.timeouts?.cleanup },
  };
}

export async function release(flags: FileFlags & WaitFlags & { yes?: boolean }): Promise<void> {
  const cluster = (await loadFiles({ ...flags, name: undefined })).cluster();
  if (!flags.name && !flags.yes) {
    requireTerminal('release of a whole cluster');
    await confirm(
      `Stop managing every machine and pool of ${placeOf(cluster)}? They keep running.`,
      'Nothing was released.',
    );
  }
  await run([{ workflow: 'releaseMachines', request: { cluster, names: flags.name } }], flags);
}

export async function completeBootstrap(flags: FileFlags & WaitFlags): Promise<void> {
  const manifests = await loadFiles(flags);
  const [cluster, names] = [manifests.cluster(), manifests.deleteRequests().map(({ name }) => name)];
  if (names.length === 0)
    throw new CommandError('InvalidRequest', "This command takes machines, not pools. A pool's data goes at its ttl.");
  const starts: Start[] = [];
  while (names.length > 0) {
    const batch = names.splice(0, MAX_MACHINES_IN_REQUEST);
    const request = batch.length > 1 ? { cluster, names: batch } : { cluster, name: batch[0] };
    starts.push({ workflow: 'completeBootstrap', request });
  }
  await run(starts, flags);
}

export async function deleteBootstrapBucket(flags: DeleteFlags): Promise<void> {
  const { dryRun } = flags;
  const request = { cluster: (await loadFiles(flags)).cluster(), dryRun };
  await run([{ workflow: 'deleteBootstrapBucket', request }], dryRun ? { ...flags, wait: true } : flags);
  if (dryRun) say('This was a dry run: nothing was changed.');
}
