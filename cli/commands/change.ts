import { MillwrightError } from '../../client/errors.js';
import type { LoadedManifests } from '../../client/manifests/manifests.js';
import { parseMemberName } from '../../contract/core/pools.js';
import type { Cluster } from '../../contract/schemas/cluster.js';
import { pathsOf } from '../../model/fields.js';
import { ClusterReader } from '../cluster-reader.js';
import { untilStopped, usageError } from '../exit.js';
import { loadCluster, loadFiles, withFileLines } from '../files.js';
import type { Flags } from '../flags.js';
import { serveHealth } from '../health.js';
import { serveHooks, servesHooks } from '../hooks.js';
import { report } from '../output/results.js';
import { say, warn } from '../output/terminal.js';
import { type RolloutStart, runRollouts } from '../rollout.js';
import { runOne } from '../run.js';
import { type Session, withSession } from '../session.js';
import { warnIfUnhooked } from '../unhooked.js';

export async function replace(flags: Flags, [name = '']: string[]): Promise<void> {
  const manifests = await loadFiles(flags);
  const replacing = withSession(async (session) => {
    await runRollouts(session, [await replacementOf(session, manifests, name, flags)], flags);
  });
  await withFileLines(manifests, replacing);
}

async function replacementOf(
  session: Session,
  manifests: LoadedManifests,
  name: string,
  flags: Flags,
): Promise<RolloutStart> {
  if (await isMember(session, manifests, name, flags)) {
    if (flags.bootstrap)
      throw usageError(`--bootstrap cannot go with ${name}: a member gets its pool's data. Name the pool.`);
    return { workflow: 'replacePool', request: manifests.replaceMemberRequest(name) };
  }
  warn(manifests.warnings);
  // A pool's record holds its spec, so a pool can be replaced without files.
  if (!flags.file || manifests.poolNames.includes(name)) return poolStart(session, manifests, name, flags);
  return { workflow: 'replaceMachine', request: manifests.replaceMachineRequest() };
}

/** The shape of a name does not settle it: `workers-20270131` may well be a pool or a machine. */
async function isMember(session: Session, manifests: LoadedManifests, name: string, flags: Flags): Promise<boolean> {
  if (!parseMemberName(name) || manifests.defines(name)) return false;
  const request = { cluster: manifests.cluster(), names: [name] };
  const { machines = [], pools = [] } = await runOne(session, 'listMachines', request, flags);
  return ![...pools, ...machines.filter(({ pool }) => !pool)].some((other) => other.name === name);
}

async function poolStart(
  session: Session,
  manifests: LoadedManifests,
  name: string,
  flags: Flags,
): Promise<RolloutStart> {
  const request = { cluster: manifests.cluster(), name, bootstrap: manifests.bootstrapOfPool(name) };
  if (!flags.file) return { workflow: 'replacePool', request };

  const { cluster, pools = [], rollout } = manifests.planRequest();
  warn(manifests.uncompared);
  const { changes = [] } = await runOne(session, 'planCluster', { cluster, pools }, flags);
  const edited = changes.flatMap(({ action, fields }) =>
    action === 'create'
      ? []
      : fields.filter(({ path }) => /^(spec\.|cluster\.|bootstrap\.|kubernetesVersion)/.test(path)),
  );
  if (edited.length === 0)
    return { workflow: 'replacePool', request: { ...request, rollout: { ...pools[0]?.rollout, ...rollout } } };

  const message = `nothing was changed: the files differ from pool ${name} in ${pathsOf(edited)}. Change it with millwright apply`;
  throw new MillwrightError('Conflict', message);
}

export async function scale(flags: Flags & { replicas: number }, [name = '']: string[]): Promise<void> {
  const request = { cluster: await loadCluster(flags), name, replicas: flags.replicas };
  await withSession(async (session) => {
    await warnIfUnhooked(new ClusterReader(session, request.cluster, flags), { machines: [], pools: [request] }, flags);
    await runRollouts(session, [{ workflow: 'scalePool', request }], flags);
  });
}

export async function hooks(flags: Flags & { forget?: boolean }): Promise<void> {
  const cluster = await loadCluster(flags);
  if (!flags.forget && !servesHooks(flags))
    throw usageError('Give --kubeconfig, or a hook such as --before-delete, or --forget.');

  await withSession(async (session) => {
    let isServing = false;
    const health = flags.forget ? undefined : await serveHealth(session, () => isServing);
    try {
      if (!(await setHooks(session, cluster, flags))) return;
      const stopped = untilStopped();
      isServing = true;
      say('Serving them until this is stopped.');
      await stopped;
      say('Stopped. The cluster still waits for these hooks: serve them again, or run `millwright hooks --forget`.');
    } finally {
      health?.close();
    }
  });
}

/** Returns whether the flags gave any hooks, which the session then serves. */
async function setHooks(session: Session, cluster: Cluster, flags: Flags): Promise<boolean> {
  const subject = [session.millwright.taskQueue, cluster.identity?.roleArn, cluster.region, cluster.name].join('/');
  const served = await serveHooks(session, cluster, subject, flags);
  const request = { cluster, hooks: served ? { ...served, timeout: flags.hookTimeout } : (false as const) };
  const result = await runOne(session, 'setHooks', request, flags);
  const outcome = served ? `remembers the hooks on task queue ${served.taskQueue}` : 'remembers no hooks';
  report(result, flags, () => [`Cluster ${cluster.name} ${outcome}.`]);
  return served !== undefined;
}
