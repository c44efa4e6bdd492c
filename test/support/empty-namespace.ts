import { Client, Connection } from '@temporalio/client';
import { Millwright } from '../../client/index.js';
import { generateKey } from '../../sealing/keys.js';
import type { Rig } from './rig.js';

/** The settings of an empty Temporal server and a new seal key. The namespace keeps its name, which tags know it by. */
export async function emptyNamespace(rig: Rig) {
  return { TEMPORAL_ADDRESS: await rig.addTemporal(), MILLWRIGHT_SEAL_KEYS: generateKey() };
}

/** The rig's AWS account as it is after Temporal's database and the seal key have both been lost. */
export async function inEmptyNamespace(rig: Rig) {
  const settings = await emptyNamespace(rig);
  await rig.addWorker(settings);
  const client = new Client({ connection: Connection.lazy({ address: settings.TEMPORAL_ADDRESS }) });
  return new Millwright({ client, taskQueue: rig.taskQueue, sealKeys: settings.MILLWRIGHT_SEAL_KEYS });
}
