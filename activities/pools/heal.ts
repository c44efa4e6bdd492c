import type { PoolSummary } from '../../contract/schemas/results.js';
import { asFailure } from '../../model/failure.js';
import type { MachineRef } from '../../model/ledger.js';
import { isEmptyPool, type PoolSettings } from '../../model/pool.js';
import { DEFAULT_CLEANUP } from '../../model/requests.js';
import { setBack } from '../../planning/pool-launches.js';
import { nextStep } from '../../planning/pool-steps.js';
import type { Stock } from '../../planning/pool-stock.js';
import { summaryOf } from '../../planning/pool-summary.js';
import { onBehalfOfAll } from '../aws/calls.js';
import { Aws, perSession } from '../aws/sessions.js';
import { impairedInstances } from '../ec2/gate.js';
import type { Engine } from '../engine.js';
import { enrol } from '../records/cluster.js';
import { hasVanished } from '../records/lock.js';
import { changeRecord, readRecord, recordOf } from '../records/store.js';
import { toTemporalFailure } from '../runtime/failures.js';
import { currentWorkflow } from '../runtime/waiting.js';
import { HeldPool, stockOf } from './held-pool.js';
import { launchMembers, settleLaunches } from './launch.js';
import { terminateMembers } from './remove.js';
import { withdraw } from './successors.js';

/** One check, which costs one describe when all is well. It leaves alone a pool that someone else is changing. */
export async function checkPool(engine: Engine, ref: MachineRef): Promise<{ heals: boolean; summary?: PoolSummary }> {
  const aws = await engine.aws.open(ref.cluster);
  const {
    queue: [holder],
    ledger,
  } = await readRecord(engine, recordOf('pool', aws, ref.cluster.name, ref.name));
  const { settings } = ledger;
  if (!settings?.heal) return { heals: false };
  if (holder && holder.runId !== currentWorkflow().runId && !(await hasVanished(engine, holder)))
    return { heals: true };

  const impaired = await lookForImpaired(aws, settings.heal.afterMs);
  const stock = await stockOf(engine, aws, ref, ledger, impaired);
  const isIdle = !holder && JSON.stringify(stock.ledger) === JSON.stringify(ledger) && !needsHealing(stock, settings);
  return {
    heals: true,
    summary: isIdle
      ? summaryOf(ref.name, stock, Date.now())
      : await HeldPool.hold(engine, ref, 'create', (pool) => heal(pool, impaired)),
  };
}

function needsHealing(stock: Stock, settings: PoolSettings): boolean {
  return (
    stock.ledger.lastProven !== undefined ||
    stock.ledger.launches.some(({ unsettled }) => unsettled) ||
    !['done', 'wait'].includes(nextStep(stock, settings, 'heal', Date.now()).next)
  );
}

/** Does what can be done without waiting. What goes wrong pauses it, and the next check tries again. */
async function heal(pool: HeldPool, impaired?: Set<string>): Promise<PoolSummary | undefined> {
  const { engine, ref } = pool;
  for (let hasFailed = false; pool.ledger.settings?.heal;) {
    try {
      if (!hasFailed) {
        await withdraw(pool);
        await settleLaunches(pool);
      }
      const stock = await pool.takeStock(impaired);
      const step = nextStep(stock, pool.settings, 'heal', Date.now());
      if (step.next === 'launch' && !hasFailed) {
        await enrol(engine, pool.aws, ref.cluster, { pools: [ref.name], requestedAt: Date.now() });
        await launchMembers(pool, step.launches);
        continue;
      }
      if (step.next === 'remove') await terminateMembers(pool, step.ids, DEFAULT_CLEANUP);
      return summaryOf(ref.name, stock, Date.now());
    } catch (error) {
      const refusal = asFailure(toTemporalFailure(error));
      if (!refusal || hasFailed) throw error;
      setBack(pool.ledger, refusal, Date.now());
      hasFailed = true;
    }
  }
  return undefined;
}

const impairments = perSession(() => ({ at: -Infinity, ids: Promise.resolve<Set<string> | undefined>(undefined) }));

/** Status checks take calls of their own, so every pool shares one look, no more often than `after` needs. */
function lookForImpaired(aws: Aws, afterMs: number): Promise<Set<string> | undefined> {
  const last = impairments(aws);
  if (Date.now() - last.at >= afterMs / 2)
    Object.assign(last, { at: Date.now(), ids: onBehalfOfAll(() => impairedInstances(aws)).catch(() => undefined) });
  return last.ids;
}

/** Opens the record of a pool that an operator has terminated, so that it goes on healing. */
export async function reopenPool(engine: Engine, { cluster, name }: MachineRef): Promise<void> {
  const address = recordOf('pool', await engine.aws.open(cluster), cluster.name, name);
  const { isOpen, ledger } = await readRecord(engine, address);
  if (!isOpen && !isEmptyPool(ledger)) await changeRecord(engine, address, {});
}
