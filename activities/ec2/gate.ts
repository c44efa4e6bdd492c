import { failure, toError } from '../../model/failure.js';
import { diedAtLaunch } from '../../model/instance.js';
import type { Gate } from '../../model/inventory.js';
import type { ClusterRef } from '../../model/ledger.js';
import { isDown } from '../../planning/health.js';
import type { Engine } from '../engine.js';
import { explainWait, NotYet, untilDeadline } from '../runtime/waiting.js';
import { readHealth } from './health.js';

/** Returns once new instances run, pass their status checks and are healthy in each balancer that they have joined. */
export async function waitUntilHealthy(
  engine: Engine,
  { cluster }: ClusterRef,
  { ids, registrations, deadline }: Gate,
): Promise<void> {
  const aws = await engine.aws.open(cluster);
  const name = ids.length === 1 ? 'successor' : 'a successor';
  const subjects = ids.map((instanceId) => ({ name, instanceId }));

  async function look(): Promise<void> {
    const all = await readHealth(aws, subjects, registrations);
    const dead = all.find(isDown);
    if (dead) throw toError(diedAtLaunch(dead.instanceId, dead.instance));
    const problem = all.find((health) => health.problem)?.problem;
    if (!problem) return;
    await explainWait(engine, `${name} is ${problem}`);
    // Each look at a large wave takes many calls, so it is looked at less often.
    throw new NotYet(`${name} is ${problem}`, aws.pollIntervalMs * Math.ceil(ids.length / 100));
  }
  await untilDeadline(engine, deadline, look, ({ message }) =>
    failure('Timeout', `The gate was not passed within rollout.healthy: ${message}.`),
  );
}
