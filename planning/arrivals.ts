import type { ClusterStart } from '../contract/cluster-start.js';
import { namesOf } from '../contract/lists.js';
import type { Role } from '../contract/schemas/requests.js';
import { skewRefusals } from './version-skew.js';

// Which data a launch gets, and the rule that a cluster is started once.

/** What a request finds of its cluster. */
export interface Standing {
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
export interface PlannedArrival extends Launcher {
  joins: boolean;
  /** Its request has a `joinBootstrap`. */
  hasJoinData: boolean;
  start?: ClusterStart;
}

/** Whether a launch is into a running cluster. `hasMasters`: its request names control-plane machines. */
export function joinsCluster(
  { masters, hasInstances, awaitedStarter }: Standing,
  { kind, name, role, isSuccessor }: Launcher,
  hasMasters: boolean,
): boolean {
  if (isSuccessor) return true;
  if (masters.length > 0) return kind === 'pool' || name !== awaitedStarter;
  // Nodes can have a control plane that is not the engine's, as on EKS.
  return role === 'node' && hasInstances && !hasMasters;
}

/** Why these launches must not be made. */
export function refusalsOf(launches: PlannedArrival[], standing: Standing): string[] {
  const starters = launches.filter(
    ({ kind, joins, start }) => kind === 'machine' && !joins && start?.effect === 'starts',
  );
  const twice =
    `Machines ${namesOf(starters)} each have data that starts a cluster (\`${starters[0]?.start?.command ?? ''}\`), ` +
    'so each would start its own. Give that data to the first alone, and data that joins to the others.';
  return [
    ...(starters.length > 1 ? [twice] : []),
    ...launches.flatMap((launch) => nothingToJoin(launch, standing) ?? startsAgain(launch) ?? []),
    ...skewRefusals(launches, standing),
  ];
}

function startsAgain({ kind, name, role, joins, hasJoinData, start }: PlannedArrival): string | undefined {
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

function nothingToJoin({ name, role, joins }: PlannedArrival, { masters }: Standing): string | undefined {
  if (role !== 'control-plane' || !joins || masters.length === 0 || masters.some(({ isRunning }) => isRunning))
    return undefined;
  return (
    `No control-plane instance is running, so machine ${name} has nothing to join. Start one that is stopped. ` +
    `To start afresh, without the old cluster's data, delete ${namesOf(masters)} and then create the control plane again.`
  );
}

/** The machine of a new cluster whose first launch must have its own `bootstrap`, even on a second try. */
export function starterOf(launches: PlannedArrival[]): PlannedArrival | undefined {
  const founders = launches.filter(({ kind, joins }) => kind === 'machine' && !joins);
  return (
    founders.find(({ start }) => start?.effect === 'starts') ??
    founders.find(
      ({ role, hasJoinData, start }) => role === 'control-plane' && hasJoinData && start?.effect !== 'joins',
    )
  );
}
