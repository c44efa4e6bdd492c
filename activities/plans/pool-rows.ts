import { deletesFirst, paceOf, replicasFor } from '../../contract/core/pools.js';
import type { Desired } from '../../contract/schemas/requests.js';
import type { FieldChange } from '../../contract/schemas/results.js';
import type { Basis, PlanRow } from '../../model/inventory.js';
import { asNode, type PoolRequest } from '../../model/pool.js';
import type { RecordInput } from '../../model/record.js';
import { changeOf, destroyedWith, planPool, repairsIn } from '../../planning/changes.js';
import { fieldsOf } from '../../planning/fields.js';
import { excessOf } from '../../planning/pool-members.js';
import type { Member } from '../../planning/pool-state.js';
import { standingChanges } from '../../planning/standing.js';
import { ignoring } from '../aws/errors.js';
import { Aws } from '../aws/sessions.js';
import { dataDigestOf } from '../bootstrap/payload.js';
import { lostAddressWarnings } from '../ec2/address-drift.js';
import { launchOptions } from '../ec2/candidates.js';
import { NO_PRIMARY_IPV6, resolveNetwork } from '../ec2/network.js';
import type { ClusterSession, Engine } from '../engine.js';
import { type Catalog, resolveImage } from '../images/lookup.js';
import { imageWarnings, withFreshLookups } from '../images/pools.js';
import { sameImageWarnings } from '../images/upgrades.js';
import { blamingEntry } from '../runtime/failures.js';
import { poolAt, recordedInput, recordedRequest } from '../runtime/recorded-input.js';
import type { Survey, SurveyedPool } from '../surveys/survey.js';
import { comparePool } from './compare-pool.js';
import { createRow, type Row } from './machine-rows.js';

/** Stands for the generation of a pool that has none, or does not exist. */
const NO_GENERATION = 'none';

/** The goal of a change that launches members and replaces none. */
const FILLED = 'filled';

/** `dataDigests` has the digest of each pool's bootstrap data, where the request gives the data. */
export function poolRows(
  session: ClusterSession,
  desired: Desired,
  { pools }: Survey,
  dataDigests: (string | undefined)[],
): Promise<PlanRow[]> {
  const catalog = withFreshLookups(session.aws);
  return Promise.all(
    (desired.pools ?? []).map(async ({ name }, index) => {
      const request = poolAt(desired, index);
      const paced = { ...request, rollout: paceOf(desired.rollout, request.rollout) };
      const pool = pools.find((one) => one.name === name);
      const row =
        pool && exists(pool)
          ? planExisting(session, catalog, paced, pool, dataDigests[index], await standingOf(session, request, pool))
          : planNew(session.aws, catalog, request);
      const { change, warnings, basis = { goal: FILLED } } = await row.catch(blamingEntry('pools', index));
      const { settings, rollbackTo } = pool?.state.ledger ?? {};
      const planned = [settings, rollbackTo?.settings ?? settings].map((seen) => seen?.generation ?? NO_GENERATION);
      return { change, step: { index, planned, repairs: repairsIn(change) }, warnings, basis, found: settings };
    }),
  );
}

function exists({ state }: SurveyedPool): boolean {
  return state.ledger.settings !== undefined || state.members.length > 0;
}

function planNew(aws: Aws, catalog: Catalog, request: PoolRequest): Promise<Row> {
  const { name, cluster, spec, kubernetesVersion } = request;
  return createRow('pool', name, { replicas: replicasFor(request), ...fieldsOf(asNode(request)) }, async (notes) => {
    const options = (await launchOptions(aws, request)).filter(({ candidate }) => candidate === 0);
    const { imageId } = await resolveImage(catalog, cluster, spec, kubernetesVersion);
    for (const { subnetId: id } of options) {
      const { warnings } = await resolveNetwork(aws, cluster, 'node', { ...spec, subnet: { id } });
      notes.push(...warnings.filter((text) => text === NO_PRIMARY_IPV6));
    }
    const availabilityZones = [...new Set(options.map(({ zone }) => zone))];
    return { availabilityZones, subnetIds: options.map(({ subnetId }) => subnetId), imageId };
  });
}

async function planExisting(
  { engine, aws }: ClusterSession,
  catalog: Catalog,
  request: PoolRequest,
  pool: SurveyedPool,
  dataDigest: string | undefined,
  standing: FieldChange[],
): Promise<Row> {
  const { name, record, state } = pool;
  const { settings, backoff, deletedAt } = state.ledger;
  const { wanted, outdatedMembers, ...current } = await comparePool(aws, request, state);

  const storedData = settings && dataDigest && (await storedDataDigest(engine, pool));
  const hasNewData = settings && dataDigest && dataDigest !== storedData;
  current.requested.inPlace.push(...standing);
  if (hasNewData) current.requested.inPlace.push({ path: 'bootstrap' });
  // Another request is rolling the pool, and will have replaced every member before this one runs.
  if (
    record.queue[0]?.intent === 'create' &&
    settings &&
    settings.revision !== wanted.revision &&
    !wanted.equivalentRevisions
  )
    current.outdated = current.members;

  const isFirst = current.outdated > 0 && deletesFirst(request.rollout ?? {});
  const identity = hasNewData || isFirst ? [hasNewData && dataDigest, isFirst && request.rollout] : undefined;
  const change = planPool(name, wanted.replicas, { ...current, isUnrecorded: !record.isOpen || !settings }, identity);
  const leaving =
    settings && wanted.replicas < current.members
      ? excessOf(state, { ...settings, ...wanted }, 'scale', Date.now())
      : [];
  const going = state.members.filter((member) => leaving.includes(member.id) || outdatedMembers.includes(member));

  const images = [settings?.applied.fields['spec.ami.id'], ...outdatedMembers.map(({ instance }) => instance?.imageId)];
  const isStuck = backoff && current.members < wanted.replicas && change.action !== 'replace';
  const rolled = [deletedAt, wanted.revision, isFirst && request.rollout];
  const goals = change.action === 'replace' ? [rolled] : change.action === 'scale' ? [FILLED, rolled] : [];
  const isRemainder = change.fields.every(({ path }) => path === 'outdatedMembers' || path === 'members');
  return {
    basis: { seen: [deletedAt, hasNewData ? storedData : null], goal: goals[0], finishes: isRemainder ? goals : [] },
    change: {
      ...change,
      ...(isFirst && { deletesFirst: true }),
      ...destroyedWith(going.map(({ instance }) => instance)),
    },
    warnings: [
      ...((await imageWarnings(catalog, asNode(request), wanted.images).catch(ignoring('denied'))) ?? []),
      ...(await sameImageWarnings(catalog, asNode(request), change, images)),
      ...(
        await Promise.all(outdatedMembers.map(({ instance }) => lostAddressWarnings(aws, `pool ${name}`, instance)))
      ).flat(),
      ...(isStuck ? [`pool ${name} is short, and its last launch failed: ${backoff.failure.message}`] : []),
    ],
  };
}

async function standingOf(
  { engine }: ClusterSession,
  wanted: PoolRequest,
  { record }: SurveyedPool,
): Promise<FieldChange[]> {
  const input = record.ledger.settings && record.run && ((await recordedInput(engine, record.run)) as RecordInput);
  const healing = ({ heal = {}, ...request }: PoolRequest): PoolRequest => ({ ...request, heal });
  return input?.request ? standingChanges(healing(input.request as PoolRequest), healing(wanted)) : [];
}

/** An object in S3 counts as it was when the pool was applied. */
async function storedDataDigest(
  engine: Engine,
  { record: { run, ledger } }: SurveyedPool,
): Promise<string | undefined> {
  const objectDigest = ledger.settings?.objectDigest;
  if (!run || !objectDigest) return run && dataDigestOf(engine, run);
  return `${(await recordedRequest(engine, run)).bootstrap?.format ?? ''} ${objectDigest}`;
}

/** The rows with which a prune would delete the pools that the request does not name. */
export function unnamedPoolRows({ pools: named = [] }: Desired, { pools }: Survey): PlanRow[] {
  return pools
    .filter((pool) => exists(pool) && !named.some(({ name }) => name === pool.name))
    .map(({ name, state: { ledger, members } }) => ({
      change: {
        ...changeOf('pool', name, 'delete', [{ path: 'replicas', from: ledger.settings?.replicas ?? members.length }]),
        ...destroyedWith(members.map(({ instance }) => instance)),
      },
      step: { index: -1, planned: ledger.settings?.generation ?? NO_GENERATION },
      warnings: [],
      basis: basisOfDelete(ledger.settings?.generation, members),
      found: ledger.settings,
    }));
}

/** A pool that is made anew has another generation, and one whose delete failed has the same. */
function basisOfDelete(generation: string | undefined, members: Member[]): Basis {
  if (generation) return { seen: generation, goal: generation, finishes: [generation] };
  return { seen: [...new Set(members.map(({ revision }) => revision))].sort() };
}
