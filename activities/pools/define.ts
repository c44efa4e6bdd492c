import { milliseconds } from '../../contract/duration.js';
import type { Bootstrap, Desired } from '../../contract/schemas/requests.js';
import type { PoolSummary } from '../../contract/schemas/results.js';
import { refuseIfOvertaken } from '../../model/compare-and-set.js';
import { settingsFor } from '../../model/fields.js';
import type { MachineRef } from '../../model/ledger.js';
import {
  asNode,
  formerSubnetsOf,
  type PoolChange,
  type PoolGoal,
  type PoolRequest,
  type PoolSettings,
} from '../../model/pool.js';
import type { Lease } from '../../model/record.js';
import type { RequestSource } from '../../model/requests.js';
import { repairsIn } from '../../planning/changes.js';
import { digestOf } from '../../planning/digest.js';
import { revisionOf } from '../../planning/fields.js';
import { summaryOf } from '../../planning/pool-summary.js';
import { seal } from '../../sealing/seal.js';
import { ignoring } from '../aws/errors.js';
import type { Aws } from '../aws/sessions.js';
import { loadPayload } from '../bootstrap/payload.js';
import { comparePool } from '../cluster/plan-pools.js';
import { resolveCandidates } from '../ec2/candidates.js';
import { impairedInstances } from '../ec2/gate.js';
import { launchOptions } from '../ec2/pool-options.js';
import type { Engine } from '../engine.js';
import { withDefaults } from '../requests/accept.js';
import { blamingEntry } from '../runtime/failures.js';
import { poolAt, recordedInput } from '../runtime/recorded-input.js';
import { currentWorkflow } from '../runtime/waiting.js';
import { HeldPool } from './held-pool.js';
import { inSubnet, settleLaunches } from './launch.js';
import { prove, withdraw } from './successors.js';
import { updateMembers } from './update.js';

const DEFAULT_SURGE = '25%';

/** Notes what the pool is to be, and changes in place what can be. It launches nothing. */
export async function definePool(
  engine: Engine,
  ref: MachineRef,
  lease: Lease,
  goal: PoolGoal,
  change: PoolChange,
): Promise<PoolSummary> {
  const { source, replicas = 0, maxSurge } = change;
  const pool = await HeldPool.open(engine, ref, lease);
  await withdraw(pool);
  if (goal === 'heal') return summaryOf(ref.name, await pool.takeStock(new Set(change.impaired)), Date.now());
  if (source) await redefine(pool, source, change, goal);
  else await rescale(pool, replicas, maxSurge);
  // A scale-in takes the impaired first, and a pool that does not heal has never looked.
  const impaired =
    pool.ledger.members.length > pool.settings.replicas
      ? await impairedInstances(pool.aws).catch(ignoring('denied'))
      : undefined;
  return summaryOf(ref.name, await pool.takeStock(impaired), Date.now());
}

async function rescale(pool: HeldPool, replicas: number, maxSurge = pool.settings.maxSurge): Promise<void> {
  const { settings } = pool;
  const edition = replicas === settings.replicas ? settings.edition : digestOf([settings.edition, replicas]);
  adopt(pool, { ...settings, replicas, maxSurge, edition });
  await pool.save();
}

async function redefine(pool: HeldPool, source: RequestSource, change: PoolChange, goal: PoolGoal): Promise<void> {
  const { engine, aws } = pool;
  const { index = 0 } = source;
  const request = poolAt((await recordedInput(engine, source)) as Desired, index);
  const { bootstrap, ...described } = request;
  const wanted = await settingsOf(aws, request, change.maxSurge ?? DEFAULT_SURGE).catch(blamingEntry('pools', index));
  const { rawDigest } = await loadPayload(engine, source);
  if (bootstrap?.s3Uri) wanted.objectDigest = rawDigest;
  // The same request makes another pool once this one has been deleted.
  const edition = digestOf([described, rawDigest, bootstrap?.ttl, pool.ledger.deletedAt]);
  const repairs = repairsIn(await comparePool(aws, request, await pool.takeStock()));
  const { settings } = pool.ledger;
  refuseIfOvertaken(`Pool ${request.name}`, change, { edition: settings?.edition, repairs }, edition);

  if (settings) pool.ledger.lastProven = { settings, source: await pool.source() };
  adopt(pool, { ...wanted, edition, formerSubnets: formerSubnetsOf(settings) });
  await pool.save({ ...request, bootstrap: bootstrap && (await sealed(engine, bootstrap)) });
  await settleLaunches(pool);
  if (!settings) await updateMembers(pool, wanted.applied);
  // A roll leaves its old members as they are until its first wave has passed the gate.
  if (goal !== 'roll') await prove(pool);
}

/** A new request starts with no pause, whatever held up the last. */
function adopt({ ledger, lease }: HeldPool, settings: PoolSettings): void {
  const by = lease.claimant.workflowId;
  if (ledger.resized?.by !== by) ledger.resized = { by, from: ledger.settings?.replicas ?? 0 };
  Object.assign(ledger, { settings, setback: undefined, refused: {}, refusal: undefined });
}

async function settingsOf(aws: Aws, request: PoolRequest, maxSurge: PoolSettings['maxSurge']): Promise<PoolSettings> {
  const { cluster, replicas, heal = {} } = request;
  const options = await launchOptions(aws, request);
  const node = withDefaults(asNode(request), currentWorkflow(), false);
  const { fields = {}, capacityMs, readyMs } = node;
  // Refuses a missing image or group now, and not at some later launch.
  const { candidates } = await resolveCandidates(aws, inSubnet(node, options[0]?.subnetId));
  const { every = '1m', after = '10m', maxUnhealthy = '40%' } = heal || {};
  return {
    cluster,
    replicas,
    maxSurge,
    options,
    formerSubnets: [],
    capacityMs,
    readyMs,
    revision: revisionOf(fields),
    applied: { fields, settings: settingsFor(node, candidates[0]?.securityGroupIds ?? []) },
    heal: heal ? { everyMs: milliseconds(every), afterMs: milliseconds(after), maxUnhealthy } : undefined,
  };
}

/** An apply that 0.2.0 accepted may hold text, which the pool's record would keep readable for life. */
async function sealed({ keys }: Engine, { text, ...bootstrap }: Bootstrap): Promise<Bootstrap> {
  return text ? { ...bootstrap, sealed: await seal(Buffer.from(text), keys) } : bootstrap;
}
