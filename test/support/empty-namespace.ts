import { randomUUID } from 'node:crypto';
import { Client } from '@temporalio/client';
import { Millwright } from '../../client/index.js';
import { generateKey } from '../../sealing/keys.js';
import type { Rig } from './rig.js';

/** The rig's AWS account as it is after Temporal's database and the seal key have both been lost. */
export async function inEmptyNamespace(rig: Rig) {
  const namespace = randomUUID();
  await rig.temporal.workflowService.registerNamespace({
    namespace,
    workflowExecutionRetentionPeriod: { seconds: 86_400 },
  });
  const sealKeys = generateKey();
  await rig.addWorker({ TEMPORAL_NAMESPACE: namespace, MILLWRIGHT_SEAL_KEYS: sealKeys });
  const client = new Client({ connection: rig.temporal.connection, namespace });
  return new Millwright({ client, taskQueue: rig.taskQueue, sealKeys });
}
