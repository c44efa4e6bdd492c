import { setImmediate as yieldToEventLoop } from 'node:timers/promises';
import { type Problem, RequestError } from '../../contract/failures.js';
import type { Cluster } from '../../contract/schemas/cluster.js';
import type { CreateMachinesRequest } from '../../contract/schemas/requests.js';
import { distinct, inBatch } from '../../contract/validation/index.js';
import { prepareDelivery } from '../bootstrap/delivery.js';
import { loadPayload } from '../bootstrap/payload.js';
import type { Engine } from '../engine.js';
import { batchMember, recordedInput } from '../runtime/recorded-input.js';
import { currentWorkflow } from '../runtime/waiting.js';
import { withDefaults } from './accept.js';

/** Checks the bootstrap data of every machine in the calling `createMachines`, before any of them is begun. */
export async function checkBootstrapData(engine: Engine, { cluster }: { cluster: Cluster }): Promise<void> {
  const aws = await engine.aws.open(cluster);
  const batch = currentWorkflow();
  const request = (await recordedInput(engine, batch)) as CreateMachinesRequest;
  const sharedChecked = new Set<string>();
  const problems: Problem[] = [];

  for (const [index, { adopt, bootstrap: own, spec }] of request.machines.entries()) {
    const settings = JSON.stringify([spec.ignition, spec.cloudInit, spec.uncompressedUserData]);
    if (adopt === true || (!own && sharedChecked.has(settings))) continue;
    if (!own) sharedChecked.add(settings);
    const source = { ...batch, index };
    try {
      await prepareDelivery(
        aws,
        withDefaults(batchMember(request, index), source, false),
        await loadPayload(engine, source),
      );
    } catch (error) {
      if (!(error instanceof RequestError)) throw error;
      problems.push(...error.problems.map((problem) => inBatch(problem, index, own !== undefined)));
    }
    await yieldToEventLoop();
  }
  if (problems.length > 0) throw new RequestError(distinct(problems));
}
