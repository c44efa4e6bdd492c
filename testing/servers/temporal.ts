import { isolatedEnvironment } from './environment.js';
import { answers, freePort, LOOPBACK } from './ports.js';
import { type RunningProcess, startProcess } from './process.js';
import type { Tools } from './tools.js';

const UNLIMITED = 100_000;

const DYNAMIC_CONFIG = {
  // By default a timer fires up to a second late.
  'history.timerProcessorMaxTimeShift': '10ms',
  'system.enableActivityEagerExecution': true,
  // One worker gains nothing from partitions, and would wait for tasks to be forwarded between them.
  'matching.numTaskqueueReadPartitions': 1,
  'matching.numTaskqueueWritePartitions': 1,
  // The default limits protect a shared cluster; here they would only slow a burst of machines.
  'frontend.rps': UNLIMITED,
  'frontend.namespaceRPS': UNLIMITED,
  'frontend.namespaceRPS.visibility': UNLIMITED,
  'frontend.namespaceCount': UNLIMITED,
  'frontend.persistenceMaxQPS': UNLIMITED,
  'history.rps': UNLIMITED,
  'history.persistenceMaxQPS': UNLIMITED,
  'history.transferProcessorMaxPollRPS': UNLIMITED,
  'history.timerProcessorMaxPollRPS': UNLIMITED,
  'history.visibilityProcessorMaxPollRPS': UNLIMITED,
  'matching.rps': UNLIMITED,
  'matching.persistenceMaxQPS': UNLIMITED,
  'system.visibilityPersistenceMaxReadQPS': UNLIMITED,
  'system.visibilityPersistenceMaxWriteQPS': UNLIMITED,
  'frontend.enableServerVersionCheck': false,
};

export interface TemporalOptions {
  port?: number;
  ui?: boolean;
  uiPort?: number;
  /** A SQLite file that keeps the workflows across restarts. Without one they live in memory. */
  dbFile?: string;
  /** The server's dynamic configuration. These values override the kit's own, which are tuned for speed. */
  dynamicConfig?: Record<string, unknown>;
  /** Where the server shows its Prometheus metrics. By default, on any free port. */
  metricsPort?: number;
}

export interface TemporalServer extends RunningProcess {
  address: string;
  uiUrl?: string;
  metricsUrl: string;
}

/** Starts a Temporal development server on loopback, and returns once its default namespace can be used. */
export async function startTemporal(
  tools: Pick<Tools, 'temporal'>,
  options: TemporalOptions = {},
): Promise<TemporalServer> {
  const port = await freePort(options.port);
  const httpPort = await freePort();
  const metricsPort = await freePort(options.metricsPort);
  const uiPort = options.ui ? await freePort(options.uiPort) : undefined;
  const uiUrl = uiPort === undefined ? undefined : `http://${LOOPBACK}:${uiPort}`;

  const args = [
    ...['server', 'start-dev', `--ip=${LOOPBACK}`, `--port=${port}`, `--http-port=${httpPort}`],
    `--metrics-port=${metricsPort}`,
    uiPort === undefined ? '--headless' : `--ui-port=${uiPort}`,
    ...(options.dbFile ? [`--db-filename=${options.dbFile}`] : []),
    ...Object.entries({ ...DYNAMIC_CONFIG, ...options.dynamicConfig }).map(
      ([key, value]) => `--dynamic-config-value=${key}=${JSON.stringify(value)}`,
    ),
  ];
  const server = startProcess(tools.temporal, args, {
    // Without USER, the server does not start for an account that has no name, as is common in containers.
    env: isolatedEnvironment({
      TEMPORAL_VERSION_CHECK_DISABLED: 'true',
      GOGC: '400',
      USER: process.env.USER || 'millwright',
    }),
    graceMs: 3000,
  });

  await server.waitUntil(() => answers(`http://${LOOPBACK}:${httpPort}/api/v1/namespaces/default/workflow-count`));
  if (uiUrl) await server.waitUntil(() => answers(uiUrl));
  return { ...server, address: `${LOOPBACK}:${port}`, uiUrl, metricsUrl: `http://${LOOPBACK}:${metricsPort}/metrics` };
}
