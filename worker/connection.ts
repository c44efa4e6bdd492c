import { setTimeout as sleep } from 'node:timers/promises';
import { Connection, type ConnectionLike, isGrpcServiceError } from '@temporalio/client';
import { type ClientConnectConfig, loadClientConnectConfig } from '@temporalio/envconfig';
import { NativeConnection } from '@temporalio/worker';
import { retryUntilClosed } from '../client/retries.js';
import type { Logger } from './logging.js';
import { SettingsError, withoutEmpty } from './settings.js';

export interface TemporalSettings {
  namespace: string;
  options: ClientConnectConfig['connectionOptions'];
}

export interface Connections {
  namespace: string;
  /** For polling. */
  native: NativeConnection;
  /** For the activities' own calls to Temporal. */
  client: Connection;
}

const RETRY_MS = 1000;
const REMIND_MS = 30_000;
const ANSWER_WITHIN_MS = 5000;

/** The `TEMPORAL_*` variables, over a profile in Temporal's configuration file. */
export async function readTemporalSettings(env: NodeJS.ProcessEnv): Promise<TemporalSettings> {
  try {
    const { connectionOptions: options, namespace = 'default' } = loadClientConnectConfig({
      overrideEnvVars: withoutEmpty(env),
    });
    // This connects to nothing, but refuses an address or a certificate that no wait would mend.
    await Connection.lazy(options).close();
    return { namespace, options };
  } catch (error) {
    const { message } = error as Error;
    throw new SettingsError(`Temporal's settings (TEMPORAL_* and its config file) cannot be used: ${message}`);
  }
}

/** Waits for as long as Temporal takes to come up. `undefined` if the worker is stopped first. */
export async function connectToTemporal(
  { namespace, options }: TemporalSettings,
  logger: Logger,
  stop: AbortSignal,
): Promise<Connections | undefined> {
  let said = { message: '', at: 0 };
  while (!stop.aborted) {
    // Without the SDK's retries, the error says why the connection failed and not just that time ran out.
    const probe = Connection.lazy({ ...options, interceptors: [] });
    try {
      await describeNamespace(probe, namespace);
      const native = await NativeConnection.connect(options);
      return { namespace, native, client: Connection.lazy({ ...options, interceptors: [retryUntilClosed] }) };
    } catch (error) {
      const message = `Waiting for Temporal at ${probe.options.address}. ${adviceFor(error, namespace)}`;
      if (message !== said.message || Date.now() - said.at >= REMIND_MS) {
        logger.warn({ error }, message);
        said = { message, at: Date.now() };
      }
    } finally {
      await probe.close();
    }
    await sleep(RETRY_MS, undefined, { signal: stop }).catch(() => undefined);
  }
  return undefined;
}

export function isAnswering({ client, namespace }: { client: ConnectionLike; namespace: string }): Promise<boolean> {
  return describeNamespace(client, namespace).then(
    () => true,
    () => false,
  );
}

function describeNamespace(connection: ConnectionLike, namespace: string): Promise<unknown> {
  const deadline = Date.now() + ANSWER_WITHIN_MS;
  return connection.withDeadline(deadline, () => connection.workflowService.describeNamespace({ namespace }));
}

function adviceFor(error: unknown, namespace: string): string {
  if (hasStatus(error, 'NOT_FOUND')) return `It has no namespace "${namespace}": create it, or set TEMPORAL_NAMESPACE`;
  if (hasStatus(error, 'PERMISSION_DENIED', 'UNAUTHENTICATED')) {
    return 'It refuses this worker: check TEMPORAL_API_KEY or the client certificate, and TEMPORAL_NAMESPACE';
  }
  return String(error).includes('ECONNREFUSED')
    ? 'Start it, or set TEMPORAL_ADDRESS'
    : 'Check that it is up, and check TEMPORAL_ADDRESS and the TEMPORAL_TLS settings';
}

const STATUS = { INVALID_ARGUMENT: 3, NOT_FOUND: 5, PERMISSION_DENIED: 7, UNAUTHENTICATED: 16 };

export function hasStatus(error: unknown, ...names: (keyof typeof STATUS)[]): boolean {
  return isGrpcServiceError(error) && names.map((name) => STATUS[name]).includes(error.code);
}
