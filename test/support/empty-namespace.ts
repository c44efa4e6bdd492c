import { randomUUID } from 'node:crypto';
import { Client } from '@temporalio/client';
import { Millwright } from '../../client/index.js';
import { generateKey } from '../../sealing/keys.js';
import type { Rig } from './rig.js';

/** The settings of a new namespace and a new seal key. */
export async function emptyNamespace(rig: Rig) {
  const namespace = randomUUID();
  await rig.temporal.workflowService.registerNamespace({
    namespace,
    workflowExecutionRetentionPeriod: { seconds: 86_400 },
  });
  return { TEMPORAL_NAMESPACE: namespace, MILLWRIGHT_SEAL_KEYS: generateKey() };
}

/** The rig's AWS account as it is after Temporal's database and the seal key have both been lost. */
export async function inEmptyNamespace(rig: Rig) {
  const settings = await emptyNamespace(rig);
  await rig.addWorker(settings);
  const client = new Client({ connection: rig.temporal.connection, namespace: settings.TEMPORAL_NAMESPACE });
  return new Millwright({ client, taskQueue: rig.taskQueue, sealKeys: settings.MILLWRIGHT_SEAL_KEYS });
}
