import { Context } from '@temporalio/activity';
import { ApplicationFailure, ApplicationFailureCategory } from '@temporalio/common';
import type { PoolSummary } from '../../contract/schemas/results.js';
import { failure } from '../../model/failure.js';
import type { MachineRef } from '../../model/ledger.js';
import type { Failure } from '../../model/messages.js';
import { isEmptyPool, type PoolCheck } from '../../model/pool.js';
import { backOff } from '../../planning/pool-launches.js';
import { dropNeedlessCalls, nextStep, nextStepUnserved } from '../../planning/pool-steps.js';
import { summaryOf } from '../../planning/pool-summary.js';
import { onBehalfOfAll } from '../aws/calls.js';
import { AwsError } from '../aws/errors.js';
import { Aws, perSession } from '../aws/sessions.js';
import { impairedInstances } from '../ec2/health.js';
import type { Engine } from '../engine.js';
import { rememberedHooks } from '../guard/hooks.js';
import { reportDisruptions } from '../records/disruptions.js';
import { reapIfAbandoned } from '../records/lock.js';
import { changeRecord, readRecord, recordOf } from '../records/store.js';
import { isServed } from '../runtime/executions.js';
import { currentWorkflow } from '../runtime/waiting.js';
import { HeldPool, readPoolState } from './held-pool.js';

/**
 * Reads the pool, and returns if there is work for a healing pass or the summary differs from `shown`. Otherwise it fails,
 * so that Temporal retries it after `everyMs`. A retry is one billed action, where a timer and an activity would be two.
 */
export async function watchPool(
  engine: Engine,
  ref: MachineRef & { everyMs?: number },
  shown?: PoolSummary,
): Promise<PoolCheck> {
  const check = await lookAtPool(engine, ref).catch((error: unknown) => {
    Context.current().cancellationSignal.throwIfAborted();
    throw failure('Timeout', `Pool ${ref.name} could not be checked: ${String(error)}`);
  });
  if (check.pass || !shown || JSON.stringify(check.summary) !== JSON.stringify(shown)) return check;
  throw ApplicationFailure.create({
    type: 'NothingToHeal',
    message: 'The pool is as it was at the last check',
    category: ApplicationFailureCategory.BENIGN,
    nextRetryDelay: ref.everyMs,
  });
}

/**
 * Reports the pool's disruptions, and looks for work. That costs one describe when all is well.
 * A pool whose lock someone else holds is left alone.
 */
async function lookAtPool(engine: Engine, ref: MachineRef): Promise<PoolCheck> {
  const aws = await engine.aws.open(ref.cluster);
  const address = recordOf('pool', aws, ref.cluster.name, ref.name);
  const record = await readRecord(engine, address);
  const { queue, ledger } = record;
  const { settings } = ledger;
  if (!settings?.heal) return { heals: false };
  const [holder] = queue;
  if (holder && holder.runId !== currentWorkflow().runId && !(await reapIfAbandoned(engine, holder)))
    return { heals: true };

  const { impaired, problem } = await sharedImpairments(aws, settings.heal.afterMs);
  record.disruptions = await reportDisruptions(engine, address, record, { reason: 'impaired', instanceIds: impaired });
  const state = await readPoolState(engine, aws, ref, record);
  const hooks = await rememberedHooks(engine, ref);
  const isUnserved = hooks && !(await isServed(engine, hooks.taskQueue, 'activities'));
  dropNeedlessCalls(state.ledger, hooks);
  const step = isUnserved
    ? nextStepUnserved(state, settings, Date.now())
    : nextStep(state, settings, 'heal', Date.now());
  const isPaused = Date.now() < (ledger.backoff?.until ?? 0);
  const hasWork =
    holder !== undefined ||
    JSON.stringify(state.ledger) !== JSON.stringify(ledger) ||
    ledger.rollbackTo !== undefined ||
    ledger.launches.some(({ unsettled }) => unsettled) ||
    (!isPaused && step.next !== 'done' && step.next !== 'wait');

  const summary = summaryOf(ref.name, state, Date.now());
  if (isUnserved) summary.detail ??= `no worker is serving the cluster's hooks on task queue ${hooks.taskQueue}`;
  summary.detail ??= problem;
  return { heals: true, summary, pass: hasWork ? { hooks, isUnserved } : undefined };
}

/** Backs off after a healing pass has failed, for longer each time. */
export async function pauseHealing(pool: HeldPool, cause: Failure): Promise<PoolSummary> {
  if (pool.ledger.settings) backOff(pool.ledger, cause, Date.now());
  return summaryOf(pool.ref.name, await pool.syncWithEc2(), Date.now());
}

interface Impairments {
  /** Empty if the checks could not be read, so that no member is replaced for what an earlier read showed. */
  impaired: Set<string>;
  problem?: string;
}

const impairments = perSession(() => ({ at: -Infinity, look: Promise.resolve<Impairments>({ impaired: new Set() }) }));

/** Status checks cost calls of their own, so all pools share one read, no more often than `heal.after` needs. */
function sharedImpairments(aws: Aws, afterMs: number): Promise<Impairments> {
  const last = impairments(aws);
  if (Date.now() - last.at < afterMs / 2) return last.look;
  last.at = Date.now();
  return (last.look = onBehalfOfAll(() => impairedInstances(aws)).then(
    (impaired) => ({ impaired }),
    (error: unknown) => {
      last.at = -Infinity;
      if (!(error instanceof AwsError)) throw error;
      return {
        impaired: new Set<string>(),
        problem: `impaired members are not seen, because ${error.action} gave ${error.code}`,
      };
    },
  ));
}

/** Opens the record of a pool that an operator has terminated, so that it goes on healing. */
export async function reopenPool(engine: Engine, { cluster, name }: MachineRef): Promise<void> {
  const address = recordOf('pool', await engine.aws.open(cluster), cluster.name, name);
  const { isOpen, ledger } = await readRecord(engine, address);
  if (!isOpen && !isEmptyPool(ledger)) await changeRecord(engine, address, {});
}
