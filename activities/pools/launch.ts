import { randomBytes } from 'node:crypto';
import { descriptiveTags } from '../../contract/core/ec2.js';
import { RequestError } from '../../contract/core/failures.js';
import { MACHINES_IN_A_HOOK } from '../../contract/core/limits.js';
import type { HookInput } from '../../contract/schemas/results.js';
import type { MachineSpec } from '../../contract/schemas/spec.js';
import { candidateSpecs } from '../../contract/spec.js';
import { asFailure } from '../../model/failure.js';
import type { Placement } from '../../model/launch.js';
import { dataOwnerOf, type HookTerms, type PoolLaunch } from '../../model/pool.js';
import type { AcceptedCreate, AcceptedRollout } from '../../model/requests.js';
import type { FrozenLaunch } from '../../model/resources.js';
import { clientToken, memberTags } from '../../model/tags.js';
import { refuse, settle } from '../../planning/pool-launches.js';
import type { PlannedLaunch, PoolStep } from '../../planning/pool-steps.js';
import { seal } from '../../sealing/seal.js';
import { prepareDelivery } from '../bootstrap/delivery.js';
import { dataFromHook, describeLaunch } from '../bootstrap/hook-data.js';
import { loadPayload, refuseTokenless } from '../bootstrap/payload.js';
import { resolveCandidates } from '../ec2/candidates.js';
import { instancesOfPool } from '../ec2/instances.js';
import { launchParameters } from '../ec2/launch-parameters.js';
import { type Inheritance, sendLaunch } from '../ec2/launch.js';
import { failIfRefused, findPoolRefusal } from '../ec2/rehearsal.js';
import { pinImage } from '../images/pools.js';
import { withDefaults } from '../requests/accept.js';
import { toTemporalFailure } from '../runtime/failures.js';
import { recordedRequest } from '../runtime/recorded-input.js';
import { Unsettled } from '../runtime/send-once.js';
import { asMachine } from '../surveys/listing.js';
import { storeCopy } from './copies.js';
import { HeldPool } from './held-pool.js';

/** After this many server errors or timeouts, a launch moves to another zone. */
const MOST_DOUBTS = 5;

async function memberRequest(pool: HeldPool): Promise<AcceptedCreate> {
  const { engine, settings } = pool;
  const source = await pool.source();
  const request = await recordedRequest(engine, source);
  // A pool whose apply pinned no digest pins the object as it is now.
  if (request.bootstrap?.s3Uri) settings.objectDigest ??= (await loadPayload(engine, source)).rawDigest;
  return withDefaults(request, { ...source, objectDigest: settings.objectDigest }, false);
}

/** Fails if EC2 would allow no launch of a member. */
export async function rehearseLaunch(pool: HeldPool): Promise<void> {
  failIfRefused(`Pool ${pool.ref.name}`, await findPoolRefusal(pool.aws, await memberRequest(pool), pool.settings));
}

/** The argument of `beforeLaunch`. */
export async function launchCall(
  pool: HeldPool,
  { launches, replaces }: PoolStep & { next: 'launch' },
  rollout: AcceptedRollout,
): Promise<Omit<HookInput, 'cluster'>> {
  const count = launches.reduce((sum, launch) => sum + launch.count, 0);
  return {
    machines: replaces.slice(0, MACHINES_IN_A_HOOK).map((member) => asMachine(pool.ref.name, member)),
    launch: await describeLaunch(pool.engine, await memberRequest(pool), { kind: 'pool', count }, rollout),
  };
}

/** Stores the pool's data, writes each launch ahead with its token, sends them, and notes what came of each. */
export async function launchMembers(
  pool: HeldPool,
  planned: PlannedLaunch[],
  { rollout, joins, prepared }: HookTerms,
): Promise<void> {
  const { engine, aws, ref, ledger, settings } = pool;
  const node = await memberRequest(pool);
  node.source = { ...node.source, fromHook: await dataFromHook(engine, node, prepared?.hookResult) };
  const payload = await loadPayload(engine, node.source);
  refuseTokenless(payload, `Pool ${ref.name}`);
  const placed = await place(pool, node, planned);
  if (placed.length === 0) return pool.save();

  const owner = { ...node, name: dataOwnerOf(ref.name), sharesData: true };
  const { location } = await prepareDelivery(aws, owner, payload);
  const copy = location && (await storeCopy(pool, owner, location, payload.digest));
  const incarnation = copy?.incarnation ?? node.incarnation;
  const { userData, usableUntil } = await prepareDelivery(aws, { ...owner, incarnation }, payload);
  const sealedUserData = await seal(userData, engine.keys);

  const { revision } = settings;
  const facts = { cluster: ref.cluster.name, pool: ref.name, revision, data: location, ttlMs: node.ttlMs };
  const awaitsAfterCreate = joins && rollout.hooks?.afterCreate !== undefined;
  const launches = placed.map(({ launch, spec, placement }): PoolLaunch => {
    const token = clientToken(incarnation, randomBytes(8).toString('hex'));
    const tags = {
      ...descriptiveTags(node.cluster, node),
      ...memberTags({ ...facts, token, instanceType: spec.instanceType, manager: engine.manager }),
    };
    const input = { spec, placement, token, tags, clusterKeyName: node.cluster.sshKeyName, count: launch.count };
    const parameters = JSON.stringify(launchParameters(input));
    const unsettled: FrozenLaunch = { kind: 'launch', token, parameters, sealedUserData, usableUntil };
    return { ...launch, token, revision, awaitsAfterCreate, at: Date.now(), ids: [], unsettled };
  });
  ledger.launches.push(...launches);
  await pool.save();
  await send(pool, launches, { isNew: true });
}

/** Does the lookups for each launch. One that fails, as for a subnet that has gone, rules out only its own option. */
async function place(
  pool: HeldPool,
  node: AcceptedCreate,
  planned: PlannedLaunch[],
): Promise<{ launch: PlannedLaunch; spec: MachineSpec; placement: Placement }[]> {
  const placed = planned.map(async (launch) => {
    const spec = candidateSpecs(node)[launch.candidate];
    if (!spec) throw new RangeError(`Pool ${pool.ref.name} has no fallback ${launch.candidate}`);
    try {
      const pinned = await pinImage(pool.aws, node, spec, (pool.settings.images ??= {}));
      const { candidates } = await resolveCandidates(pool.aws, {
        ...node,
        spec: { ...pinned, subnet: { id: launch.subnetId } },
        fallbacks: [],
      });
      return candidates.map((placement) => ({ launch, spec, placement }));
    } catch (error) {
      const cause = error instanceof RequestError && asFailure(toTemporalFailure(error));
      if (!cause) throw error;
      refuse(pool.ledger, launch, cause, Date.now());
      return [];
    }
  });
  return (await Promise.all(placed)).flat();
}

/** Finds out what became of launches that an earlier attempt or workflow may have sent. */
export async function settleLaunches(pool: HeldPool, inherited: Inheritance = {}): Promise<void> {
  await send(pool, pool.ledger.launches, { inherited });
}

async function send(
  pool: HeldPool,
  launches: PoolLaunch[],
  terms: { isNew?: boolean; inherited?: Inheritance },
): Promise<void> {
  const { engine, aws, ref } = pool;
  const sends = launches.map(async (launch) => {
    if (!launch.unsettled) return;
    // A read may show only some of a call's instances. If the rest never show, these become members by their tags after the lag window.
    const find = async (): Promise<string[] | undefined> => {
      const made = (await instancesOfPool(aws, ref.cluster.name, ref.name)).filter(
        ({ member }) => member?.token === launch.token,
      );
      return made.length >= launch.count ? made.map(({ id }) => id) : undefined;
    };
    const { unsettled } = launch;
    const sent = await sendLaunch(engine, ref.cluster, unsettled, { ...terms, find, mostDoubts: MOST_DOUBTS }).catch(
      (error: unknown) => {
        if (error instanceof Unsettled) unsettled.doubtSince = error.doubtSince;
        throw error;
      },
    );
    settle(pool.ledger, launch, sent, Date.now());
  });
  const failed = (await Promise.allSettled(sends)).find((result) => result.status === 'rejected');
  await pool.save();
  if (failed) throw failed.reason;
}
