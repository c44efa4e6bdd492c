import { CommandError, messageOf } from './exit.js';
import type { Session } from './session.js';

/** Serves the worker's health endpoints, if `MILLWRIGHT_HTTP_ADDRESS` is set. The imports are lazy because they are slow. */
export async function serveHealth(
  { client }: Session,
  isServing: () => boolean,
): Promise<{ close: () => void } | undefined> {
  const { MILLWRIGHT_HTTP_ADDRESS } = process.env;
  if (!MILLWRIGHT_HTTP_ADDRESS) return undefined;
  const { Registry } = await import('prom-client');
  const { isAnswering } = await import('../worker/connection.js');
  const { serveHealthAndMetrics } = await import('../worker/http.js');
  const { readSettings } = await import('../worker/settings.js');

  const temporal = { client: client.connection, namespace: client.options.namespace };
  const isReady = async (): Promise<boolean> => isServing() && (await isAnswering(temporal));
  try {
    const { httpAddress } = readSettings({ MILLWRIGHT_HTTP_ADDRESS });
    return httpAddress && (await serveHealthAndMetrics(httpAddress, new Registry(), isReady));
  } catch (error) {
    throw new CommandError('InvalidSettings', messageOf(error));
  }
}
