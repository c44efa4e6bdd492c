// Starts the workflow `install`, which worker.js runs, and waits for it.
// Its arguments are manifests: node own-worker/install.js openshift own-worker/workers.yaml
import { Client, Connection } from '@temporalio/client';
import { loadClientConnectConfig } from '@temporalio/envconfig';
import { loadManifests, sealRequest, unwrapFailure } from 'millwright-aws';
import { dataConverter } from './codec.js';

const { cluster, machines } = (await loadManifests(process.argv.slice(2))).createRequest();
const bootstrap = machines.find(({ name }) => name === `${cluster.name}-bootstrap`);
if (!bootstrap) throw new Error(`The manifests have no machine named ${cluster.name}-bootstrap.`);
const ofRole = (role) => machines.filter((machine) => machine.role === role && machine !== bootstrap);

// Temporal records a workflow's input, so the data is sealed here.
const requests = {
  bootstrap: await sealRequest('createMachine', { cluster, ...bootstrap }),
  masters: await sealRequest('createMachines', { cluster, machines: ofRole('control-plane') }),
  workers: await sealRequest('createMachines', { cluster, machines: ofRole('node') }),
};

const { connectionOptions, namespace } = loadClientConnectConfig();
const connection = await Connection.connect(connectionOptions);
const taskQueue = process.env.MILLWRIGHT_TASK_QUEUE ?? 'millwright';
try {
  const installed = await new Client({ connection, namespace, dataConverter }).workflow.execute('install', {
    taskQueue,
    // The keys come from this ID. To install a deleted cluster again under its old name, set a new one.
    workflowId: process.env.INSTALL_ID ?? `install/${taskQueue}/${cluster.region}/${cluster.name}`,
    workflowIdConflictPolicy: 'USE_EXISTING',
    args: [requests],
  });
  for (const { name, providerID } of installed) console.log(`${name} ${providerID}`);
} catch (error) {
  const failure = unwrapFailure(error.cause);
  if (!failure) throw error;
  console.error(`${failure.type}: ${failure.message}`);
  process.exitCode = 1;
} finally {
  await connection.close();
}
