import type { DataConverter } from '@temporalio/common';
import { closest, distance } from 'fastest-levenshtein';
import { z } from 'zod';
import { DEFAULT_RATE_LIMITS, type RateLimitName, type RateLimits } from '../activities/aws/rate-limits.js';
import type { EngineSettings } from '../activities/aws/settings.js';
import { milliseconds } from '../contract/core/duration.js';
import { duration } from '../contract/schemas/common.js';
import { schemaProblems } from '../contract/validation/parse.js';
import { DEFAULT_TASK_QUEUE } from '../contract/core/workflows.js';
import { readDataConverter } from '../sealing/data-converter.js';
import { type KeyRing, parseKeys } from '../sealing/keys.js';

export class SettingsError extends Error {
  override readonly name = 'SettingsError';
}

const RATE_LIMIT = new RegExp(`^(${Object.keys(DEFAULT_RATE_LIMITS).join('|')})=(?:off|([1-9]\\d*)/(\\d*\\.?\\d+))$`);

const rateLimits = z.string().transform((text, context): RateLimits => {
  if (text === 'off') return {};
  const limits: RateLimits = { ...DEFAULT_RATE_LIMITS };
  for (const entry of text.split(',').filter(Boolean)) {
    const [, name, burst, perSecond] = RATE_LIMIT.exec(entry.trim()) ?? [];
    if (name && Number(perSecond) !== 0) {
      limits[name as RateLimitName] = burst ? { burst: Number(burst), perSecond: Number(perSecond) } : undefined;
    } else {
      const names = Object.keys(DEFAULT_RATE_LIMITS).join(', ');
      context.addIssue(`"${entry}" must read Name=burst/perSecond, as in RunInstances=5/2, with a name from ${names}`);
    }
  }
  return limits;
});

const address = z
  .string()
  .regex(/^(\[[\da-f:]+\]|[\w.-]+):\d{1,5}$/i, 'must be a host and port, such as 127.0.0.1:9090')
  .transform((text) => ({ host: text.replace(/:\d+$|[[\]]/g, ''), port: Number(text.split(':').at(-1)) }))
  .refine(({ port }) => port >= 1 && port <= 65535, 'must have a port from 1 to 65535');

const variables = z.object({
  MILLWRIGHT_TASK_QUEUE: z.string().default(DEFAULT_TASK_QUEUE),
  MILLWRIGHT_LOG_LEVEL: z.enum(['debug', 'info', 'warn', 'error']).default('info'),
  MILLWRIGHT_HTTP_ADDRESS: address.optional(),
  MILLWRIGHT_SEARCH_ATTRIBUTES: z.enum(['auto', 'on', 'off']).default('auto'),
  MILLWRIGHT_SHUTDOWN_GRACE: duration('0s', '24h').default('5s').transform(milliseconds),
  MILLWRIGHT_RATE_LIMITS: rateLimits.prefault(''),
  MILLWRIGHT_LAG_WINDOW: duration().default('5m').transform(milliseconds),
  MILLWRIGHT_IAM_WAIT: duration('0s').default('2m').transform(milliseconds),
  MILLWRIGHT_MASTER_DRAIN: duration('0s').default('20s').transform(milliseconds),
  MILLWRIGHT_POLL_INTERVAL: duration('10ms', '1m').default('1s').transform(milliseconds),
  MILLWRIGHT_HEARTBEAT_INTERVAL: duration('1s', '10s').default('6s').transform(milliseconds),
  MILLWRIGHT_AWS_TIMEOUT: duration('100ms', '1h').default('20s').transform(milliseconds),
});

export interface WorkerSettings {
  taskQueue: string;
  logLevel: 'debug' | 'info' | 'warn' | 'error';
  httpAddress?: { host: string; port: number };
  searchAttributes: 'auto' | 'on' | 'off';
  shutdownGraceMs: number;
  engine: EngineSettings;
}

/** An empty variable counts as unset: that is what templates and compose files make of a missing value. */
export function withoutEmpty(env: NodeJS.ProcessEnv): Record<string, string> {
  return Object.fromEntries(Object.entries(env).filter((entry): entry is [string, string] => Boolean(entry[1])));
}

/** Throws one `SettingsError` that names every variable that is wrong. */
export function readSettings(env: NodeJS.ProcessEnv): WorkerSettings {
  const given = withoutEmpty(env);
  const { data: values } = variables.safeParse(given);
  if (!values) {
    throw new SettingsError(
      schemaProblems(variables, given)
        .map(({ path, message }) => `${path}: ${message}`)
        .join('\n'),
    );
  }
  return {
    taskQueue: values.MILLWRIGHT_TASK_QUEUE,
    logLevel: values.MILLWRIGHT_LOG_LEVEL,
    httpAddress: values.MILLWRIGHT_HTTP_ADDRESS,
    searchAttributes: values.MILLWRIGHT_SEARCH_ATTRIBUTES,
    shutdownGraceMs: values.MILLWRIGHT_SHUTDOWN_GRACE,
    engine: {
      rateLimits: values.MILLWRIGHT_RATE_LIMITS,
      lagWindowMs: values.MILLWRIGHT_LAG_WINDOW,
      iamWaitMs: values.MILLWRIGHT_IAM_WAIT,
      masterDrainMs: values.MILLWRIGHT_MASTER_DRAIN,
      pollIntervalMs: values.MILLWRIGHT_POLL_INTERVAL,
      heartbeatMs: values.MILLWRIGHT_HEARTBEAT_INTERVAL,
      awsTimeoutMs: values.MILLWRIGHT_AWS_TIMEOUT,
    },
  };
}

const KNOWN = [
  ...Object.keys(variables.shape),
  'MILLWRIGHT_SEAL_KEYS',
  'MILLWRIGHT_CACHE_DIR',
  'MILLWRIGHT_DATA_CONVERTER',
  'MILLWRIGHT_CLUSTER',
  'MILLWRIGHT_FAULT_PORT',
];
const TYPO_DISTANCE = 4;

/** Warns of unknown `MILLWRIGHT_*` variables. A newer release's setting, or a platform's own, must not stop a worker. */
export function unknownSettings(env: NodeJS.ProcessEnv): string[] {
  const unknown = Object.keys(env).filter((name) => /^MILLWRIGHT_/i.test(name) && !KNOWN.includes(name));
  return unknown.map((name) => {
    const nearest = closest(name.toUpperCase(), KNOWN);
    const hint = distance(name.toUpperCase(), nearest) <= TYPO_DISTANCE ? `. Did you mean ${nearest}?` : '';
    return `${name} is not a setting, and is ignored${hint}`;
  });
}

export function readKeys(env: NodeJS.ProcessEnv): KeyRing {
  try {
    return parseKeys(env.MILLWRIGHT_SEAL_KEYS);
  } catch (error) {
    throw new SettingsError((error as Error).message);
  }
}

/** Reads the payload codecs. A payload or failure converter is refused, since it would have to be in the prebuilt bundle. */
export async function readCodecs(env: NodeJS.ProcessEnv): Promise<DataConverter | undefined> {
  const converter = await readDataConverter(env).catch((error: unknown) => {
    throw new SettingsError((error as Error).message);
  });
  if (!converter?.payloadConverterPath && !converter?.failureConverterPath) return converter;
  throw new SettingsError(
    'MILLWRIGHT_DATA_CONVERTER: this worker takes only payloadCodecs. Run the engine in a worker of your own.',
  );
}
