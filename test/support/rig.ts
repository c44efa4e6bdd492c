import { randomBytes } from 'node:crypto';
import { type ServerAddresses, startStack, type WorkerOptions } from '../../testing/index.js';
import { startTemporal, type TemporalServer } from '../../testing/servers/temporal.js';
import { ensureTools } from '../../testing/servers/tools.js';
import { holdingsOf } from './account.js';
import { unsealed } from './requests.js';

/** Dynamic configuration under which Temporal's listing never shows a workflow. */
export const STALLED_LISTING = { 'history.visibilityProcessorSchedulerWorkerCount': 0 };

export type Servers = ServerAddresses;

export type Rig = Awaited<ReturnType<typeof startRig>>;

/** The test kit's stack on shared servers, with what our own tests need besides. */
export async function startRig(servers: Servers, settings: Record<string, string> = {}, worker?: WorkerOptions) {
  const stack = await startStack({ servers, settings, worker });
  const { proxy, temporal, workers } = stack;
  const { taskQueue } = stack.millwright;

  let baseline = new Set<string>();
  const keyOf = ({ kind, id }) => `${kind} ${id}`;

  let latest = { writes: -1, holdings: [] };
  async function look() {
    const { writes } = proxy;
    latest = { writes, holdings: await holdingsOf(stack.aws) };
    return latest.holdings;
  }

  const temporals: TemporalServer[] = [];

  return {
    ...stack,
    /** Starts another Temporal server, which lasts as long as the rig. */
    async addTemporal() {
      temporals.push(await startTemporal(await ensureTools()));
      return temporals.at(-1).address;
    },
    async stop() {
      await stack.stop();
      await Promise.all(temporals.map((server) => server.kill()));
    },
    taskQueue,
    sealKey: stack.settings.MILLWRIGHT_SEAL_KEYS,
    /** The newest worker. */
    get worker() {
      return workers.at(-1);
    },
    async replaceWorker(changes: Record<string, string> = {}) {
      await Promise.all(workers.map((worker) => worker.kill()));
      return stack.addWorker(changes);
    },

    /** A cluster that no other test has, with a bucket of its own and no target groups. */
    cluster(changes = {}) {
      const { controlPlaneTargetGroups, ...cluster } = stack.cluster();
      return { ...cluster, ...changes, s3Bucket: { ...cluster.s3Bucket, ...changes.s3Bucket } };
    },

    /** Starts a workflow as a client in another language would: nothing is checked or sealed first. */
    startRaw: (workflow: string, request: unknown, { keepsText = false } = {}) =>
      temporal.workflow.start(workflow, {
        taskQueue,
        workflowId: randomBytes(8).toString('hex'),
        args: [keepsText ? request : unsealed(request)],
      }),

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
  };
}
