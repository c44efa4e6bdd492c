import { milliseconds } from '../../contract/duration.js';
import type { Bootstrap, Desired } from '../../contract/schemas/requests.js';
import type { PoolSummary } from '../../contract/schemas/results.js';
import { aborted, failure } from '../../model/failure.js';
import { bothOf, fieldChanges, isInPlace, settingsFor } from '../../model/fields.js';
import type { MachineRef } from '../../model/ledger.js';
import type { Abort } from '../../model/messages.js';
import {
  asNode,
  formerSubnetsOf,
  isEmptyPool,
  type PoolChange,
  type PoolGoal,
  type PoolRequest,
  type PoolSettings,
} from '../../model/pool.js';
import type { Lease } from '../../model/record.js';
import { revisionOf, stampOf } from '../../planning/fields.js';
import { summaryOf } from '../../planning/pool-summary.js';
import { seal } from '../../sealing/seal.js';
import { ignoring } from '../aws/errors.js';
import type { Aws } from '../aws/sessions.js';
import { loadPayload } from '../bootstrap/payload.js';
import { resolveCandidates } from '../ec2/candidates.js';
import { impairedInstances } from '../ec2/gate.js';
import { launchOptions } from '../ec2/pool-options.js';
import { applySettings, whileReadsLag } from '../ec2/update.js';
import type { Engine } from '../engine.js';
import { amendCluster, enrolOrRelease } from '../records/cluster.js';
import { acquire, releaseLock } from '../records/lock.js';
import { leasedRecord, readRecord, recordOf } from '../records/store.js';
import { withDefaults } from '../requests/accept.js';
import { blamingEntry } from '../runtime/failures.js';
import { poolAt, recordedInput } from '../runtime/recorded-input.js';
import { currentWorkflow, isFirstAttempt, NotYet, unlessCancelled } from '../runtime/waiting.js';
import { HeldPool } from './held-pool.js';
import { inSubnet, settleLaunches } from './launch.js';
import { withdraw } from './successors.js';

const DEFAULT_SURGE = '25%';

/** Queues for a pool's lock. Whatever may launch is then enrolled, unless a delete has overtaken it. */
export async function claimPool(
  engine: Engine,
  ref: MachineRef,
  claim: { requestedAt: number; abort?: Abort },
): Promise<Lease> {
  const { requestedAt, abort } = claim;
  const aws = await unlessCancelled(engine.aws.open(ref.cluster));
  const { lease, ledger } = await acquire(
    engine,
    recordOf('pool', aws, ref.cluster.name, ref.name),
    { intent: abort ? 'delete' : 'create' },
    abort,
  );
  if (abort) return lease;
  if (requestedAt < (ledger.deletedAt ?? 0)) {
    await releaseLock(engine, ref, lease);
    throw aborted(`the change to pool ${ref.name}`);
  }
  await enrolOrRelease(engine, aws, ref, lease, { pools: [ref.name], requestedAt });
  return lease;
}

export async function releasePool(engine: Engine, ref: MachineRef, lease: Lease): Promise<void> {
  const { queue, ledger } = await readRecord(engine, leasedRecord<'pool'>(ref, lease));
  if (isEmptyPool(ledger) && queue[0]?.runId === lease.claimant.runId) {
    await amendCluster(engine, await engine.aws.open(ref.cluster), ref.cluster.name, { strike: { pools: [ref.name] } });
  }
  await releaseLock(engine, ref, lease);
}

/** Notes what the pool is to be, and changes in place what can be. It launches nothing. */
export async function definePool(
  engine: Engine,
  ref: MachineRef,
  lease: Lease,
  goal: PoolGoal,
  change: PoolChange,
): Promise<PoolSummary> {
  const { source, replicas, maxSurge, planned } = change;
  const pool = await HeldPool.open(engine, ref, lease);
  if (goal === 'heal') {
    await withdraw(pool);
    return summaryOf(ref.name, await pool.takeStock(new Set(change.impaired)), Date.now());
  }
  const request = source && poolAt((await recordedInput(engine, source)) as Desired, source.index ?? 0);
  const wanted =
    request &&
    (await settingsOf(pool.aws, request, maxSurge ?? DEFAULT_SURGE).catch(blamingEntry('pools', source.index ?? 0)));
  if (wanted && request.bootstrap?.s3Uri) wanted.objectDigest = (await loadPayload(engine, source)).rawDigest;
  if (planned && isFirstAttempt() && ![planned, stampOf(wanted)].includes(stampOf(pool.ledger.settings))) {
    throw failure('Conflict', `Pool ${ref.name} has changed since it was planned. Plan again.`);
  }

  await withdraw(pool);
  Object.assign(pool.ledger, { setback: undefined, refused: {}, refusal: undefined });
  if (request && wanted) await redefine(pool, request, wanted, goal);
  else Object.assign(pool.settings, { replicas, maxSurge: maxSurge ?? pool.settings.maxSurge });
  await pool.save();
  // A scale-in takes the impaired first, and a pool that does not heal has never looked.
  const impaired =
    pool.ledger.members.length > pool.settings.replicas
      ? await impairedInstances(pool.aws).catch(ignoring('denied'))
      : undefined;
  return summaryOf(ref.name, await pool.takeStock(impaired), Date.now());
}

async function redefine(pool: HeldPool, request: PoolRequest, wanted: PoolSettings, goal: PoolGoal): Promise<void> {
  const { engine, aws, ledger } = pool;
  const { settings } = ledger;
  const [before, after] = [settings?.applied ?? wanted.applied, wanted.applied];
  if (goal === 'roll' && settings && settings.revision !== wanted.revision)
    ledger.lastProven = { settings, source: await pool.source() };
  ledger.settings = {
    ...wanted,
    formerSubnets: formerSubnetsOf(settings),
    applied: { ...before, settings: bothOf(before.settings, after.settings) },
  };
  await pool.save({ ...request, bootstrap: request.bootstrap && (await sealed(engine, request.bootstrap)) });

  await settleLaunches(pool);
  const isChanging = fieldChanges(before.fields, after.fields).some(isInPlace);
  await whileReadsLag(engine, async () => {
    const { members } = await pool.takeStock();
    if (isChanging && members.some(({ instance }) => !instance)) throw new NotYet('EC2 does not show every member yet');
    await applySettings(
      aws,
      request.cluster,
      members.flatMap(({ instance }) => instance ?? []),
      { before: before.settings, after: after.settings },
    );
  });
  pool.settings.applied = after;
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
