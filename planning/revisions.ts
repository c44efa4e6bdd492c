import { oldRevisionOf } from '../compat/0.2.0/stored.js';
import type { Cluster } from '../contract/schemas/cluster.js';
import { datedBy } from '../model/compare-and-set.js';
import type { PoolSettings } from '../model/pool.js';
import { digestOf } from './digest.js';
import { type Described, fieldsOf } from './fields.js';
import { type Differences, launchDigestOf } from './launch-form.js';
import type { Member, PoolState } from './pool-state.js';

type Revision = Pick<PoolSettings, 'revision' | 'equivalentRevisions'>;

/** A revision is a launch digest, with a suffix if its roll changed no field. */
export function launchDigestIn(revision: string): string {
  return revision.replace(/\+.*/, '');
}

export function renewedRevision(request: Described, cause: unknown): string {
  return `${launchDigestOf(request)}+${digestOf(cause).slice(0, 8)}`;
}

/** The revision that a request gives its pool. A new revision outdates every member, so one that still fits is kept. */
export function revisionFor(
  request: Described,
  { caughtUp, replacing }: Differences,
  settings: Revision | undefined,
  members: Member[],
): Revision {
  const [digest, fields] = [launchDigestOf(request), fieldsOf(request)];
  if (settings && replacing.length === 0) {
    const { revision, equivalentRevisions = [] } = settings;
    return caughtUp.length > 0
      ? { revision: digest, equivalentRevisions: [...equivalentRevisions, revision] }
      : { revision, equivalentRevisions: settings.equivalentRevisions };
  }

  const fits = (revision: string): boolean =>
    revision !== settings?.revision && (launchDigestIn(revision) === digest || revision === oldRevisionOf(fields));
  const newestFirst = members.toSorted((a, b) => b.launchedAt - a.launchedAt).flatMap(({ revision }) => revision ?? []);
  const isTaken = settings && launchDigestIn(settings.revision) === digest;
  return { revision: [...new Set(newestFirst)].find(fits) ?? (isTaken ? renewedRevision(request, fields) : digest) };
}

/** The subnets where members may stay because a fallback put them there. One that is taken away is not among them. */
export function formerSubnetsOf(state: PoolState | undefined, cluster: Cluster): string[] {
  if (!state?.ledger.settings) return [];
  const { options, formerSubnets, cluster: earlier } = state.ledger.settings;
  const lists = ({ subnets = [] }: Cluster, subnetId: string): boolean => subnets.some(({ id }) => id === subnetId);
  const placedBySpec = new Set(
    state.members.filter(({ id }) => !state.ledger.members[id]?.candidate).map(({ subnetId }) => subnetId),
  );
  const ofFallbacks = options.map(({ subnetId }) => subnetId).filter((id) => !placedBySpec.has(id));
  return [...new Set([...formerSubnets, ...ofFallbacks])].filter(
    (id) =>
      !options.some(({ subnetId, isLastResort }) => subnetId === id && !isLastResort) &&
      (lists(cluster, id) || !lists(earlier, id)),
  );
}

/** What a new size changes in a pool's settings. */
export function resized(settings: PoolSettings, replicas: number, requestedAt: number): Partial<PoolSettings> {
  return { replicas, generation: digestOf([settings.generation, replicas]), ...datedBy(settings, requestedAt) };
}
