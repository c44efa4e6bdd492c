import assert from 'node:assert/strict';
import { bare, liveOf } from '../support/fleets.js';
import { launchesOf } from '../support/outcomes.js';
import type { Rig } from '../support/rig.js';
import { checkNeverMoreThan, watchReady } from './capacity.js';
import { type Change, CHANGES } from './changes.js';
import type { Lane } from './lanes.js';
import { type Case, casesAt, FAULTS, type Request, sendCleanly, strike } from './strike.js';

/** What a change was about may be gone when it looks, and that is a `Conflict`. */
const AFTER_A_DELETE = ['success', 'Aborted', 'Conflict'];

const ENDINGS = {
  ...FAULTS,
  'competing delete': AFTER_A_DELETE,
  'competing deleteCluster': AFTER_A_DELETE,
  'second caller': ['success'],
  terminate: ['success', 'Aborted'],
  'terminate with children': ['success', 'Aborted'],
};

/** The gate takes long enough that an engine which did not wait for it would be seen. */
const DELAYS = { pendingMs: 200, shuttingDownMs: 200, initializingMs: 1000, targetInitialMs: 1000, lagMs: 1000 };

async function setUp(rig: Rig, scenario: string) {
  await rig.proxy.reset();
  await rig.markBaseline();
  const cluster = rig.cluster();
  const as = (externalId: string) => ({
    ...cluster,
    identity: { roleArn: `arn:aws:iam::${rig.account}:role/engine`, externalId: `${cluster.name}-${externalId}` },
  });
  // An identity of its own starts the change with cold caches, so that each case makes every call.
  const change = { ...CHANGES[scenario](rig, as('change')), before: CHANGES[scenario](rig, as('set-up')).before };
  await sendCleanly(rig, ['applyCluster', change.before]);
  await rig.proxy.reset();
  rig.proxy.configure(DELAYS);
  return { cluster, change };
}

async function tearDown(rig: Rig, cluster): Promise<void> {
  await sendCleanly(rig, ['deleteCluster', { cluster }]);
  assert.deepEqual(await rig.holdings(), [], 'once the fault is over, the last delete leaves nothing');
}

/** Each fault at each call of a clean run. */
export async function casesOfChange({ rig }: Lane, scenario: string): Promise<Case[]> {
  const { cluster, change } = await setUp(rig, scenario);
  await sendCleanly(rig, change.request);
  const cases = casesAt(rig.proxy.calls, Object.keys(ENDINGS), { scenario, step: change.request[0] });
  await rig.proxy.reset();
  await tearDown(rig, cluster);
  return cases;
}

export async function runChangeCase({ rig }: Lane, faulty: Case): Promise<void> {
  const { cluster, change } = await setUp(rig, faulty.scenario);
  await (faulty.fault.startsWith('competing') ? runAgainstDelete : runToTheEnd)(rig, cluster, change, faulty);
  checkNeverMoreThan(rig, cluster, change.bounds[1]);
  await tearDown(rig, cluster);
}

async function runToTheEnd(rig: Rig, cluster, change: Change, faulty: Case): Promise<void> {
  const { request, secondCaller = request, bounds, groups = [] } = change;
  const checkOutcome = await change.expectation();
  const checkNeverFewerThan = watchReady(rig, cluster, groups);
  const launchedBefore = launchesOf(rig, cluster).length;

  const hasRival = faulty.fault === 'second caller';
  const ending = await runWithFault(rig, request, faulty, hasRival ? secondCaller : undefined);
  // Whoever comes after a terminated rollout must not add a successor to the one that it left.
  if (faulty.fault.startsWith('terminate') && change.secondCaller) await sendCleanly(rig, secondCaller);
  if (ending.type !== 'success') await sendCleanly(rig, request);

  checkNeverFewerThan(bounds[0]);
  checkNeverMoreThan(rig, cluster, bounds[1]);
  await checkOutcome();
  if (ENDINGS[faulty.fault].length > 1) return;
  const launched = launchesOf(rig, cluster).length - launchedBefore;
  const needed = change.launches + Number(hasRival && secondCaller !== request);
  assert.equal(launched, needed, `${launched} instances were launched, where ${needed} would do`);
}

/** The delete is the later request, so it wins. Afterwards, the same requests work again. */
async function runAgainstDelete(rig: Rig, cluster, change: Change, faulty: Case): Promise<void> {
  const isOfCluster = faulty.fault === 'competing deleteCluster';
  const spared = isOfCluster ? 0 : change.spared;
  const checkNeverFewerThan = watchReady(rig, cluster, change.groups ?? []);
  const rival: Request = isOfCluster ? ['deleteCluster', { cluster: bare(cluster) }] : change.competingDelete;
  await runWithFault(rig, change.request, faulty, rival);

  checkNeverFewerThan(spared);
  const left = liveOf(rig, cluster).map(({ tags, instanceId }) => `${tags.Name} ${instanceId}`);
  assert.equal(left.length, spared, `after ${rival[0]}, these are live: ${left.join(', ')}`);
  if (spared === 0) assert.deepEqual(await rig.holdings(), [], `${rival[0]} has left something`);

  rig.proxy.configure({ targetInitialMs: 0, initializingMs: 0 });
  await sendCleanly(rig, ['applyCluster', change.before]);
  const checkOutcome = await change.expectation();
  await sendCleanly(rig, change.request);
  await checkOutcome();
}

async function runWithFault(rig: Rig, request: Request, faulty: Case, rival?: Request) {
  const { ending, rivalEnding } = await strike(rig, request, faulty, rival);
  assert.ok(ENDINGS[faulty.fault].includes(ending.type), `${request[0]} ended as ${ending.type}: ${ending.message}`);
  if (rival) assert.equal(rivalEnding.type, 'success', `the rival ${rival[0]} failed: ${rivalEnding.message}`);
  return ending;
}
