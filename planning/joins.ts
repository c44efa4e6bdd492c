import type { ClusterStart } from '../contract/bootstrap.js';
import { namesOf } from '../contract/core/lists.js';
import type { Role } from '../contract/schemas/requests.js';
import { versionNumbers } from '../contract/spec.js';

// Which data a launch gets, and the rule that a cluster is started once.

/** The state of a cluster's control plane, as a request finds it. */
export interface ClusterStatus {
  /** The control-plane machines that earlier requests made. */
  masters: { name: string; isRunning: boolean; state?: string; version?: string }[];
  hasInstances: boolean;
  /** The machine that is to start the cluster, if no instance of it has run yet. */
  awaitedStarter?: string;
}

export interface Launcher {
  kind: 'machine' | 'pool';
  name: string;
  role: Role;
  version?: string;
  isSuccessor?: boolean;
}

/** A launch, with what its data would do. */
export interface PlannedJoin extends Launcher {
  joins: boolean;
  /** Its request has a `joinBootstrap`. */
  hasJoinData: boolean;
  start?: ClusterStart;
  needsToken?: boolean;
}

/** Whether a launch joins a running cluster. `hasMasters` says whether its request names control-plane machines. */
export function joinsCluster(
  { masters, hasInstances, awaitedStarter }: ClusterStatus,
  { kind, name, role, isSuccessor }: Launcher,
  hasMasters: boolean,
): boolean {
  if (isSuccessor) return true;
  if (masters.length > 0) return kind === 'pool' || name !== awaitedStarter;
  // Nodes can have a control plane that is not the engine's, as on EKS.
  return role === 'node' && hasInstances && !hasMasters;
}

/** Of the launches that have kubeadm data, the master that is to start the cluster, if it has not been started. */
export function founderOf(launches: Launcher[], status: ClusterStatus): Launcher | undefined {
  const masters = launches.filter((launch) => launch.role === 'control-plane' && !joinsCluster(status, launch, true));
  return masters.find(({ name }) => name === status.awaitedStarter) ?? masters[0];
}

export function tokenlessMessage(name: string): string {
  return (
    `${name} has kubeadm data, and joins only with a token from the adapter's beforeLaunch. ` +
    'Apply it with no hooks given or remembered, so that the worker serves the adapter, or with --kubeconfig.'
  );
}

/** Why these launches must not be made. */
export function joinRefusals(launches: PlannedJoin[], status: ClusterStatus): string[] {
  const starters = launches.filter(
    ({ kind, joins, start }) => kind === 'machine' && !joins && start?.effect === 'starts',
  );
  const twice =
    `Machines ${namesOf(starters)} each have data that starts a cluster (\`${starters[0]?.start?.command ?? ''}\`), ` +
    'so each would start its own. Give that data to the first alone, and data that joins to the others.';
  return [
    ...(starters.length > 1 ? [twice] : []),
    ...launches.flatMap((launch) => nothingToJoin(launch, status) ?? startsAgain(launch) ?? []),
    ...skewRefusals(launches, status),
  ];
}

function startsAgain({ kind, name, role, joins, hasJoinData, start }: PlannedJoin): string | undefined {
  const mayStart =
    start?.effect === 'starts' || (start?.effect === 'chooses' && role === 'control-plane' && !hasJoinData);
  if (!mayStart || (kind === 'machine' && !joins)) return undefined;
  if (kind === 'pool')
    return `Pool ${name} has data that starts a cluster (\`${start.command}\`), so each member would start its own. Give it data that joins.`;
  const wayOut = hasJoinData
    ? 'Its joinBootstrap, and any data that beforeLaunch returns, must join the cluster.'
    : "Give it a joinBootstrap that joins the cluster; on the command line, that is --bootstrap with its control plane's name.";
  return `Machine ${name} would be launched into a running cluster with data that ${start.effect === 'starts' ? 'starts' : 'may start'} a new one (\`${start.command}\`). ${wayOut}`;
}

function nothingToJoin({ name, role, joins }: PlannedJoin, { masters }: ClusterStatus): string | undefined {
  if (role !== 'control-plane' || !joins || masters.length === 0 || masters.some(({ isRunning }) => isRunning))
    return undefined;
  return (
    `No control-plane instance is running, so machine ${name} has nothing to join. Start one that is stopped, or run \`millwright restore\`. ` +
    `To start afresh, without the old cluster's data, delete ${namesOf(masters)} and then create the control plane again.`
  );
}

/** The machine that starts a new cluster. Its launch must get its own `bootstrap`, even on a second try. */
export function starterOf(launches: PlannedJoin[]): PlannedJoin | undefined {
  const founders = launches.filter(({ kind, joins }) => kind === 'machine' && !joins);
  return (
    founders.find(({ start }) => start?.effect === 'starts') ??
    founders.find(
      ({ role, hasJoinData, start }) => role === 'control-plane' && hasJoinData && start?.effect !== 'joins',
    )
  );
}

/** Where launches would break Kubernetes' version skew policy. A machine with no version on record is not judged. */
function skewRefusals(launches: Launcher[], { masters }: ClusterStatus): string[] {
  const newMasters = launches.filter(({ role }) => role === 'control-plane');
  const untouched = masters.filter(({ name }) => !launches.some((launch) => launch.name === name));
  const before = oldestMinor(masters);
  const after = oldestMinor([...newMasters, ...untouched]);

  return launches.flatMap(({ kind, name, role, version }) => {
    const minor = oldestMinor([{ version }]);
    const wanted = `${kind === 'pool' ? 'Pool' : 'Machine'} ${name} would run Kubernetes ${version ?? ''}`;
    if (minor === undefined) return [];
    if (role === 'node')
      return after !== undefined && minor > after
        ? `${wanted}, which is newer than the control plane's 1.${after}. Upgrade the masters first.`
        : [];
    if (before === undefined) return [];
    if (minor > before + 1)
      return `${wanted}, which skips a minor version from 1.${before}. Upgrade one minor at a time: every master to 1.${before + 1} first.`;
    // While one master still has the old version, the upgrade is unfinished and can be taken back.
    return minor < before
      ? `${wanted}, but every master is on 1.${before} or later, and a finished upgrade cannot be taken back a minor version. Stay on 1.${before}, or restore a snapshot from before the upgrade.`
      : [];
  });
}

export function oldestMinor(machines: { version?: string }[]): number | undefined {
  const minors = machines.flatMap(({ version }) => (version ? versionNumbers(version)[1] : []));
  return minors.length > 0 ? Math.min(...minors) : undefined;
}
