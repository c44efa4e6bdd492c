import { type Client, WorkflowExecutionAlreadyStartedError, WorkflowNotFoundError } from '@temporalio/client';
import { RequestError } from '../contract/core/failures.js';
import { DEFAULT_TASK_QUEUE } from '../contract/core/workflows.js';
import { requestSchemas, type WorkflowName } from '../contract/schemas/requests.js';
import type { AuditReport, CleanupReport, Machine, MachineList, ResultOf } from '../contract/schemas/results.js';
import { parseKeys } from '../sealing/keys.js';
import { unseal } from '../sealing/seal.js';
import { deleteAuditSchedule, putAuditSchedule } from './audit-schedule.js';
import { translating, type WaitOptions } from './calls.js';
import { connectTemporal, type TemporalSettings } from './connection.js';
import { invalidRequest } from './errors.js';
import { type HookOptions, type HookServer, serveHooks } from './hooks.js';
import { checkInput, type InputOf } from './inputs.js';
import { defaultActor, WRITING_WORKFLOWS } from './labels.js';
import { type AnyOperation, type Operation, operationOf } from './operation.js';
import { prepareRequest } from './prepare.js';
import { runOfKey } from './request-keys.js';
import { summaryFor, workflowIdFor, workflowIdOfKey } from './run-names.js';

interface EngineSettings {
  /** Default: `MILLWRIGHT_TASK_QUEUE`, then `millwright`. */
  taskQueue?: string;
  /** Written as `MILLWRIGHT_SEAL_KEYS` is, which is the default. Needed for `bootstrap.text` and `console`. */
  sealKeys?: string;
}

/** For `Millwright.connect`. What is left out comes from the environment. */
export interface ConnectOptions extends EngineSettings, TemporalSettings {}

/** For `new Millwright`, on a Temporal client of your own. */
export interface MillwrightOptions extends EngineSettings {
  /** `close()` leaves this client's connection open. */
  client: Client;
}

/** The last argument of each method that starts a workflow. */
export interface StartOptions extends WaitOptions {
  /** Any ID will do, and no guarantee depends on it. The default is readable and unique. */
  workflowId?: string;
  /**
   * Starting again with the same key joins the first run, or returns its result, for as long as the namespace keeps
   * that run. The same key with another request is a `Conflict`.
   */
  key?: string;
}

/** All that `Millwright` offers, without its private fields, so that a test can stand in for it. */
export type MillwrightClient = Pick<Millwright, keyof Millwright>;

/** Starts the engine's workflows. A method named after a workflow waits for its result. */
export class Millwright {
  readonly taskQueue: string;
  readonly #client: Client;
  readonly #sealKeys: string | undefined;
  readonly #hookServers = new Set<HookServer>();
  #ownsConnection = false;

  /** Connects with Temporal's standard settings. Call `close()` when done. */
  static async connect(options: ConnectOptions = {}): Promise<Millwright> {
    const millwright = new Millwright({ ...options, client: await connectTemporal(options) });
    millwright.#ownsConnection = true;
    return millwright;
  }

  constructor({ client, taskQueue, sealKeys }: MillwrightOptions) {
    this.#client = client;
    this.taskQueue = taskQueue ?? (process.env.MILLWRIGHT_TASK_QUEUE || DEFAULT_TASK_QUEUE);
    this.#sealKeys = sealKeys ?? process.env.MILLWRIGHT_SEAL_KEYS;
  }

  /** Returns once the instance is running. A repeated request returns the same machine. */
  createMachine(request: InputOf<'createMachine'>, options?: StartOptions): Promise<Machine> {
    return this.#execute('createMachine', request, options);
  }

  /** Checks every machine's request, then creates them side by side. */
  createMachines(request: InputOf<'createMachines'>, options?: StartOptions): Promise<MachineList> {
    return this.#execute('createMachines', request, options);
  }

  /** Removes the stored bootstrap data of the machine `name`, or of all in `names`. The machines stay. */
  completeBootstrap(request: InputOf<'completeBootstrap'>, options?: StartOptions): Promise<CleanupReport> {
    return this.#execute('completeBootstrap', request, options);
  }

  /** Returns once the instance is terminated. Deleting a machine that does not exist succeeds. */
  deleteMachine(request: InputOf<'deleteMachine'>, options?: StartOptions): Promise<CleanupReport> {
    return this.#execute('deleteMachine', request, options);
  }

  /** Empties and removes the bucket, if the engine made it. Machines stay. */
  deleteBootstrapBucket(
    request: InputOf<'deleteBootstrapBucket'>,
    options?: StartOptions,
  ): Promise<ResultOf<'deleteBootstrapBucket'>> {
    return this.#execute('deleteBootstrapBucket', request, options);
  }

  /** Removes all that the engine made for the cluster. */
  deleteCluster(request: InputOf<'deleteCluster'>, options?: StartOptions): Promise<CleanupReport> {
    return this.#execute('deleteCluster', request, options);
  }

  /** Compares AWS with the engine's records. `fix` removes leftovers, but never an instance. */
  auditCluster(request: InputOf<'auditCluster'>, options?: StartOptions): Promise<AuditReport> {
    return this.#execute('auditCluster', request, options);
  }

  /** Lists machines, pools and their members, as EC2 and the records show them. */
  listMachines(request: InputOf<'listMachines'>, options?: StartOptions): Promise<ResultOf<'listMachines'>> {
    return this.#execute('listMachines', request, options);
  }

  /** Shows what `applyCluster` would do. It changes nothing. */
  planCluster(request: InputOf<'planCluster'>, options?: StartOptions): Promise<ResultOf<'planCluster'>> {
    return this.#execute('planCluster', request, options);
  }

  /** Makes the cluster match the request, and returns its machines. */
  applyCluster(request: InputOf<'applyCluster'>, options?: StartOptions): Promise<ResultOf<'applyCluster'>> {
    return this.#execute('applyCluster', request, options);
  }

  /** Saves etcd to `cluster.snapshots`, and returns once the file has been checked. */
  snapshotCluster(request: InputOf<'snapshotCluster'>, options?: StartOptions): Promise<ResultOf<'snapshotCluster'>> {
    return this.#execute('snapshotCluster', request, options);
  }

  /** Lists the cluster's snapshots, newest first. */
  listSnapshots(request: InputOf<'listSnapshots'>, options?: StartOptions): Promise<ResultOf<'listSnapshots'>> {
    return this.#execute('listSnapshots', request, options);
  }

  /** Makes the control plane anew from a snapshot. All that was written to etcd after it is lost. */
  restoreCluster(request: InputOf<'restoreCluster'>, options?: StartOptions): Promise<ResultOf<'restoreCluster'>> {
    return this.#execute('restoreCluster', request, options);
  }

  /** Gives the machine a new instance, and removes the old one once the new one is healthy. */
  replaceMachine(request: InputOf<'replaceMachine'>, options?: StartOptions): Promise<ResultOf<'replaceMachine'>> {
    return this.#execute('replaceMachine', request, options);
  }

  /** Deletes machines side by side. */
  deleteMachines(request: InputOf<'deleteMachines'>, options?: StartOptions): Promise<ResultOf<'deleteMachines'>> {
    return this.#execute('deleteMachines', request, options);
  }

  /** Returns once the pool has that many running members. */
  scalePool(request: InputOf<'scalePool'>, options?: StartOptions): Promise<ResultOf<'scalePool'>> {
    return this.#execute('scalePool', request, options);
  }

  /** Rolls the pool, even if nothing differs: onto `bootstrap` if that is given, and onto the newest image of its lookup. With a member's name, it replaces that member alone. */
  replacePool(request: InputOf<'replacePool'>, options?: StartOptions): Promise<ResultOf<'replacePool'>> {
    return this.#execute('replacePool', request, options);
  }

  /** Removes the pool and its members. */
  deletePool(request: InputOf<'deletePool'>, options?: StartOptions): Promise<ResultOf<'deletePool'>> {
    return this.#execute('deletePool', request, options);
  }

  /** Has the cluster remember hooks, for healing and for requests that name none. `false` forgets them. */
  setHooks(request: InputOf<'setHooks'>, options?: StartOptions): Promise<ResultOf<'setHooks'>> {
    return this.#execute('setHooks', request, options);
  }

  /** Forgets machines and pools, or the whole cluster, and leaves their instances running. */
  releaseMachines(request: InputOf<'releaseMachines'>, options?: StartOptions): Promise<ResultOf<'releaseMachines'>> {
    return this.#execute('releaseMachines', request, options);
  }

  /** Returns once the machines pass their status checks, and are healthy in their balancers. */
  awaitHealthy(request: InputOf<'awaitHealthy'>, options?: StartOptions): Promise<MachineList> {
    return this.#execute('awaitHealthy', request, options);
  }

  /** Unseals the `details.console` of a failure. The text can hold tokens. */
  openConsole(sealed: string): Promise<string> {
    return translating(async () => (await unseal(sealed, parseKeys(this.#sealKeys))).toString());
  }

  /** Mints an administrator's kubeconfig for a cluster whose keys the engine holds. It is sealed: see `openKubeconfig`. */
  getKubeconfig(request: InputOf<'getKubeconfig'>, options?: StartOptions): Promise<ResultOf<'getKubeconfig'>> {
    return this.#execute('getKubeconfig', request, options);
  }

  openKubeconfig(sealed: string): Promise<string> {
    return this.openConsole(sealed);
  }

  /** Says what AWS shows of a machine, and what that suggests. */
  describeMachine(request: InputOf<'describeMachine'>, options?: StartOptions): Promise<ResultOf<'describeMachine'>> {
    return this.#execute('describeMachine', request, options);
  }

  /** Reports what would stop the request, as the worker's credentials see it. */
  checkAccount(request: InputOf<'checkAccount'>, options?: StartOptions): Promise<ResultOf<'checkAccount'>> {
    return this.#execute('checkAccount', request, options);
  }

  /** Stops healing and rolls at their next step, and refuses applies, until `resumeCluster`. */
  pauseCluster(request: InputOf<'pauseCluster'>, options?: StartOptions): Promise<ResultOf<'pauseCluster'>> {
    return this.#execute('pauseCluster', request, options);
  }

  /** Ends a pause. */
  resumeCluster(request: InputOf<'resumeCluster'>, options?: StartOptions): Promise<ResultOf<'resumeCluster'>> {
    return this.#execute('resumeCluster', request, options);
  }

  /** Says that an instance must go. One that is not the cluster's is ignored. */
  reportDisruption(
    request: InputOf<'reportDisruption'>,
    options?: StartOptions,
  ): Promise<ResultOf<'reportDisruption'>> {
    return this.#execute('reportDisruption', request, options);
  }

  /** Says which Nodes are unhealthy, for a cluster whose API the worker does not reach itself. */
  reportNodes(request: InputOf<'reportNodes'>, options?: StartOptions): Promise<ResultOf<'reportNodes'>> {
    return this.#execute('reportNodes', request, options);
  }

  /** Checks and seals the request, and returns as soon as Temporal has accepted it. */
  start<W extends WorkflowName>(workflow: W, request: InputOf<W>, options: StartOptions = {}): Promise<Operation<W>> {
    return translating(async () => {
      checkWorkflowName(workflow, 'workflow');
      const { key, signal } = options;
      if (key !== undefined && options.workflowId) throw RequestError.at('key', 'cannot go with workflowId');
      const by = WRITING_WORKFLOWS.includes(workflow) ? defaultActor() : undefined;
      const argument = { ...(by && { by }), ...(await prepareRequest(workflow, request, this.#sealKeys)) };
      const workflowId =
        key === undefined ? (options.workflowId ?? workflowIdFor(workflow, argument)) : workflowIdOfKey(key);
      // The signal is checked only before the start. After an aborted start, nobody could say whether the work began.
      signal?.throwIfAborted();

      const runId = await this.#client.workflow
        .start(workflow, {
          taskQueue: this.taskQueue,
          workflowId,
          workflowIdReusePolicy: key ? 'REJECT_DUPLICATE' : undefined,
          staticSummary: summaryFor(workflow, argument),
          args: [argument],
        })
        .then(
          ({ firstExecutionRunId }) => firstExecutionRunId,
          (error: unknown) => {
            if (!key || !(error instanceof WorkflowExecutionAlreadyStartedError)) throw error;
            return runOfKey(this.#client, { key, workflow, request: argument }, () => parseKeys(this.#sealKeys));
          },
        );
      return operationOf(this.#client, { workflow, workflowId, runId }, this.#sealKeys);
    });
  }

  /** Finds the latest operation with this ID, running or ended, whoever started it. */
  async attach(workflowId: string): Promise<AnyOperation> {
    const { type, runId, raw } = await this.#client.workflow
      .getHandle(workflowId)
      .describe()
      .catch((error: unknown) => {
        if (!(error instanceof WorkflowNotFoundError)) throw error;
        throw invalidRequest([{ path: 'workflowId', message: `"${workflowId}" is not a workflow in this namespace` }]);
      });
    checkWorkflowName(type, 'workflowId');
    const firstExecutionRunId = raw.workflowExecutionInfo?.firstRunId || undefined;
    const run = { workflow: type, workflowId, runId, firstExecutionRunId };
    return operationOf(this.#client, run, this.#sealKeys) as AnyOperation;
  }

  /** Serves a rollout's hooks from this process, until the server or this client is closed. */
  serveHooks(options: HookOptions): HookServer {
    const server = serveHooks(this.#client, options, this.#sealKeys);
    this.#hookServers.add(server);
    return server;
  }

  /** Has Temporal audit the cluster at an interval such as `1h`. A cluster has one schedule, which this replaces. */
  scheduleAudit(request: InputOf<'auditCluster'>, { every }: { every: string }): Promise<{ scheduleId: string }> {
    return translating(async () => ({
      scheduleId: await putAuditSchedule(this.#client, this.taskQueue, checkInput('auditCluster', request), every),
    }));
  }

  /** Removes the cluster's audit schedule, if it has one. */
  unscheduleAudit(request: InputOf<'auditCluster'>): Promise<{ removed: boolean }> {
    return translating(async () => ({
      removed: await deleteAuditSchedule(this.#client, this.taskQueue, checkInput('auditCluster', request)),
    }));
  }

  /** Stops serving hooks, and closes the connection that `connect` opened. Operations carry on. */
  async close(): Promise<void> {
    await Promise.all([...this.#hookServers].map((server) => server.close()));
    if (this.#ownsConnection) await this.#client.connection.close();
  }

  async #execute<W extends WorkflowName>(
    workflow: W,
    request: InputOf<W>,
    options?: StartOptions,
  ): Promise<ResultOf<W>> {
    return (await this.start(workflow, request, options)).result(options);
  }
}

function checkWorkflowName(name: string, path: string): asserts name is WorkflowName {
  if (Object.hasOwn(requestSchemas, name)) return;
  const message = `must name one of these workflows: ${Object.keys(requestSchemas).join(', ')}`;
  throw invalidRequest([{ path, message }]);
}
