import { isDeepStrictEqual } from 'node:util';
import { type Change, type CleanupEntry, type Cluster, type InputOf } from '../../client/index.js';
import { MAX_MACHINES_IN_REQUEST } from '../../contract/core/limits.js';
import { inGroupsOf } from '../../contract/core/lists.js';
import { parseMemberName } from '../../contract/core/pools.js';
import { ClusterReader } from '../cluster-reader.js';
import { confirm, hasTerminal, noTerminalError, placeOf, requireTerminal } from '../confirm.js';
import { usageError } from '../exit.js';
import { loadCluster, loadFiles } from '../files.js';
import type { Flags } from '../flags.js';
import { planLines } from '../output/plan.js';
import { printResults, type Results } from '../output/results.js';
import { say, warn } from '../output/terminal.js';
import { isMaster, threatToControlPlane } from '../quorum.js';
import { type RolloutStart, runRollouts } from '../rollout.js';
import { type Amend, isKeyUsed, keyAt, run, runAndPrint, runOne, type Start } from '../run.js';
import { type Session, withSession } from '../session.js';
import { warnIfUnhooked } from '../unhooked.js';
import { describeAbsent } from './list.js';

type DeleteOptions = Pick<InputOf<'deleteCluster'>, 'force' | 'timeouts'>;

/** The names of what a command deletes. */
type Targets = Record<Change['kind'], string[]>;

interface Deletion {
  cluster: Cluster;
  targets: Targets;
  starts: RolloutStart[];
  /** Nothing was named, so the targets are all that the files hold. */
  isOfAll?: boolean;
}

export async function deleteMachines(flags: Flags): Promise<void> {
  const manifests = await loadFiles(flags);
  warn(manifests.warnings);
  const [machines, pools] = [manifests.deleteRequests(), manifests.deletePoolRequests()];
  const targets = { machine: machines.map(({ name }) => name), pool: pools.map(({ name }) => name) };
  const withFlags = machines.map((request) => ({
    ...request,
    ...deleteOptions(flags, request),
    shrink: flags.shrink ?? request.shrink,
  }));
  const starts = inBatches(withFlags);
  for (const request of pools)
    starts.push({ workflow: 'deletePool', request: { ...request, ...deleteOptions(flags, request) } });
  await remove({ cluster: manifests.cluster(), targets, starts, isOfAll: !flags.name }, flags);
}

export async function deletePool(flags: Flags, [name = '']: string[]): Promise<void> {
  const cluster = await loadCluster(flags);
  const request = { cluster, name, ...deleteOptions(flags) };
  await remove(
    { cluster, targets: { machine: [], pool: [name] }, starts: [{ workflow: 'deletePool', request }] },
    flags,
  );
}

export async function deleteCluster(flags: Flags): Promise<void> {
  const cluster = await loadCluster(flags);
  if (flags.dryRun) {
    // The plan's refusals hold for an apply, and not for a delete.
    const withoutRefusals: Amend = (plan) => ({ ...plan, refusals: undefined });
    await run(
      [{ workflow: 'planCluster', request: { cluster, prune: true } }],
      { ...flags, wait: true },
      withoutRefusals,
    );
    const besides = 'all else that was made for it, such as stored bootstrap data and the bucket';
    say(`This was a dry run. Deleting the cluster also removes ${besides}.`);
    return;
  }
  if (!flags.yes) requireTerminal('delete-cluster');
  await withSession(async (session) => {
    if (!flags.yes) {
      const { changes, account } = (await new ClusterReader(session, cluster, flags).planOfDelete()) ?? {};
      if (changes?.length) say(planLines(changes));
      const question = `Terminate every machine of ${placeOf(cluster, account)}, and remove all else made for it?`;
      await confirm(question, 'Nothing was deleted.');
    }
    await runAndPrint(session, [{ workflow: 'deleteCluster', request: { cluster, ...deleteOptions(flags) } }], flags);
  });
}

/** Shows a dry run, or asks and then deletes. Warns of each target that does not exist. */
function remove(deletion: Deletion, flags: Flags): Promise<void> {
  const { cluster, targets, starts } = deletion;
  return withSession(async (session) => {
    if (flags.dryRun) {
      const plan = await runOne(session, 'planCluster', { cluster, prune: true }, flags);
      const changes = await changesTo(targets, plan, new ClusterReader(session, cluster, flags));
      printResults(await withAbsenceWarnings({ changes, account: plan.account }, targets, session, cluster), flags);
      say('This was a dry run: nothing was changed.');
      return;
    }
    const resumed = await Promise.all(starts.map((_, index) => isKeyUsed(session, keyAt(index, flags.key))));
    if (resumed.includes(false)) await review(deletion, new ClusterReader(session, cluster, flags), flags);
    await runRollouts(session, starts, flags, (results) => withAbsenceWarnings(results, targets, session, cluster));
  });
}

/** Says what the delete leaves behind, and returns once it has whatever consent it needs. */
async function review(deletion: Deletion, reader: ClusterReader, flags: Flags): Promise<void> {
  const { cluster, targets, starts, isOfAll } = deletion;
  if (isOfAll && !flags.yes && !hasTerminal()) throw noTerminalError('A delete of all that the files hold');
  const threat = flags.yes ? undefined : await findThreat(targets.machine, reader);
  if (threat && !hasTerminal()) throw noTerminalError(`${threat} So this delete`);

  const removal = { machines: targets.machine, pools: targets.pool.map((name) => ({ name, replicas: 0 })) };
  await warnIfUnhooked(reader, { ...removal, rollout: starts[0]?.request.rollout }, flags);
  if (flags.yes || !hasTerminal() || !(isOfAll || threat || targets.pool.length > 0)) return;

  const plan = (await reader.planOfDelete()) ?? {};
  const shown = await changesTo(targets, plan, reader);
  if (shown.length > 0) say(planLines(shown));
  if (threat) say(threat, 'red');
  const what = shown.length > 0 ? 'these' : `whatever is left of ${[...targets.machine, ...targets.pool].join(', ')}`;
  await confirm(`Delete ${what} from ${placeOf(cluster, plan.account)}?`, 'Nothing was deleted.');
}

/** How deleting these machines could cost the cluster its control plane, if it could. */
async function findThreat(names: string[], reader: ClusterReader): Promise<string | undefined> {
  if (names.length === 0) return undefined;
  const { machines } = (await reader.listing(names)) ?? {};
  if (!machines) return 'The cluster could not be read, and its quorum may be at stake.';
  if (!machines.some((machine) => isMaster(machine) && names.includes(machine.name))) return undefined;
  return threatToControlPlane(machines, names, await reader.namesBeingDeleted());
}

async function withAbsenceWarnings(
  results: Results,
  targets: Targets,
  session: Session,
  cluster: Cluster,
): Promise<Results> {
  const warnings = [...(results.warnings ?? [])];
  for (const kind of ['machine', 'pool'] as const) {
    const absent = targets[kind].filter((name) => !mentions(results, kind, name));
    warnings.push(...(await describeAbsent(session, cluster, kind, absent)));
  }
  return { ...results, warnings };
}

/** Whether a dry run's changes, or a delete's resources, include this machine or pool. */
function mentions({ changes = [], resources = [] }: Results, kind: Change['kind'], name: string): boolean {
  const isOfIt = ({ machine = '', id }: CleanupEntry): boolean =>
    machine === name || (kind === 'pool' && (id === name || parseMemberName(machine)?.pool === name));
  return changes.some((change) => change.kind === kind && change.name === name) || resources.some(isOfIt);
}

/** Narrows a plan that deletes everything to the targets. A plan has no rows for a pool's members, so they are looked up. */
async function changesTo(targets: Targets, plan: Results, reader: ClusterReader): Promise<Change[]> {
  const changes = (plan.changes ?? []).filter(({ kind, name }) => targets[kind].includes(name));
  const names = targets.machine.filter((name) => parseMemberName(name) && !changes.some((one) => one.name === name));
  if (names.length === 0) return changes;
  const { machines = [] } = (await reader.listing(targets.machine)) ?? {};
  const members = machines.filter(({ name }) => names.includes(name));
  return [...changes, ...members.map(({ name }): Change => ({ kind: 'machine', name, action: 'delete', fields: [] }))];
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

function deleteOptions({ force, drain, cleanupTimeout }: Flags, inFile: DeleteOptions = {}): DeleteOptions {
  return {
    force: force ?? inFile.force,
    timeouts: { drain: drain ?? inFile.timeouts?.drain, cleanup: cleanupTimeout ?? inFile.timeouts?.cleanup },
  };
}

export async function release(flags: Flags): Promise<void> {
  const cluster = await loadCluster({ ...flags, name: undefined });
  if (!flags.name && !flags.yes) {
    requireTerminal('release of a whole cluster');
    const question = `Stop managing every machine and pool of ${placeOf(cluster)}? They keep running.`;
    await confirm(question, 'Nothing was released.');
  }
  await run([{ workflow: 'releaseMachines', request: { cluster, names: flags.name } }], flags);
}

export async function completeBootstrap(flags: Flags): Promise<void> {
  const manifests = await loadFiles(flags);
  const [cluster, names] = [manifests.cluster(), manifests.deleteRequests().map(({ name }) => name)];
  if (names.length === 0) throw usageError("This command takes machines, not pools. A pool's data goes at its ttl.");
  const starts = inGroupsOf(MAX_MACHINES_IN_REQUEST, names).map((batch): Start => ({
    workflow: 'completeBootstrap',
    request: batch.length > 1 ? { cluster, names: batch } : { cluster, name: batch[0] },
  }));
  await run(starts, flags);
}

export async function deleteBootstrapBucket(flags: Flags): Promise<void> {
  const { dryRun } = flags;
  const request = { cluster: await loadCluster(flags), dryRun };
  await run([{ workflow: 'deleteBootstrapBucket', request }], dryRun ? { ...flags, wait: true } : flags);
  if (dryRun) say('This was a dry run: nothing was changed.');
}
