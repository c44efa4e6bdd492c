import { CancellationScope, isCancellation, workflowInfo } from '@temporalio/workflow';
import { inGroupsOf } from '../../contract/core/lists.js';
import type { CleanupEntry, CleanupReport } from '../../contract/schemas/results.js';
import { type Incarnation, instanceOf } from '../../model/ledger.js';
import type { EarlierWork, UnfinishedMachine, UnfinishedPool } from '../../model/migration.js';
import { leftBehindEntry } from '../../model/reports.js';
import type { AcceptedRequest } from '../../model/requests.js';
import { GROUP_SIZE } from '../batch/groups.js';
import { cleanUp } from '../machine/cleanup.js';
import { MachineLock } from '../machine/lock.js';
import { contextOfJoinedMaster, guardWithdrawal } from '../machine/roll-back.js';
import { settleSuccessor } from '../machine/unfinished.js';
import { removePool } from '../pool/delete.js';
import { type PoolPass, runStep, withdrawWave } from '../pool/steps.js';
import { Abortable } from '../support/abort.js';
import { admitSuccessors, claimPool, definePool } from '../support/activities.js';
import { failureIn, publicFailure } from '../support/failures.js';
import type { RolloutContext } from '../support/hooks.js';
import { putBack } from '../support/keep.js';
import { withControlPlaneLock, withPoolLock } from '../support/locks.js';
import type { ProgressTracker } from '../support/progress.js';
import { startTime, withRememberedHooks } from '../support/request.js';

interface Undoing extends RolloutContext {
  request: AcceptedRequest;
  abortable: Abortable;
  /** What ended the request. */
  error: unknown;
}

/** Does what a moved request's earlier run would have done on ending with `error`. Returns what it removed or left. */
export function undoEarlierWork(
  { request: accepted, machines, pools, drained }: EarlierWork,
  progress: ProgressTracker,
  error?: unknown,
): Promise<CleanupEntry[]> {
  progress.identify(accepted);
  return CancellationScope.nonCancellable(async () => {
    if (machines.length + pools.length === 0 && !drained) return [];
    progress.enter('rolling-back');
    const request = await withRememberedHooks(accepted);
    const { cluster, rollout } = request;
    const undoing = { cluster, rollout, progress, request, error, abortable: new Abortable('the rollback') };
    if (drained) await putBack(undoing, drained, error);

    const entries = await Promise.all(pools.map((pool) => undoPool(undoing, pool).catch(reportAs('pool', pool.name))));
    for (const some of inGroupsOf(GROUP_SIZE, machines)) {
      const undone = some.map((machine) => undoMachine(undoing, machine).catch(reportAs('machine', machine.name)));
      entries.push(...(await Promise.all(undone)));
    }
    return entries.flat();
  });
}

/** A `catch` handler. What a delete has stopped is that delete's to remove. */
function reportAs(kind: 'machine' | 'pool', name: string): (error: unknown) => CleanupEntry[] {
  return (error) => {
    const cause = failureIn(publicFailure(error));
    if (!cause) throw error;
    if (cause.type === 'Aborted') return [];
    return cause.details.cleanup?.resources ?? [leftBehindEntry(kind, name, cause.message, name)];
  };
}

async function undoMachine(undoing: Undoing, { name, ids, removes }: UnfinishedMachine): Promise<CleanupEntry[]> {
  const { cluster, request, progress, abortable } = undoing;
  const withLock = <T>(work: (lock: MachineLock) => Promise<T>): Promise<T> =>
    MachineLock.hold({ cluster, name }, { intent: 'clean' }, work);
  const isOurs = (incarnation?: Incarnation): incarnation is Incarnation =>
    ids.some((id) => id === incarnation?.id || id === instanceOf(incarnation)?.id);

  async function remove(lock: MachineLock, machine: Incarnation): Promise<CleanupEntry[]> {
    const scope = { incarnation: machine, isRollback: removes !== 'any' };
    const terminate = async (): Promise<CleanupReport> =>
      (await cleanUp(lock, scope, { ...request.cleanupOptions, drainMs: 0 }, progress)).report;
    if (machine.stage === 'removing' || removes === 'any' || undoing.rollout.skipsHooks)
      return (await terminate()).resources;
    const hasJoined = !machine.isFounder && workflowInfo().workflowType === 'applyCluster';
    const context = hasJoined ? undoing : await contextOfJoinedMaster(lock, machine, progress);
    return (await (context ? guardWithdrawal(context, lock, machine, terminate) : terminate())).resources;
  }

  const { entries, successor } = await withLock(async (lock) => {
    const { machine, successor } = lock.ledger;
    if (successor || !isOurs(machine)) return { entries: [], successor };
    const mayGo = machine.stage !== 'established' || removes === 'any' || (removes === 'unshared' && !machine.isShared);
    return { entries: mayGo ? await remove(lock, machine) : [] };
  });
  // A cancel lets a successor that has passed its gate take over. After a failure, both stay for the next request.
  if (!isOurs(successor) || (successor.stage === 'established' && !isCancellation(undoing.error))) return entries;

  const settle = (): Promise<void> =>
    withLock(async (lock) => {
      if (isOurs(lock.ledger.successor)) await settleSuccessor({ ...undoing, lock }, { isNamed: true });
    });
  await abortable.run(() => (successor.role === 'node' ? settle() : withControlPlaneLock({ cluster }, settle)));
  return [];
}

async function undoPool(undoing: Undoing, { name, goal, hasPassedGate }: UnfinishedPool): Promise<CleanupEntry[]> {
  const { cluster, rollout, request, abortable, error } = undoing;
  if (goal === 'delete') return removePool(request, name);

  const ref = { cluster, name };
  await withPoolLock(ref, await abortable.run(() => claimPool(ref, { requestedAt: startTime() })), async (lease) => {
    const pass: PoolPass = { ...undoing, ref, lease, goal, terms: { rollout, joins: true }, warnings: [] };
    // For a moved request this only takes the change over, and fails if the earlier run was failing.
    const summary = await definePool(ref, lease, goal, {}, startTime()).catch(() => undefined);
    if (summary && hasPassedGate)
      await runStep(pass, { next: 'remove', ids: await admitSuccessors(ref, lease), summary, warnings: [] });
    await withdrawWave(pass, error);
  });
  return [];
}
