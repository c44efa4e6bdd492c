import { setTimeout as sleep } from 'node:timers/promises';
import { Connection, isGrpcServiceError } from '@temporalio/client';
import { loadClientConnectConfig } from '@temporalio/envconfig';
import { NativeConnection } from '@temporalio/worker';
import type { Logger } from './logging.js';
import { SettingsError } from './settings.js';

export interface Connections {
  namespace: string;
  /** For polling. */
  native: NativeConnection;
  /** For the activities' own calls to Temporal. */
  client: Connection;
}

const RETRY_MS = 1000;
const REMIND_EVERY = 30;

/** Waits for as long as Temporal takes to come up. `undefined` if the worker is stopped first. */
export async function connectToTemporal(logger: Logger, stop: AbortSignal): Promise<Connections | undefined> {
  const { connectionOptions, namespace = 'default' } = temporalSettings();
  const address = connectionOptions.address ?? 'localhost:7233';
  for (let tries = 0; !stop.aborted; tries++) {
    let client: Connection | undefined;
    try {
      client = await Connection.connect({ ...connectionOptions, connectTimeout: '2 seconds' });
      await client.workflowService.describeNamespace({ namespace });
      return { namespace, client, native: await NativeConnection.connect(connectionOptions) };
    } catch (error) {
      await client?.close();
      const lacksNamespace = client !== undefined && isGrpcServiceError(error) && error.message.includes('NOT_FOUND');
      const advice = lacksNamespace
        ? `Create namespace ${namespace}, or set TEMPORAL_NAMESPACE`
        : 'Start it, or set TEMPORAL_ADDRESS';
      if (tries % REMIND_EVERY === 0) logger.warn({ error }, `Waiting for Temporal at ${address}. ${advice}`);
      await sleep(RETRY_MS, undefined, { signal: stop }).catch(() => undefined);
    }
  }
  return undefined;
}

function temporalSettings(): ReturnType<typeof loadClientConnectConfig> {
  try {
    return loadClientConnectConfig();
  } catch (error) {
    throw new SettingsError(
      `Temporal's settings (TEMPORAL_* and its config file) cannot be read: ${(error as Error).message}`,
    );
  }
}
