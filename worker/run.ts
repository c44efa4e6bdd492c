import { Client } from '@temporalio/client';
import { Runtime, Worker, type WorkerOptions } from '@temporalio/worker';
import { collectDefaultMetrics, Registry } from 'prom-client';
import { type Connections, connectToTemporal } from './connection.js';
import { createActivities, workflowBundlePath } from './engine.js';
import { serveHealthAndMetrics } from './http.js';
import { createLogger, forTemporal, type Logger } from './logging.js';
import { registerSearchAttributes } from './search-attributes.js';
import { readKeys, readSettings, type WorkerSettings } from './settings.js';

/** What the engine needs of any worker that runs it. */
export const recommendedWorkerOptions = {
  // Most activities wait, on AWS or on each other. With few slots, a delete would queue behind launches.
  maxConcurrentActivityTaskExecutions: 5000,
  // A cancel, or a delete's order to stop, reaches an activity with a heartbeat's reply.
  maxHeartbeatThrottleInterval: '1 second',
  // How long a dead worker holds up the workflows that it had cached.
  stickyQueueScheduleToStartTimeout: '5 seconds',
} satisfies Partial<WorkerOptions>;

/** Runs a worker with the settings in the environment, until SIGTERM or SIGINT has drained it. */
export async function runWorker(): Promise<void> {
  const settings = readSettings(process.env);
  readKeys(process.env);
  const logger = createLogger(settings.logLevel);
  Runtime.install({
    logger: forTemporal(logger),
    shutdownSignals: [],
    telemetryOptions: { logging: { filter: { core: 'WARN', other: 'ERROR' }, forward: {} } },
  });

  const stop = new AbortController();
  for (const signal of ['SIGTERM', 'SIGINT']) process.once(signal, () => stop.abort());

  let worker: Worker | undefined;
  const metrics = new Registry();
  const isReady = (): boolean => worker?.getState() === 'RUNNING';
  const http = settings.httpAddress && (await serveHealthAndMetrics(settings.httpAddress, metrics, isReady));
  if (http) collectDefaultMetrics({ register: metrics });

  const connections = await connectToTemporal(logger, stop.signal);
  try {
    if (!connections) return;
    worker = await createWorker(connections, settings, logger, metrics);
    await runUntil(worker, stop.signal, () => logger.info({ taskQueue: settings.taskQueue }, 'Worker is ready'));
    logger.info('Worker has drained');
  } finally {
    http?.close();
    http?.closeAllConnections();
    await connections?.client.close();
    await connections?.native.close();
  }
}

async function runUntil(worker: Worker, stop: AbortSignal, onRunning: () => void): Promise<void> {
  const running = worker.run();
  onRunning();
  if (stop.aborted) worker.shutdown();
  else stop.addEventListener('abort', () => worker.shutdown());
  await running;
}

async function createWorker(
  connections: Connections,
  settings: WorkerSettings,
  logger: Logger,
  metrics: Registry,
): Promise<Worker> {
  const { namespace } = connections;
  const mode = settings.searchAttributes;
  const searchAttributes =
    mode === 'auto' ? await registerSearchAttributes(connections.client, namespace) : mode === 'on';
  if (mode === 'auto' && !searchAttributes) {
    logger.info(
      'Running without search attributes. Add them to the namespace, then set MILLWRIGHT_SEARCH_ATTRIBUTES=on',
    );
  }
  const client = new Client({ connection: connections.client, namespace });
  return Worker.create({
    ...recommendedWorkerOptions,
    connection: connections.native,
    namespace,
    taskQueue: settings.taskQueue,
    workflowBundle: { codePath: workflowBundlePath },
    activities: createActivities({ client, searchAttributes, logger, metrics }),
    shutdownGraceTime: settings.shutdownGraceMs,
    maxCachedWorkflows: 600,
  });
}
