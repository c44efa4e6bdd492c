import { someOf } from '../../contract/core/lists.js';
import type { Cluster } from '../../contract/schemas/cluster.js';
import { failure } from '../../model/failure.js';
import type { AcceptedCreate, AcceptedRollout } from '../../model/requests.js';
import { sharesInterfaces } from '../../planning/changes.js';
import { fieldsOf } from '../../planning/fields.js';
import { type Intent, preflightRefusals } from '../../planning/preflight.js';
import { admitJoins, clusterStatusIn, reviewJoins } from '../admission/joins.js';
import { type Engine, openCluster } from '../engine.js';
import { type Survey, surveyMasters } from '../surveys/survey.js';

/** Why a request must not begin: the changes that would cost the cluster its control plane, or cut its machines off. */
export function preflight(cluster: Cluster, survey: Survey, intents: Intent[], isEtcdLookedAfter: boolean): string[] {
  const { ledger, machines, pools } = survey;
  const { masters } = clusterStatusIn(survey);
  const named = new Set(intents.filter(({ role }) => role).map(({ name }) => name));
  const fieldsIn = (described?: Cluster): object =>
    described ? fieldsOf({ cluster: described, role: 'control-plane', spec: {} }) : {};
  // A create of one node may have stored a cluster without the masters' fields, so the machines' own fields count too.
  const former = [
    // The record of a deleted cluster still describes it, and must not count.
    Object.keys(ledger.machines).length + ledger.pools.length > 0 ? fieldsIn(ledger.cluster) : {},
    ...machines
      .filter(({ name }) => named.has(name) || ledger.machines[name] === 'control-plane')
      .map(({ current }) => current?.applied?.fields ?? fieldsIn(current?.cluster)),
    ...pools.filter(({ name }) => named.has(name)).map(({ record }) => record.ledger.settings?.applied.fields ?? {}),
  ];
  const formerFields = former.flatMap((fields) => Object.keys(fields));
  return preflightRefusals({
    cluster,
    intents,
    isEtcdLookedAfter,
    masters,
    deletedOnPurpose: ledger.deleted,
    formerFields,
  });
}

export function refuseAny(refusals: string[]): void {
  if (refusals.length > 0) throw failure('Conflict', someOf(refusals, 3, ' '));
}

/**
 * Runs a plan's checks for a replacement by name, which has no plan. It may also record which machine starts the cluster.
 * Replacing a master that was deleted on purpose creates it again, and `remake` then says whether it joins a running cluster.
 */
export async function planReplacement(
  engine: Engine,
  { cluster, name, role, spec, source }: AcceptedCreate,
  { hooks, skipsHooks = false }: AcceptedRollout,
): Promise<{ remake?: { joins: boolean } }> {
  const session = await openCluster(engine, { cluster });
  const survey = await surveyMasters(session, [name]);
  const { current, instance } = survey.machines.find((machine) => machine.name === name) ?? {};
  const isRemade = !current && role === 'control-plane' && survey.ledger.deleted.includes(name);
  if (!current && !isRemade) return {};

  const machine = { kind: 'machine' as const, name, role };
  const review = await reviewJoins(engine, [{ ...machine, isSuccessor: !isRemade, source }], clusterStatusIn(survey));
  const intent: Intent = { ...machine, action: 'replace', deletesFirst: sharesInterfaces(spec, instance) };
  refuseAny([
    ...review.refusals,
    ...preflight(cluster, survey, [intent], skipsHooks || hooks?.beforeDelete !== undefined),
  ]);
  await admitJoins(session, review);
  return isRemade ? { remake: { joins: review.launches.some(({ joins }) => joins) } } : {};
}
