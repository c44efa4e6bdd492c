import { setTimeout as sleep } from 'node:timers/promises';
import type { Logger } from 'pino';
import { Gauge, type Registry } from 'prom-client';
import { SharedResults } from '../activities/aws/shared-results.js';
import type { Engine } from '../activities/engine.js';
import { type PoolSize, poolSizes } from '../activities/pools/overview.js';
import { type Attention, findAttention, findNewestSnapshots, type NewestSnapshot } from './attention.js';

// These gauges are read from Temporal and EC2 at each scrape, so every worker reports the same and a restart loses nothing.

interface Overview {
  pools?: PoolSize[];
  attention?: Attention[];
  snapshots?: NewestSnapshot[];
}

/** Scrapes that come this close together share one look. */
const FRESH_MS = 2000;

/** Within Prometheus's default timeout. */
const TIMEOUT_MS = 8000;

export function registerOverview(registry: Registry, engine: Engine, taskQueue: string, logger: Logger): void {
  const looks = new SharedResults({ max: 1, ttlMs: FRESH_MS });
  const orNothing = <T>(read: Promise<T>): Promise<T | undefined> =>
    Promise.race([read, sleep(TIMEOUT_MS, undefined, { ref: false })]).catch((error: unknown) => {
      logger.warn({ err: error }, 'Metrics could not be read');
      return undefined;
    });
  async function look(): Promise<Overview> {
    const [pools, attention, snapshots] = await Promise.all([
      orNothing(poolSizes(engine, taskQueue)),
      orNothing(findAttention(engine.temporal, taskQueue)),
      orNothing(findNewestSnapshots(engine.temporal, taskQueue)),
    ]);
    return { pools, attention, snapshots };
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

  const ofCluster = ['cluster', 'region', 'account'];
  const ofPool = [...ofCluster, 'pool'];
  gauge('millwright_pool_wanted_members', "A pool's replicas", ofPool, ({ pools = [] }) =>
    pools.map((pool) => [pool, pool.wanted]),
  );
  gauge('millwright_pool_running_members', 'Members that EC2 shows as running', ofPool, ({ pools = [] }) =>
    pools.map((pool) => [pool, pool.running]),
  );
  gauge(
    'millwright_failed_operations',
    'Failures of the last day that have not been mended',
    ['cluster', 'workflow', 'type'],
    ({ attention = [] }) =>
      attention.flatMap(({ cluster, ended }) => (ended?.type ? [[{ cluster, ...ended }, 1]] : [])),
  );
  gauge(
    'millwright_needs_attention',
    'The entries in the list of what needs attention',
    ['cluster', 'status'],
    ({ attention = [] }) => attention.map((entry) => [entry, 1]),
  );
  gauge('millwright_snapshot_age_seconds', "The age of a cluster's newest snapshot", ofCluster, ({ snapshots = [] }) =>
    snapshots.map((newest) => [newest, Math.max(0, Date.now() - newest.newestAt) / 1000]),
  );
  gauge('millwright_snapshot_every_seconds', 'How often a snapshot is due', ofCluster, ({ snapshots = [] }) =>
    snapshots.map((newest) => [newest, newest.everyMs && newest.everyMs / 1000]),
  );
  gauge(
    'millwright_overview_up',
    'Whether the six gauges above could be read in full',
    [],
    ({ pools, attention, snapshots }) => [
      [{}, Number(Boolean(attention && snapshots && pools?.every(({ running }) => running !== undefined)))],
    ],
  );
}
