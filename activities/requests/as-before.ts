import type { Desired } from '../../contract/schemas/requests.js';
import type { Step } from '../../model/inventory.js';
import type { Joiners } from '../../model/launch.js';
import type { ClusterRef } from '../../model/ledger.js';
import { type Engine, openCluster } from '../engine.js';
import { enrolBatch } from '../records/batches.js';
import { recordedInput } from '../runtime/recorded-input.js';
import { currentWorkflow } from '../runtime/waiting.js';
import { earlierRunOf, lastResultOf } from './earlier-run.js';

// A moved request is not judged a second time. Half of its work is done, and today's rules may be stricter.

type Activity<Args extends unknown[], Result> = (engine: Engine, ...args: Args) => Promise<Result>;

/**
 * Gives a moved apply the plan that it had, less the changes that it has finished. A new plan would not be the one that
 * was approved, and would undo whatever a newer request has changed since.
 */
export function keepingPlan<Args extends unknown[], Plan extends { steps: Step[] }>(
  plan: Activity<Args, Plan>,
): Activity<Args, Plan> {
  return async (engine, ...args) => {
    const earlier = await earlierRunOf(engine, currentWorkflow());
    const kept = earlier && (lastResultOf(earlier, 'planChanges')?.result as Plan | undefined);
    if (!kept) return plan(engine, ...args);
    const finished = new Set(
      earlier.parts.flatMap(({ name, subject, hasSucceeded }) =>
        hasSucceeded ? `${name.endsWith('Pool') ? 'pool' : 'machine'} ${subject}` : [],
      ),
    );
    // A prune waits for what the apply has created, and the result lists each pool. Those steps can be taken again.
    const isNeeded = ({ kind, action }: Step): boolean => (kind === 'pool' ? action !== 'delete' : action === 'create');
    const steps = kept.steps.filter((step) => isNeeded(step) || !finished.has(`${step.kind} ${step.name}`));
    return { ...kept, steps };
  };
}

/** Lets a moved batch launch with the data that it had chosen. The cluster's record still has to learn of the new run. */
export function keepingJoiners<Batch extends { requestedAt: number }>(
  admit: Activity<[ClusterRef, Batch], Joiners>,
): Activity<[ClusterRef, Batch], Joiners> {
  return async (engine, ref, batch) => {
    const operation = currentWorkflow();
    const earlier = await earlierRunOf(engine, operation);
    const checked = earlier && lastResultOf(earlier, 'admitBatch');
    if (!checked) return admit(engine, ref, batch);
    const request = (await recordedInput(engine, operation)) as Desired;
    await enrolBatch(await openCluster(engine, ref), request, batch.requestedAt);
    // Before 0.3.0, no launch joined a cluster.
    return (checked.result as Joiners | undefined) ?? { machines: [], pools: [] };
  };
}

/** What a moved replacement had planned, if it had begun. Before 0.3.0, one began with a listing and no plan. */
export async function earlierPlanOfReplacement(engine: Engine): Promise<object | undefined> {
  const earlier = await earlierRunOf(engine, currentWorkflow());
  const planned = earlier && lastResultOf(earlier, 'planReplacement');
  if (planned) return planned.result as object;
  return earlier?.calls.some(({ name }) => name === 'describeMachines') ? {} : undefined;
}
