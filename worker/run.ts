import { setFlagsFromString } from 'node:v8';
import { Client } from '@temporalio/client';
import type { DataConverter } from '@temporalio/common';
import { Runtime, Worker, type WorkerOptions } from '@temporalio/worker';
import { Registry } from 'prom-client';
import type { Engine } from '../activities/engine.js';
import { activitiesFor } from '../activities/index.js';
import { type Connections, connectToTemporal, isAnswering, readTemporalSettings } from './connection.js';
import { type ActivityOptions, createEngine, workflowBundlePath } from './engine.js';
import { serveHealthAndMetrics } from './http.js';
import { captureNotices, createLogger, forTemporal, logAccount, type Logger } from './logging.js';
import { migrate } from './migration.js';
import { registerOverview } from './overview.js';
import { chooseSearchAttributes } from './search-attributes.js';
import { readCodecs, readKeys, readSettings, SettingsError, unknownSettings, type WorkerSettings } from './settings.js';
import { stopSignal } from './shutdown.js';

/** What the engine needs of any worker that runs it. */
export const recommendedWorkerOptions = {
  // Most activities wait, on AWS or on each other. With few slots, a delete would queue behind launches.
  maxConcurrentActivityTaskExecutions: 5000,
  // A cancel, or a delete's order to stop, reaches an activity with a heartbeat's reply.
  maxHeartbeatThrottleInterval: '1 second',
  // How long a dead worker holds up the workflows that it had cached.
  stickyQueueScheduleToStartTimeout: '5 seconds',
} satisfies Partial<WorkerOptions>;

/** Time for the last results to reach Temporal. */
const REPORTING_MS = 3000;

/** Runs a worker with the settings in the environment, until SIGTERM or SIGINT has drained it. */
export async function runWorker(): Promise<void> {
  // With memory to spare, V8 lets a heap grow to four times what is live before it collects.
  setFlagsFromString('--heap-growing-percent=30');
  const settings = readSettings(process.env);
  const logger = createLogger(settings.logLevel);
  captureNotices(logger);
  for (const warning of unknownSettings(process.env)) logger.warn(warning);
  readKeys(process.env);

  try {
    await serve(settings, logger);
  } catch (error) {
    if (error instanceof SettingsError) throw error;
    logger.fatal({ err: error }, 'Worker has failed');
    process.exitCode = 1;
  }
}

async function serve(settings: WorkerSettings, logger: Logger): Promise<void> {
  const temporal = await readTemporalSettings(process.env);
  const dataConverter = await readCodecs(process.env);
  // An AWS call that was sent just before the grace period ended still runs to its end.
  const stop = stopSignal(logger, settings.shutdownGraceMs + settings.engine.awsTimeoutMs + REPORTING_MS);

  const metrics = new Registry();
  let isReady = (): Promise<boolean> => Promise.resolve(false);
  const http = settings.httpAddress && (await serveHealthAndMetrics(settings.httpAddress, metrics, () => isReady()));

  const runtime = Runtime.install({
    logger: forTemporal(logger),
    shutdownSignals: [],
    telemetryOptions: { logging: { filter: { core: 'WARN', other: 'ERROR' }, forward: {} } },
  });
  const connections = await connectToTemporal(temporal, logger, stop);
  try {
    if (!connections) return;
    const logged = logAccount(logger);
    const { worker, engine } = await createWorker(
      connections,
      settings,
      { logger, metrics, stopping: stop },
      dataConverter,
    );
    await logged;
    isReady = async () => worker.getState() === 'RUNNING' && (await isAnswering(connections));
    const fields = { namespace: temporal.namespace, taskQueue: settings.taskQueue };
    await runUntil(worker, stop, () => {
      logger.info(fields, 'Worker is ready');
      void migrate(engine, settings.taskQueue, logger);
    });
    logger.info('Worker has drained');
  } finally {
    http?.close();
    await connections?.client.close();
    // Closing its last connection ends the runtime, which would otherwise keep the process alive.
    await (connections ? connections.native.close() : runtime.shutdown());
  }
}

async function runUntil(worker: Worker, stop: AbortSignal, onRunning: () => void): Promise<void> {
  const running = worker.run();
  onRunning();
  const shutDown = (): void => {
    if (worker.getState() === 'RUNNING') worker.shutdown();
  };
  if (stop.aborted) shutDown();
  else stop.addEventListener('abort', shutDown);
  await running;
}

async function createWorker(
  connections: Connections,
  settings: WorkerSettings,
  options: Required<Pick<ActivityOptions, 'logger' | 'metrics' | 'stopping'>>,
  dataConverter?: DataConverter,
): Promise<{ worker: Worker; engine: Engine }> {
  const { namespace } = connections;
  const searchAttributes = await chooseSearchAttributes(settings.searchAttributes, connections, options.logger);
  const client = new Client({ connection: connections.client, namespace, dataConverter });
  const engine = createEngine({ client, searchAttributes, ...options });
  registerOverview(options.metrics, engine, settings.taskQueue, options.logger);
  const worker = await Worker.create({
    ...recommendedWorkerOptions,
    connection: connections.native,
    namespace,
    taskQueue: settings.taskQueue,
    workflowBundle: { codePath: workflowBundlePath },
    activities: activitiesFor(engine),
    dataConverter,
    shutdownGraceTime: settings.shutdownGraceMs,
    // Each costs about 200 KB. Most open workflows are idle records, which replay in a moment when they are next needed.
    maxCachedWorkflows: 300,
  });
  return { worker, engine };
}
