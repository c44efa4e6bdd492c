import { startMoto } from './moto.js';
import { startTemporal, type TemporalOptions } from './temporal.js';
import { ensureTools } from './tools.js';

export interface ServerOptions {
  temporal?: TemporalOptions;
  /** Receives messages about the one-time installation of Temporal or moto. Default: standard error. */
  log?: (message: string) => void;
}

/** Plain data, which can be passed to another process. */
export interface ServerAddresses {
  temporalAddress: string;
  motoEndpoint: string;
  uiUrl?: string;
  /** Temporal's Prometheus metrics. */
  metricsUrl?: string;
}

export interface Servers {
  addresses: ServerAddresses;
  /** Resolves with the name of the first server to end. */
  ended: Promise<string>;
  stop: () => Promise<void>;
}

/** Starts Temporal's development server and the AWS emulator, which many stacks can share. */
export async function startServers({ temporal: options, log = console.error }: ServerOptions = {}): Promise<Servers> {
  const tools = await ensureTools({ log });
  const starting = [startTemporal(tools, options), startMoto(tools)] as const;
  async function stop(): Promise<void> {
    // An orderly shutdown can take seconds, and matters only if there is a database file.
    const stopTemporal = starting[0].then((server) => (options?.dbFile ? server.stop() : server.kill()));
    await Promise.allSettled([stopTemporal, starting[1].then((server) => server.stop())]);
  }

  try {
    const [temporal, moto] = await Promise.all(starting);
    const { address: temporalAddress, uiUrl, metricsUrl } = temporal;
    const ended = Promise.race([temporal.exited.then(() => 'Temporal'), moto.exited.then(() => 'The emulator')]);
    return { addresses: { temporalAddress, motoEndpoint: moto.endpoint, uiUrl, metricsUrl }, ended, stop };
  } catch (error) {
    await stop();
    throw error;
  }
}
