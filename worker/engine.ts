import { fileURLToPath } from 'node:url';
import { Context } from '@temporalio/activity';
import type { Client } from '@temporalio/client';
import { Registry } from 'prom-client';
import { AwsSessions } from '../activities/aws/sessions.js';
import { type Engine, managerOf } from '../activities/engine.js';
import { type Activities, activitiesFor } from '../activities/index.js';
import { type DryRun, rehearse } from '../activities/requests/dry-run.js';
import { toTemporalFailure } from '../activities/runtime/failures.js';
import type { MachineRequest } from '../contract/schemas/requests.js';
import { generateKey, parseKeys } from '../sealing/keys.js';
import { createLogger, type Logger } from './logging.js';
import { migrate, whenPolledHere } from './migration.js';
import { readKeys, readSettings } from './settings.js';
import { createTelemetry } from './telemetry.js';

export interface ActivityOptions {
  /** A client for the worker's own namespace, with the worker's data converter. */
  client: Client;
  /** The worker's task queue. Default: `MILLWRIGHT_TASK_QUEUE` if this process polls that, or else its first activity's. */
  taskQueue?: string;
  /** Whether the namespace has the engine's search attributes. See `registerSearchAttributes`. */
  searchAttributes?: boolean;
  /** Where the `MILLWRIGHT_*` settings are read from. */
  env?: NodeJS.ProcessEnv;
  logger?: Logger;
  metrics?: Registry;
  /** Abort it when you shut the worker down, so that no activity waits for a workflow that it no longer serves. */
  stopping?: AbortSignal;
}

/** The engine's activities, for a worker of your own. It also moves an earlier release's open work onto that worker. */
export function createActivities(options: ActivityOptions): Activities {
  const engine = createEngine(options);
  const settings = readSettings(options.env ?? process.env);
  const { taskQueue, logger = createLogger(settings.logLevel) } = options;
  const served = new Set<string>();
  function noteServed(queue: string): void {
    if (!served.has(queue)) void migrate(engine, queue, logger);
    served.add(queue);
  }

  // The queue in the settings may be another deployment's, so it counts only once this process is seen to poll it.
  if (taskQueue) noteServed(taskQueue);
  else void whenPolledHere(engine, settings.taskQueue, noteServed);
  const noting = Object.entries<(...args: never[]) => unknown>(activitiesFor(engine)).map(([name, activity]) => [
    name,
    (...args: never[]) => {
      noteServed(Context.current().info.taskQueue);
      return activity(...args);
    },
  ]);
  return Object.fromEntries(noting) as Activities;
}

export function createEngine({
  client,
  searchAttributes = false,
  env = process.env,
  ...options
}: ActivityOptions): Engine {
  const { engine: settings, logLevel } = readSettings(env);
  const telemetry = createTelemetry(options.logger ?? createLogger(logLevel), options.metrics ?? new Registry());
  const aws = new AwsSessions(settings, telemetry);
  return {
    aws,
    temporal: client,
    manager: managerOf(client.options.namespace),
    keys: readKeys(env),
    settings,
    telemetry,
    searchable: searchAttributes,
    stopping: options.stopping,
  };
}

/** The prebuilt workflow bundle, for `workflowBundle: { codePath }`. */
export const workflowBundlePath = fileURLToPath(new URL('../workflow-bundle.js', import.meta.url));

/** Shows what a create would launch and checks it with EC2's DryRun, using this process's AWS credentials. */
export async function dryRun(request: MachineRequest): Promise<DryRun> {
  const { engine: settings } = readSettings(process.env);
  const aws = new AwsSessions(settings, createTelemetry(createLogger('silent'), new Registry()));
  const keys = request.bootstrap?.sealed ? readKeys(process.env) : parseKeys(generateKey());
  return rehearse({ aws, keys }, request).catch((error: unknown) => {
    throw toTemporalFailure(error);
  });
}
