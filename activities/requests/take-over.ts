import { Context } from '@temporalio/activity';
import pLimit from 'p-limit';
import { MAX_LIST_BYTES } from '../../contract/core/limits.js';
import { firstThatFit, uniqueBy } from '../../contract/core/lists.js';
import type { WorkflowName } from '../../contract/schemas/requests.js';
import type { CleanupEntry, HookInput, HookMachine } from '../../contract/schemas/results.js';
import { aborted, asFailure } from '../../model/failure.js';
import type { ClusterContents } from '../../model/inventory.js';
import { hasNothingLeft, incarnationsIn, type Ledger } from '../../model/ledger.js';
import type { Failure } from '../../model/messages.js';
import {
  type Beginning,
  type EarlierWork,
  REVISION,
  type UnfinishedMachine,
  type UnfinishedPool,
} from '../../model/migration.js';
import type { PoolGoal } from '../../model/pool.js';
import type { PassedPreflight } from '../../model/removal.js';
import type { AcceptedRequest } from '../../model/requests.js';
import type { Engine } from '../engine.js';
import type { Past } from '../runtime/history.js';
import { earlierRunsOf } from '../runtime/old-runs.js';
import { recordedInput } from '../runtime/recorded-input.js';
import { currentWorkflow } from '../runtime/waiting.js';
import { acceptRequest } from './accept.js';
import {
  type EarlierRun,
  earlierRunOf,
  failureOfMaker,
  incarnationsOf,
  lastResultOf,
  MAKERS,
  pastOfParts,
} from './earlier-run.js';

/** Every request's first local activity, whose result is its stamp. Temporal bills those of one workflow task as one action. */
export async function beginRequest({ temporal }: Engine): Promise<Beginning> {
  return { revision: REVISION, isMoved: (await earlierRunsOf(temporal, currentWorkflow())).length > 0 };
}

/** Says what the earlier run of a moved request had under way. If that run was canceled, it cancels this one. */
export async function takeOverRequest(engine: Engine): Promise<EarlierWork> {
  const run = currentWorkflow();
  const workflow = Context.current().info.workflowType as WorkflowName;
  const request = await acceptRequest(engine, workflow, await recordedInput(engine, run));
  const earlier = await earlierRunOf(engine, run);
  if (!earlier) return { request, machines: [], pools: [] };
  if (earlier.isCanceled) await engine.temporal.workflow.getHandle(run.workflowId, run.runId).cancel();
  // A delete that has stopped this work has run its own hooks, or was told to run none.
  if (earlier.isAborted) Object.assign(request.rollout, { hooks: undefined, skipsHooks: true });

  const made = await unfinishedMakes(engine, earlier, workflow, request);
  const failure = earlier.isAborted ? asFailure(aborted('this request')) : batchFailureIn(made, request);
  return {
    request,
    ending: failure ? { failure } : finishedDelete(earlier, workflow),
    machines: [...made.map(({ machine }) => machine), ...(await unfinishedDeletes(engine, earlier, request))],
    pools: await unfinishedPools(engine, earlier, workflow, request),
    drained: earlier.isCanceled ? unfinishedDrain(earlier) : undefined,
    removed: removedBy(earlier, request),
    unreported: await unreportedEndings(engine, earlier),
  };
}

const HISTORIES_AT_ONCE = 16;

/** What the children of these types did, for each machine or pool that they had not finished. */
function pastsOf(engine: Engine, earlier: EarlierRun, types: string[], evenIfFinished = false): Promise<Subject[]> {
  const parts = earlier.parts.filter(
    ({ name, hasSucceeded }) => types.includes(name) && (evenIfFinished || !hasSucceeded),
  );
  return pLimit(HISTORIES_AT_ONCE).map(new Set(parts.map(({ subject }) => subject)), async (name) => ({
    name,
    past: await pastOfParts(engine, earlier, types, name),
  }));
}

interface Subject {
  name: string;
  past: Past;
}

interface Make {
  machine: UnfinishedMachine;
  failure?: Failure;
}

async function unfinishedMakes(
  engine: Engine,
  earlier: EarlierRun,
  workflow: WorkflowName,
  request: AcceptedRequest,
): Promise<Make[]> {
  const removes = workflow === 'checkAccount' ? 'any' : request.onFailure === 'rollback' ? 'unshared' : 'unfinished';
  const ofChildren = await pastsOf(engine, earlier, MAKERS, removes !== 'unfinished');
  return [{ name: request.name, past: earlier }, ...ofChildren].flatMap(({ name, past }): Make[] => {
    const ids = incarnationsOf(past);
    return ids.length > 0 ? [{ machine: { name, ids, removes }, failure: failureOfMaker(past, name) }] : [];
  });
}

/** A batch that rolls back must not make again the machines that it has already removed. */
function batchFailureIn(made: Make[], { onFailure }: AcceptedRequest): Failure | undefined {
  const failed = made.filter(({ failure }) => failure);
  const { machine, failure } = failed.find((one) => one.failure?.type !== 'Aborted') ?? failed[0] ?? {};
  if (onFailure !== 'rollback' || !machine || !failure) return undefined;
  return { ...failure, message: `Machine ${machine.name} failed: ${failure.message}` };
}

/** Once a delete has released its lock, the name may be a newer request's. */
function finishedDelete({ calls }: EarlierRun, workflow: WorkflowName): EarlierWork['ending'] {
  const ledger = calls.findLast(({ name }) => name === 'releaseMachine')?.args[2] as Ledger | undefined;
  const isReleased = calls.some(({ name, hasSucceeded }) => name === 'releaseMachine' && hasSucceeded);
  if (workflow !== 'deleteMachine' || !ledger || !isReleased || !hasNothingLeft(ledger)) return undefined;
  return { result: { resources: [], warnings: [] } };
}

/** The calls that return entries, or lists or reports of them. */
const REMOVALS = [
  'deleteBootstrapData',
  'deleteInBatch',
  'deletePool',
  'finishTerminations',
  'removeBucket',
  'removeInBulk',
  'removeResource',
  'terminateInstance',
];

type Removed = CleanupEntry | { entries: CleanupEntry[] } | { resources: CleanupEntry[] };

/** What a delete had removed, which no new run would find again. */
function removedBy({ calls, parts }: EarlierRun, { name }: AcceptedRequest): CleanupEntry[] {
  const entries = [...calls, ...parts]
    .flatMap((call) => (call.hasSucceeded && REMOVALS.includes(call.name) ? ([call.result].flat(2) as Removed[]) : []))
    .flatMap((one) => ('entries' in one ? one.entries : 'resources' in one ? one.resources : one));
  const removed = entries.filter(({ outcome }) => outcome === 'deleted');
  return firstThatFit(
    removed.map((entry) => ({ ...entry, machine: entry.machine ?? (name || undefined) })),
    MAX_LIST_BYTES / 3,
  );
}

/** The machines that a delete had begun on, which a cancel does not stop. */
async function unfinishedDeletes(
  engine: Engine,
  earlier: EarlierRun,
  request: AcceptedRequest,
): Promise<UnfinishedMachine[]> {
  const deletes = [{ name: request.name, past: earlier }, ...(await pastsOf(engine, earlier, ['deleteInBatch']))];
  const locked = deletes.flatMap(({ name, past }): UnfinishedMachine[] => {
    const claim = lastResultOf(past, 'claimMachine');
    if (claim?.args[1] !== 'delete') return [];
    const removing = incarnationsIn((claim.result as { ledger: Ledger }).ledger);
    return [{ name, ids: removing.map(({ id }) => id), removes: 'unfinished' }];
  });

  const told = new Set(earlier.calls.flatMap(({ name, args }) => (name === 'beginTerminations' ? args[1] : [])));
  const found = earlier.calls.flatMap(({ name, result }) =>
    name === 'fenceAndListMachines' ? ((result as ClusterContents | undefined)?.machines ?? []) : [],
  );
  const terminated = found.flatMap(({ name, terminable = '' }): UnfinishedMachine[] =>
    told.has(terminable) ? [{ name, ids: [terminable], removes: 'any' }] : [],
  );
  return earlier.isCanceled
    ? [...locked.filter(({ name }) => !terminated.some((one) => one.name === name)), ...terminated]
    : [];
}

async function unfinishedPools(
  engine: Engine,
  earlier: EarlierRun,
  workflow: WorkflowName,
  request: AcceptedRequest,
): Promise<UnfinishedPool[]> {
  if (earlier.isAborted) return [];
  const changed = (await pastsOf(engine, earlier, ['convergePool'])).flatMap(({ name, past }) => {
    const goal = lastResultOf(past, 'definePool')?.args[2] as PoolGoal | undefined;
    const last = past.calls.findLast((call) =>
      ['advancePool', 'admitSuccessors', 'withdrawSuccessors'].includes(call.name),
    );
    const hasPassedGate = earlier.isCanceled && last?.name === 'admitSuccessors';
    return goal && !past.error ? [{ name, goal, hasPassedGate }] : [];
  });

  const own = workflow === 'deletePool' ? [{ name: request.name, past: earlier }] : [];
  const ended = [...own, ...(await pastsOf(engine, earlier, ['deletePool']))].filter(
    ({ past }) => past.calls.some(({ name }) => name === 'endPool') && !lastResultOf(past, 'closePool'),
  );
  return [...changed, ...(earlier.isCanceled ? ended : []).map(({ name }) => ({ name, goal: 'delete' as const }))];
}

/** The calls with which a termination begins, once the guard has let it. */
const TERMINATIONS = ['claimMachine', 'saveRecord', 'deleteGroup', 'endPool', 'removeMembers'];

/** The machines that a delete or a prune had begun to drain, and not yet to terminate. */
function unfinishedDrain({ calls }: EarlierRun): PassedPreflight | undefined {
  const terminating = calls.findLastIndex(({ name }) => TERMINATIONS.includes(name));
  const preflight = calls.slice(terminating + 1).find(({ name }) => name === 'awaitPreflight');
  return preflight?.result as PassedPreflight | undefined;
}

/** An instance that is already ending does not go through the guard again, so no new run would call `afterDelete` for it. */
async function unreportedEndings(engine: Engine, earlier: EarlierRun): Promise<HookMachine[]> {
  const ofChildren = await pastsOf(engine, earlier, [...MAKERS, 'convergePool', 'deletePool']);
  const machines = [earlier, ...ofChildren.map(({ past }) => past)].flatMap(({ calls }) => {
    // A hook's activity has the installer's own name, so `afterDelete` is known by what it is told.
    const reported = calls
      .flatMap(
        ({ args, hasSucceeded }) => (hasSucceeded && (args[0] as Partial<HookInput> | undefined)?.machines) || [],
      )
      .flatMap(({ state, instanceId }) => (state === 'terminated' ? instanceId : []));
    const terminating = calls.findLastIndex(({ name }) => TERMINATIONS.includes(name));
    return calls
      .slice(0, Math.max(0, terminating))
      .flatMap(
        ({ name, result }) => (name === 'awaitPreflight' && (result as PassedPreflight | undefined)?.machines) || [],
      )
      .filter(({ instanceId }) => !reported.includes(instanceId));
  });
  return firstThatFit(
    uniqueBy(machines, ({ instanceId }) => instanceId),
    MAX_LIST_BYTES / 2,
  );
}
