import { randomBytes, randomInt } from 'node:crypto';
import { Client, Connection } from '@temporalio/client';
import { Millwright } from '../../client/index.js';
import { generateKey } from '../../sealing/keys.js';
import { emulatorAt } from '../../testing/aws.js';
import { buildNetwork } from '../../testing/network.js';
import { startProxy } from '../../testing/proxy/index.js';
import { localEnvironment } from '../../testing/servers/environment.js';
import { awsAt, holdingsOf, REGION } from './account.js';
import { spawnWorker, type Worker } from './worker.js';

export interface Servers {
  temporalAddress: string;
  motoEndpoint: string;
}

/** Production's delays, shrunk. A test of a delay sets its own. */
const QUICK = {
  MILLWRIGHT_RATE_LIMITS: 'off',
  MILLWRIGHT_LAG_WINDOW: '2s',
  MILLWRIGHT_IAM_WAIT: '2s',
  MILLWRIGHT_POLL_INTERVAL: '50ms',
};

export type Rig = Awaited<ReturnType<typeof startRig>>;

/** An AWS account behind a fault proxy, a task queue and a real worker process, shared with no other rig. */
export async function startRig({ temporalAddress, motoEndpoint }: Servers, overrides: Record<string, string> = {}) {
  const account = String(randomInt(1e11, 1e12));
  const proxy = await startProxy(motoEndpoint, { account });
  const sealKey = generateKey();
  const taskQueue = `test-${account}`;
  const settings = {
    ...localEnvironment({ temporalAddress, awsEndpoint: proxy.endpoint, sealKey }),
    ...QUICK,
    MILLWRIGHT_TASK_QUEUE: taskQueue,
    ...overrides,
  };
  const namespace = settings.TEMPORAL_NAMESPACE;
  const workers: Worker[] = [spawnWorker(settings)];
  const network = await buildNetwork(emulatorAt(proxy.directEndpoint));
  const connection = await Connection.connect({ address: temporalAddress });
  const temporal = new Client({ connection, namespace });
  const aws = awsAt(proxy.directEndpoint);
  await workers[0].ready();

  let baseline = new Set<string>();
  const keyOf = ({ kind, id }) => `${kind} ${id}`;

  let latest = { writes: -1, holdings: [] };
  async function look() {
    const { writes } = proxy;
    latest = { writes, holdings: await holdingsOf(aws) };
    return latest.holdings;
  }

  async function addWorker(changes: Record<string, string> = {}) {
    const worker = spawnWorker({ ...settings, ...changes });
    workers.push(worker);
    await worker.ready();
    return worker;
  }

  return {
    account,
    proxy,
    /** Clients that go round the faults, for setting up and for checking. */
    aws,
    /** Three subnets, three security groups and two target groups, as `millwright dev` makes them. */
    network,
    temporal,
    millwright: new Millwright({ client: temporal, taskQueue, sealKeys: sealKey }),
    taskQueue,
    sealKey,
    /** The worker's environment, which also suits the command line. */
    settings,
    /** The newest worker. */
    get worker() {
      return workers.at(-1);
    },
    addWorker,
    async replaceWorker(changes: Record<string, string> = {}) {
      await Promise.all(workers.map((worker) => worker.kill()));
      return addWorker(changes);
    },

    /** A cluster that no other test has, with a bucket of its own. */
    cluster(changes = {}) {
      const name = `c${randomBytes(5).toString('hex')}`;
      const s3Bucket = { name: `${name}-data`, presignedURLDuration: '1h', ...changes.s3Bucket };
      return { name, region: REGION, subnets: network.subnets, ...changes, s3Bucket };
    },

    /** Starts a workflow as a client in another language would: nothing is checked or sealed first. */
    startRaw: (workflow: string, request: unknown) =>
      temporal.workflow.start(workflow, { taskQueue, workflowId: randomBytes(8).toString('hex'), args: [request] }),

    /** From now on, `holdings` leaves out what the account already has. */
    async markBaseline() {
      baseline = new Set((latest.writes === proxy.writes ? latest.holdings : await look()).map(keyOf));
    },
    async holdings() {
      return (await look()).filter((holding) => !baseline.has(keyOf(holding)));
    },
    /** The kind of each holding, sorted. */
    async kinds() {
      return (await this.holdings()).map(({ kind }) => kind).sort();
    },

    async stop() {
      await Promise.all(workers.map((worker) => worker.kill()));
      await connection.close();
      await proxy.stop();
    },
  };
}
