import type { Engine } from '../activities/engine.js';
import { SharedResults } from '../activities/aws/shared-results.js';
import { type PoolSize, poolSizes } from '../activities/pools/overview.js';
import { setTimeout as sleep } from 'node:timers/promises';
import { type WorkflowExecutionInfo, WorkflowFailedError } from '@temporalio/client';
import { LRUCache } from 'lru-cache';
import type { Logger } from 'pino';
import { Gauge, type Registry } from 'prom-client';
import { isCarriedOn } from '../client/resets.js';
import { RECORDS_IN_A_PAGE } from '../contract/core/limits.js';
import { NEEDS_ATTENTION } from '../contract/core/workflows.js';
import { attributeKey, clusterOf } from '../model/display.js';
import { asFailure } from '../model/failure.js';

// These gauges are read from Temporal and EC2 at each scrape, so every worker reports the same and a restart loses nothing.

interface Trouble {
  cluster: string;
  workflow: string;
  status: 'waiting' | 'left-behind' | 'failed';
  /** Of a failure. */
  type?: string;
}

interface Overview {
  pools?: PoolSize[];
  troubles?: Trouble[];
}

/** For how long work that has ended counts. */
const RECENT_MS = 60 * 60_000;

/** Scrapes that come this close together share one look. */
const FRESH_MS = 2000;

/** Within Prometheus's default timeout. */
const TIMEOUT_MS = 8000;

const FAILED = 'ExecutionStatus IN ("Failed","Terminated","TimedOut")';

export function registerOverview(registry: Registry, engine: Engine, taskQueue: string, logger: Logger): void {
  const looks = new SharedResults({ max: 1, ttlMs: FRESH_MS });
  const orNothing = <T>(read: Promise<T>): Promise<T | undefined> =>
    Promise.race([read, sleep(TIMEOUT_MS, undefined, { ref: false })]).catch((error: unknown) => {
      logger.warn({ err: error }, 'Metrics could not be read');
      return undefined;
    });
  async function look(): Promise<Overview> {
    const [pools, troubles] = await Promise.all([
      orNothing(poolSizes(engine, taskQueue)),
      orNothing(troublesOn(engine, taskQueue)),
    ]);
    return { pools, troubles };
  }

  function gauge(
    name: string,
    help: string,
    labelNames: string[],
    samples: (overview: Overview) => [object, number?][],
  ): void {
    new Gauge({
      name,
      help,
      labelNames,
      registers: [registry],
      async collect() {
        const overview = await looks.get([], look);
        this.reset();
        for (const [labels, value] of samples(overview)) {
          if (value !== undefined)
            this.inc(Object.fromEntries(Object.entries(labels).filter(([key]) => labelNames.includes(key))), value);
        }
      },
    });
  }

  const ofPool = ['cluster', 'region', 'account', 'pool'];
  gauge('millwright_pool_wanted_members', "A pool's replicas", ofPool, ({ pools = [] }) =>
    pools.map((pool) => [pool, pool.wanted]),
  );
  gauge('millwright_pool_running_members', 'Members that EC2 shows as running', ofPool, ({ pools = [] }) =>
    pools.map((pool) => [pool, pool.running]),
  );
  gauge(
    'millwright_failed_operations',
    'Requests that failed in the last hour',
    ['cluster', 'workflow', 'type'],
    ({ troubles = [] }) => troubles.filter(({ type }) => type).map((trouble) => [trouble, 1]),
  );
  gauge(
    'millwright_needs_attention',
    'What is held up or has left something, or failed in the last hour',
    ['cluster', 'status'],
    ({ troubles = [] }) => troubles.map((trouble) => [trouble, 1]),
  );
  gauge('millwright_overview_up', 'Whether the four gauges above could be read in full', [], ({ pools, troubles }) => [
    [{}, Number(Boolean(troubles && pools?.every(({ running }) => running !== undefined)))],
  ]);
}

async function troublesOn(engine: Engine, taskQueue: string): Promise<Trouble[]> {
  const since = new Date(Date.now() - RECENT_MS).toISOString();
  const scope = `TaskQueue=${JSON.stringify(taskQueue)} AND (ExecutionStatus="Running" OR CloseTime > "${since}")`;
  const query = `${scope} AND ${engine.searchable ? NEEDS_ATTENTION : FAILED}`;

  const troubles: Trouble[] = [];
  for await (const run of engine.temporal.workflow.list({ query, pageSize: RECORDS_IN_A_PAGE })) {
    const { type: workflow, status, workflowId, typedSearchAttributes } = run;
    const known = { cluster: clusterOf(run) ?? '', workflow };
    if (!['FAILED', 'TERMINATED', 'TIMED_OUT'].includes(status.name))
      troubles.push({
        ...known,
        status: typedSearchAttributes.get(attributeKey('phase')) === 'waiting' ? 'waiting' : 'left-behind',
      });
    // A request stands for the failures of its children.
    else if (!workflowId.startsWith('millwright/') && !(await isCarriedOn(engine.temporal, run)))
      troubles.push({ ...known, status: 'failed', type: await failureTypeOf(engine, run) });
  }
  return troubles;
}

const failureTypes = new LRUCache<string, string>({ max: 10_000 });

async function failureTypeOf(
  { temporal }: Engine,
  { workflowId, runId, status }: WorkflowExecutionInfo,
): Promise<string> {
  if (status.name !== 'FAILED') return status.name === 'TERMINATED' ? 'Aborted' : 'Timeout';
  const type =
    failureTypes.get(runId) ??
    (await temporal.workflow
      .getHandle(workflowId, runId)
      .result()
      .then(String, (error: unknown) => {
        if (!(error instanceof WorkflowFailedError)) throw error;
        return asFailure(error.cause)?.type ?? 'Aborted';
      }));
  failureTypes.set(runId, type);
  return type;
}
