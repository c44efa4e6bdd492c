import { Client, Connection, type ConnectionOptions, type DataConverter } from '@temporalio/client';
import { loadClientConnectConfig } from '@temporalio/envconfig';
import { readDataConverter } from '../sealing/data-converter.js';
import { retryUntilClosed } from './retries.js';

export interface TemporalSettings {
  /** A profile in Temporal's configuration file. Default: `TEMPORAL_PROFILE`, then `default`. */
  profile?: string;
  /** Default: `TEMPORAL_NAMESPACE`, then the profile's, then `default`. */
  namespace?: string;
  /** Takes precedence over what the environment and the profile say. */
  connection?: ConnectionOptions;
  /** For a payload codec, which must be the workers'. Default: what the module at `MILLWRIGHT_DATA_CONVERTER` exports. */
  dataConverter?: DataConverter;
}

/** Temporal did not answer at the address that the settings give. */
export class ConnectionError extends Error {
  override readonly name = 'ConnectionError';
}

/** Connects as Temporal's own tools do: by the `TEMPORAL_*` variables, over a profile. */
export async function connectTemporal(settings: TemporalSettings = {}): Promise<Client> {
  const config = loadClientConnectConfig({ profile: settings.profile });
  const dataConverter = settings.dataConverter ?? (await readDataConverter(process.env));
  const { address, tls, apiKey, metadata } = config.connectionOptions;
  const connection = Connection.lazy({
    address,
    tls,
    apiKey,
    metadata,
    interceptors: [retryUntilClosed],
    ...settings.connection,
  });
  try {
    await connection.ensureConnected();
  } catch (cause) {
    await connection.close();
    throw new ConnectionError(`Cannot connect to Temporal at ${connection.options.address}`, { cause });
  }
  return new Client({ connection, dataConverter, namespace: settings.namespace ?? config.namespace });
}
