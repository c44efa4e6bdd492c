import { someOf } from '../../contract/lists.js';
import type { Cluster } from '../../contract/schemas/cluster.js';
import { failure } from '../../model/failure.js';
import { type ClusterRef, instanceOf } from '../../model/ledger.js';
import type { AcceptedCreate, AcceptedRollout } from '../../model/requests.js';
import type { ClusterStatus } from '../../planning/arrivals.js';
import { sharesInterfaces } from '../../planning/changes.js';
import { fieldsOf } from '../../planning/fields.js';
import { type Intent, preflightRefusals } from '../../planning/preflight.js';
import type { Engine } from '../engine.js';
import { amendCluster } from '../records/cluster.js';
import { admitArrivals, reviewArrivals, clusterStatusIn } from './arrivals.js';
import { currentIncarnation, type Survey, surveyCluster } from './survey.js';

export function preflight(
  cluster: Cluster,
  { ledger, machines, pools }: Survey,
  { masters }: ClusterStatus,
  intents: Intent[],
  isEtcdLookedAfter: boolean,
): string[] {
  const named = new Set(intents.filter(({ role }) => role).map(({ name }) => name));
  const fieldsIn = (described?: Cluster): object =>
    described ? fieldsOf({ cluster: described, role: 'control-plane', spec: {} }) : {};
  // A create of one node can leave its own description on record, so the machines are asked too.
  const former = [
    // The record still describes a cluster that has been deleted.
    Object.keys(ledger.machines).length + ledger.pools.length > 0 ? fieldsIn(ledger.cluster) : {},
    ...machines
      .filter(({ name }) => named.has(name) || ledger.machines[name] === 'control-plane')
      .map((machine) => currentIncarnation(cluster, machine))
      .map((incarnation) => incarnation?.applied?.fields ?? fieldsIn(incarnation?.cluster)),
    ...pools.filter(({ name }) => named.has(name)).map(({ record }) => record.ledger.settings?.applied.fields ?? {}),
  ];
  return preflightRefusals({
    cluster,
    intents,
    isEtcdLookedAfter,
    masters,
    deletedOnPurpose: ledger.deleted,
    formerFields: former.flatMap((fields) => Object.keys(fields)),
  });
}

export function refuseAny(refusals: string[]): void {
  if (refusals.length > 0) throw failure('Conflict', someOf(refusals, 3, ' '));
}

/**
 * A replacement by name has no plan, so it is judged here as its plan would be. For a master that was deleted on
 * purpose it is a create, and this returns whether that joins a running cluster.
 */
export async function reviewReplacement(
  engine: Engine,
  { cluster, name, role, spec, source }: AcceptedCreate,
  { hooks, skipsHooks = false }: AcceptedRollout,
): Promise<{ remake?: { joins: boolean } }> {
  const aws = await engine.aws.open(cluster);
  const survey = await surveyCluster(engine, aws, cluster, { role: 'control-plane', alsoNamed: [name] });
  const own = survey.machines.find((machine) => machine.name === name);
  const old = own && currentIncarnation(cluster, own);
  const instance = old && own.instances.find(({ id }) => id === instanceOf(old)?.id);
  const intent: Intent = {
    kind: 'machine',
    name,
    role,
    action: 'replace',
    deletesFirst: sharesInterfaces(spec, instance),
  };
  const isRemade = !old && role === 'control-plane' && survey.ledger.deleted.includes(name);
  if (!old && !isRemade) return {};

  const status = clusterStatusIn(engine, cluster, survey, Infinity);
  const launch = { kind: 'machine' as const, name, role, isSuccessor: !isRemade, source };
  const review = await reviewArrivals(engine, [launch], status);
  refuseAny([
    ...review.refusals,
    ...preflight(cluster, survey, status, [intent], skipsHooks || hooks?.beforeDelete !== undefined),
  ]);
  await admitArrivals(engine, aws, cluster, review);
  return isRemade ? { remake: { joins: review.arrivals.some(({ joins }) => joins) } } : {};
}

/** A pruned master left because the files no longer named it, so files that name it again may have it back. */
export async function notePruned(engine: Engine, { cluster }: ClusterRef, name: string): Promise<void> {
  await amendCluster(engine, await engine.aws.open(cluster), cluster.name, { pruned: name });
}
