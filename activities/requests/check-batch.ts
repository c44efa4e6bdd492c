import { setImmediate as yieldToEventLoop } from 'node:timers/promises';
import { type Problem, RequestError } from '../../contract/failures.js';
import { MAX_POOL_BYTES } from '../../contract/limits.js';
import { jsonBytes } from '../../contract/lists.js';
import type { Desired } from '../../contract/schemas/requests.js';
import { distinct, inBatch } from '../../contract/validation/index.js';
import type { ClusterRef } from '../../model/ledger.js';
import type { PoolRequest } from '../../model/pool.js';
import { prepareDelivery } from '../bootstrap/delivery.js';
import { loadPayload } from '../bootstrap/payload.js';
import type { Engine } from '../engine.js';
import { enrol } from '../records/cluster.js';
import { startOfWorkflow } from '../runtime/executions.js';
import { poolAt, recordedInput, recordedRequest } from '../runtime/recorded-input.js';
import { currentWorkflow } from '../runtime/waiting.js';
import { withDefaults } from './accept.js';

export interface Batch {
  requestedAt: number;
  /** The places of the machines that may launch. Default: all. */
  launching?: number[];
}

/** Checks the bootstrap data in the calling workflow's request before any of it is begun, and enrols all its names at once. */
export async function checkBootstrapData(
  engine: Engine,
  { cluster }: ClusterRef,
  { requestedAt, launching }: Partial<Batch> = {},
): Promise<void> {
  const aws = await engine.aws.open(cluster);
  const operation = currentWorkflow();
  const request = (await recordedInput(engine, operation)) as Desired;
  const { machines = [], pools = [] } = request;
  const launched = [...machines.entries()].filter(([index]) => launching?.includes(index) ?? true);
  const sharedChecked = new Set<string>();
  const problems: Problem[] = [];

  for (const [list, entries] of [
    ['machines', launched.filter(([, { adopt }]) => !adopt)],
    ['pools', [...pools.entries()]],
  ] as const) {
    for (const [index, { bootstrap: own, spec }] of entries) {
      const settings = JSON.stringify([
        list === 'pools' && index,
        spec.ignition,
        spec.cloudInit,
        spec.uncompressedUserData,
      ]);
      if (!own && sharedChecked.has(settings)) continue;
      if (!own) sharedChecked.add(settings);
      const source = { ...operation, index, list };
      try {
        if (list === 'pools') checkPoolSize(poolAt(request, index));
        await prepareDelivery(
          aws,
          withDefaults(await recordedRequest(engine, source), source, false),
          await loadPayload(engine, source),
        );
      } catch (error) {
        if (!(error instanceof RequestError)) throw error;
        problems.push(...error.problems.map((problem) => inBatch(problem, index, own !== undefined, list)));
      }
      await yieldToEventLoop();
    }
  }
  if (problems.length > 0) throw new RequestError(distinct(problems));
  const roles = Object.fromEntries(machines.map(({ name, role }) => [name, role]));
  await enrol(engine, aws, cluster, {
    cluster,
    machines: roles,
    operation,
    requestedAt: requestedAt ?? (await startOfWorkflow(engine)),
  });
}

function checkPoolSize(pool: PoolRequest): void {
  const size = jsonBytes(pool);
  if (size <= MAX_POOL_BYTES) return;
  throw RequestError.at(
    'bootstrap',
    `makes pool ${pool.name} ${size} bytes, and the limit is ${MAX_POOL_BYTES}. Put the data in S3 and give bootstrap.s3Uri`,
  );
}
