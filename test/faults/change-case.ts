import assert from 'node:assert/strict';
import { bare, idsOf, liveOf } from '../support/fleets.js';
import { launchesOf } from '../support/outcomes.js';
import type { Rig } from '../support/rig.js';
import { checkNeverMoreThan, watchReady } from './capacity.js';
import { type Change, CHANGES } from './changes.js';
import { checkLetGoFirst, checkNewerStands, checkNotStartedAgain } from './checker.js';
import type { Lane } from './lanes.js';
import { type Case, casesAt, FAULTS, type Request, sendCleanly, strike } from './strike.js';

/** What a change was about may be gone when it looks, and that is a `Conflict`. */
const AFTER_A_DELETE = ['success', 'Aborted', 'Conflict'];

const ENDINGS = {
  ...FAULTS,
  denied: [...FAULTS.denied, 'HookFailed'],
  'competing delete': AFTER_A_DELETE,
  'competing deleteCluster': AFTER_A_DELETE,
  'second caller': ['success'],
  'newer request': ['success', 'Conflict'],
  terminate: ['success', 'Aborted'],
  'terminate with children': ['success', 'Aborted'],
};

/** The gate takes long enough that an engine which did not wait for it would be seen. */
const DELAYS = { pendingMs: 200, shuttingDownMs: 200, initializingMs: 1000, targetInitialMs: 1000, lagMs: 1000 };

async function setUp({ rig, hooks }: Lane, scenario: string) {
  await rig.proxy.reset();
  await rig.markBaseline();
  // The watch's reads would be taken for the request's. The scenario of healing, and the random scripts, have it on.
  const cluster = rig.cluster({ watch: false });
  const as = (externalId: string) => ({
    ...cluster,
    identity: { roleArn: `arn:aws:iam::${rig.account}:role/engine`, externalId: `${cluster.name}-${externalId}` },
  });
  // An identity of its own starts the change with cold caches, so that each case makes every call.
  const change = { ...CHANGES[scenario](rig, as('change')), before: CHANGES[scenario](rig, as('set-up')).before };
  await sendCleanly(rig, ['applyCluster', change.before]);
  if (change.hasHooks) await sendCleanly(rig, ['setHooks', { cluster, hooks }]);
  await rig.proxy.reset();
  rig.proxy.configure(DELAYS);
  return { cluster, change };
}

async function tearDown(rig: Rig, cluster): Promise<void> {
  await sendCleanly(rig, ['deleteCluster', { cluster }]);
  assert.deepEqual(await rig.holdings(), [], 'once the fault is over, the last delete leaves nothing');
}

/** Each fault at each call of a clean run. */
export async function casesOfChange(lane: Lane, scenario: string): Promise<Case[]> {
  const { rig } = lane;
  const { cluster, change } = await setUp(lane, scenario);
  await sendCleanly(rig, change.request);
  const faults = Object.keys(ENDINGS).filter((fault) => fault !== 'newer request' || change.newer);
  const cases = casesAt(rig.proxy.calls, faults, { scenario, step: change.request[0] });
  await rig.proxy.reset();
  await tearDown(rig, cluster);
  return cases;
}

export async function runChangeCase(lane: Lane, faulty: Case): Promise<void> {
  const { rig } = lane;
  const { cluster, change } = await setUp(lane, faulty.scenario);
  const run = faulty.fault.startsWith('competing')
    ? runAgainstDelete
    : faulty.fault === 'newer request'
      ? runAgainstNewer
      : runToTheEnd;
  await run(lane, cluster, change, faulty);
  checkNeverMoreThan(rig, cluster, change.bounds[1]);
  await tearDown(rig, cluster);
}

/** Begins to watch guarantees 11, 13 and 14, and returns their check. */
function watch(rig: Rig, cluster, { groups = [], hasHooks }: Change) {
  const [checkNeverFewerThan, atStart] = [watchReady(rig, cluster, groups), idsOf(rig, cluster)];
  return (fewest: number, { runsHooks = hasHooks, withSuccessors = true } = {}) => {
    checkNeverFewerThan(fewest);
    if (runsHooks) checkLetGoFirst(rig, atStart, { withSuccessors });
    checkNotStartedAgain(rig);
  };
}

async function runToTheEnd({ rig }: Lane, cluster, change: Change, faulty: Case): Promise<void> {
  const { request, secondCaller = request, secondLaunches = 0 } = change;
  const checkOutcome = await change.expectation();
  const checkGuarantees = watch(rig, cluster, change);
  const launchedBefore = launchesOf(rig, cluster).length;
  const hasRival = faulty.fault === 'second caller';

  const { ending } = await runWithFault(rig, request, faulty, hasRival ? secondCaller : undefined);
  // Whoever comes after a terminated rollout must not add a successor to the one that it left.
  if (faulty.fault.startsWith('terminate') && secondLaunches > 0) await sendCleanly(rig, secondCaller);
  if (ending.type !== 'success') await sendCleanly(rig, request);
  checkGuarantees(change.bounds[0]);
  await checkOutcome();

  if (ENDINGS[faulty.fault].length > 1) return;
  const launched = launchesOf(rig, cluster).length - launchedBefore;
  const needed = change.launches + (hasRival ? secondLaunches : 0);
  assert.equal(launched, needed, `${launched} instances were launched, where ${needed} would do`);
}

/** Either may find its plan overtaken, but not both. What the newer request has set stays. */
async function runAgainstNewer({ rig }: Lane, cluster, change: Change, faulty: Case): Promise<void> {
  const checkOutcome = await change.expectation();
  const checkGuarantees = watch(rig, cluster, change);
  const { ending, rivalEnding } = await runWithFault(rig, change.request, faulty, change.newer);
  assert.ok([ending.type, rivalEnding.type].includes('success'), `neither request succeeded: ${rivalEnding.message}`);
  if (rivalEnding.type !== 'success') await sendCleanly(rig, change.newer);
  const [, { machines, pools }] = change.newer;
  checkNewerStands(rig, cluster, (machines ?? pools)[0].name);
  checkGuarantees(change.bounds[0]);
  await checkOutcome();
}

/** The delete is the later request, so it wins. Afterwards, the same requests work again. */
async function runAgainstDelete({ rig, hooks }: Lane, cluster, change: Change, faulty: Case): Promise<void> {
  const isOfCluster = faulty.fault === 'competing deleteCluster';
  const spared = isOfCluster ? 0 : change.spared;
  const checkGuarantees = watch(rig, cluster, change);
  const rival: Request = isOfCluster ? ['deleteCluster', { cluster: bare(cluster) }] : change.competingDelete;

  await runWithFault(rig, change.request, faulty, rival);
  // A delete's hooks see what is there when it begins, and a cluster's delete runs none.
  checkGuarantees(spared, { runsHooks: change.hasHooks === true && !isOfCluster, withSuccessors: false });
  const left = liveOf(rig, cluster).map(({ tags, instanceId }) => `${tags.Name} ${instanceId}`);
  assert.equal(left.length, spared, `after ${rival[0]}, these are live: ${left.join(', ')}`);
  if (spared === 0) assert.deepEqual(await rig.holdings(), [], `${rival[0]} has left something`);

  rig.proxy.configure({ targetInitialMs: 0, initializingMs: 0 });
  const { pools, ...named } = change.before;
  // An apply would refuse to bring back a master that was deleted on purpose.
  if (named.machines) await sendCleanly(rig, ['createMachines', named]);
  if (pools) await sendCleanly(rig, ['applyCluster', change.before]);
  if (change.hasHooks && isOfCluster) await sendCleanly(rig, ['setHooks', { cluster, hooks }]);
  const checkOutcome = await change.expectation();
  await sendCleanly(rig, change.request);
  await checkOutcome();
}

async function runWithFault(rig: Rig, request: Request, faulty: Case, rival?: Request) {
  const endings = await strike(rig, request, faulty, rival);
  const { ending, rivalEnding } = endings;
  assert.ok(ENDINGS[faulty.fault].includes(ending.type), `${request[0]} ended as ${ending.type}: ${ending.message}`);
  const ofRival = faulty.fault === 'newer request' ? ENDINGS[faulty.fault] : ['success'];
  if (rival) assert.ok(ofRival.includes(rivalEnding.type), `the rival ${rival[0]} failed: ${rivalEnding.message}`);
  return endings;
}
