// The engine inside a worker of your own, beside your own workflows and with your own data converter.
import { fileURLToPath } from 'node:url';
import { Client, Connection } from '@temporalio/client';
import { loadClientConnectConfig } from '@temporalio/envconfig';
import { NativeConnection, Worker } from '@temporalio/worker';
import { createActivities, recommendedWorkerOptions, registerSearchAttributes } from 'millwright-aws/worker';
import { dataConverter } from '../../../examples/own-worker/codec.js';

const { connectionOptions, namespace = 'default' } = loadClientConnectConfig();
const connection = await Connection.connect(connectionOptions);
const client = new Client({ connection, namespace, dataConverter });
const searchAttributes = await registerSearchAttributes(connection, namespace);

const worker = await Worker.create({
  ...recommendedWorkerOptions,
  connection: await NativeConnection.connect(connectionOptions),
  namespace,
  taskQueue: process.env.MILLWRIGHT_TASK_QUEUE ?? 'millwright',
  dataConverter,
  workflowsPath: fileURLToPath(new URL('workflows.js', import.meta.url)),
  activities: createActivities({ client, searchAttributes }),
});
console.log('The worker is starting');
await worker.run();
await connection.close();
