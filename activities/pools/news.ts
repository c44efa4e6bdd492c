import type { MachineRef } from '../../model/ledger.js';
import type { PoolGoal, PoolNews, PoolTask } from '../../model/pool.js';
import type { AcceptedHooks } from '../../model/requests.js';
import { dueAt } from '../../planning/disruptions.js';
import { type Engine, openCluster } from '../engine.js';
import { hooksIn } from '../guard/hooks.js';
import { readCluster } from '../records/cluster.js';
import { readRecord, recordOf } from '../records/store.js';
import { pause, tickMs } from '../runtime/waiting.js';

export interface Waiting extends Pick<PoolTask, 'next' | 'ids' | 'plannedAt'> {
  goal: PoolGoal;
  hooks?: AcceptedHooks;
}

/** Runs beside a step that may take long, and returns if the pass has something better to do. It reads only records. */
export async function awaitPoolNews(engine: Engine, ref: MachineRef, waiting: Waiting): Promise<PoolNews> {
  const { goal, next, ids, plannedAt = 0 } = waiting;
  const session = await openCluster(engine, ref);
  const address = recordOf('pool', session.aws, ref.cluster.name, ref.name);
  for (;;) {
    await pause(tickMs(engine));
    const { ledger, disruptions = [] } = await readRecord(engine, address);
    const isAtGate = next === 'gate' || next === 'check';
    if (isAtGate && disruptions.some(({ instanceId, deadline }) => deadline && ids.includes(instanceId))) return {};
    if (goal !== 'heal') continue;

    const cluster = await readCluster(session);
    const hooks = hooksIn(cluster);
    if (JSON.stringify(hooks) !== JSON.stringify(waiting.hooks)) return { changed: { hooks } };
    // Once the termination has begun, the step is about to end.
    const isEnding = next === 'remove' && ids.some((id) => ledger.members[id]?.isLeaving ?? !(id in ledger.members));
    if (isEnding) continue;
    if (cluster.paused) return {};

    const { heal } = ledger.settings ?? {};
    const others = disruptions.filter(({ instanceId }) => !ids.includes(instanceId));
    const hasFallenDue = (at: number): boolean => plannedAt < at && at <= Date.now();
    const hasNewLoss = heal && others.some((one) => one.source === 'gone' || hasFallenDue(dueAt(one, heal)));
    if (hasNewLoss && next !== 'prepare') return {};
  }
}
