import { randomBytes, randomInt } from 'node:crypto';
import { Client, Connection } from '@temporalio/client';
import { type Cluster, type MachineSpec, Millwright } from '../client/index.js';
import { retryUntilClosed } from '../client/retries.js';
import { DEFAULT_TASK_QUEUE } from '../contract/core/workflows.js';
import { readDataConverter } from '../sealing/data-converter.js';
import { generateKey } from '../sealing/keys.js';
import { type Emulator, emulatorAt, IMAGE, REGION } from './aws.js';
import { Faults } from './faults.js';
import { type Holding, holdingsOf } from './holdings.js';
import { buildNetwork, type Network, NODE_PROFILE } from './network.js';
import { type Proxy, startProxy } from './proxy/index.js';
import { localEnvironment } from './servers/environment.js';
import { type ServerAddresses, type ServerOptions, startServers } from './servers/index.js';
import { freePort } from './servers/ports.js';
import { spawnWorker, type WorkerOptions, type WorkerProcess } from './servers/worker.js';

const MOTO_ACCOUNT = '123456789012';

const SHORT_DELAYS = {
  MILLWRIGHT_RATE_LIMITS: 'off',
  MILLWRIGHT_LAG_WINDOW: '2s',
  MILLWRIGHT_IAM_WAIT: '2s',
  MILLWRIGHT_MASTER_DRAIN: '0s',
  MILLWRIGHT_HEARTBEAT_INTERVAL: '1s',
  MILLWRIGHT_POLL_INTERVAL: '50ms',
};

export interface StackOptions extends ServerOptions {
  /** Servers from `startServers`, to share. The stack then has an account and a task queue of its own on them. */
  servers?: ServerAddresses;
  /** Environment variables for the worker, which override the stack's. */
  settings?: Record<string, string>;
  /** Keeps the worker's waits and rate limits as they are in production. By default they are shrunk. */
  productionDelays?: boolean;
  awsPort?: number;
  worker?: WorkerOptions;
}

export interface Stack extends Pick<ServerAddresses, 'uiUrl' | 'metricsUrl'> {
  millwright: Millwright;
  temporal: Client;
  /** The variables that point a worker, the command line or an AWS tool at the stack. */
  settings: Record<string, string>;
  account: string;
  region: string;
  /** Three subnets in three zones, three security groups and two target groups. */
  network: Network;
  imageId: string;
  /** A cluster on `network`, with a name and a bucket of its own. */
  cluster: (changes?: Partial<Cluster>) => Cluster;
  /** A minimal spec that the emulator can launch. */
  spec: (changes?: Partial<MachineSpec>) => MachineSpec;
  faults: Faults;
  /** The log of calls, and finer control than `faults` gives. */
  proxy: Proxy;
  /** AWS clients that bypass the faults, for a test's set-up and assertions. */
  aws: Emulator;
  /** What the account holds in the region, the network aside. */
  holdings: () => Promise<Holding[]>;
  /** Every worker that was started, oldest first, even if it has ended. */
  workers: WorkerProcess[];
  addWorker: (settings?: Record<string, string>, options?: WorkerOptions) => Promise<WorkerProcess>;
  /** Resolves with the name of the first part to end. */
  ended: Promise<string>;
  stop: () => Promise<void>;
}

/** Starts Temporal, an emulated AWS account and a worker, all on loopback. It leaves `process.env` alone. */
export async function startStack(options: StackOptions = {}): Promise<Stack> {
  const stops: (() => Promise<unknown>)[] = [];
  async function stop(): Promise<void> {
    for (const stopPart of stops.splice(0).reverse()) await stopPart();
  }
  try {
    return { ...(await assemble(options, stops)), stop };
  } catch (error) {
    await stop();
    throw error;
  }
}

async function assemble(options: StackOptions, stops: (() => Promise<unknown>)[]): Promise<Omit<Stack, 'stop'>> {
  const port = options.awsPort && (await freePort(options.awsPort));
  const servers = options.servers ? { addresses: options.servers } : await startServers(options);
  if ('stop' in servers) stops.push(servers.stop);
  const { temporalAddress, motoEndpoint, uiUrl, metricsUrl } = servers.addresses;

  const account = options.servers ? String(randomInt(1e11, 1e12)) : MOTO_ACCOUNT;
  const proxy = await startProxy(motoEndpoint, { account, port });
  stops.push(proxy.stop);

  const settings: Record<string, string> = {
    ...localEnvironment({ temporalAddress, awsEndpoint: proxy.endpoint, sealKey: generateKey() }),
    MILLWRIGHT_TASK_QUEUE: options.servers ? `test-${account}` : DEFAULT_TASK_QUEUE,
    ...(!options.productionDelays && SHORT_DELAYS),
    ...options.settings,
  };
  const first = spawnWorker(settings, options.worker);
  const workers = [first];
  stops.push(() => Promise.all(workers.map((worker) => worker.kill())));

  const aws = emulatorAt(proxy.directEndpoint);
  const network = await buildNetwork(aws);
  const temporal = await connect(temporalAddress, settings);
  stops.push(() => temporal.connection.close());
  const { MILLWRIGHT_TASK_QUEUE: taskQueue, MILLWRIGHT_SEAL_KEYS: sealKeys } = settings;
  const millwright = new Millwright({ client: temporal, taskQueue, sealKeys });
  stops.push(() => millwright.close());
  await first.ready();

  return {
    ...{ millwright, temporal, settings, account, network, proxy, aws, workers, uiUrl, metricsUrl },
    region: REGION,
    imageId: IMAGE,
    cluster: (changes) => clusterOn(network, changes),
    spec: (changes) => ({ instanceType: 'm5.large', ami: { id: IMAGE }, iamInstanceProfile: NODE_PROFILE, ...changes }),
    faults: new Faults(proxy),
    holdings: () => holdingsOf(aws),
    async addWorker(changes, workerOptions) {
      const worker = spawnWorker({ ...settings, ...changes }, workerOptions);
      workers.push(worker);
      await worker.ready();
      return worker;
    },
    ended: Promise.race([first.exited.then(() => 'The worker'), ...('ended' in servers ? [servers.ended] : [])]),
  };
}

async function connect(address: string, settings: Record<string, string>): Promise<Client> {
  const dataConverter = await readDataConverter(settings);
  // gRPC would otherwise go through the user's HTTP proxy.
  const connection = await Connection.connect({
    address,
    interceptors: [retryUntilClosed],
    channelArgs: { 'grpc.enable_http_proxy': 0 },
  });
  return new Client({ connection, dataConverter, namespace: settings.TEMPORAL_NAMESPACE });
}

function clusterOn(network: Network, changes: Partial<Cluster> = {}): Cluster {
  const name = `c${randomBytes(5).toString('hex')}`;
  return {
    name,
    region: REGION,
    ...network,
    s3Bucket: { name: `${name}-data`, presignedURLDuration: '1h' },
    ...changes,
  };
}
