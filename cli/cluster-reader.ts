import { WorkflowNotFoundError } from '@temporalio/client';
import { type Cluster, type InputOf, MillwrightError } from '../client/index.js';
import { MAX_MACHINES_IN_REQUEST } from '../contract/core/limits.js';
import { inGroupsOf } from '../contract/core/lists.js';
import type { Hooks } from '../contract/schemas/requests.js';
import { clusterOf } from '../model/display.js';
import { RECORD_MEMO, type RecordInput, type RecordState, type StateElsewhere } from '../model/record.js';
import { workersHooksOn } from '../model/requests.js';
import { firstArgument } from '../sealing/first-argument.js';
import { CommandError } from './exit.js';
import type { Flags } from './flags.js';
import { listRuns, readRequest } from './listings.js';
import type { Results } from './output/results.js';
import { warn } from './output/terminal.js';
import { runOne } from './run.js';
import type { Session } from './session.js';

/** The reads do not take `--timeout`, which promises that the work goes on, because no work has begun yet. */
const READ_TIMEOUT = '2m';

type ClusterState = RecordState<'cluster'>;

/** Looks at a cluster before a command removes part of it. A plan or a listing that fails warns, and gives `undefined`. */
export class ClusterReader {
  private listed?: Promise<Results | undefined>;
  private planned?: Promise<Results | undefined>;

  constructor(
    private readonly session: Session,
    private readonly cluster: Cluster,
    private readonly flags: Flags,
  ) {}

  plan(request: InputOf<'planCluster'>): Promise<Results | undefined> {
    return this.read('planCluster', request);
  }

  /** A plan that deletes every machine and pool. */
  planOfDelete(): Promise<Results | undefined> {
    return (this.planned ??= this.plan({ cluster: this.cluster, prune: true }));
  }

  /** Every pool and named machine, with its role. Of a very large cluster's members, it has only those in `names`. */
  listing(names: string[]): Promise<Results | undefined> {
    return (this.listed ??= this.list(names));
  }

  /** The hooks that the cluster remembers, `false` if it has none, or `undefined` if that cannot be read. */
  async rememberedHooks(): Promise<Hooks | false | undefined> {
    const { account } = (await this.planOfDelete()) ?? {};
    if (!account) return undefined;
    try {
      const { ledger } = await this.readRecord(
        `millwright/cluster/${account}/${this.cluster.region}/${this.cluster.name}`,
      );
      return ledger.hooks ?? (ledger.keys ? workersHooksOn('') : false);
    } catch (error) {
      if (error instanceof WorkflowNotFoundError) return false;
      throw error;
    }
  }

  /** The machines that running deletes name. Such a machine is still listed as ready while its delete waits for a hook. */
  async namesBeingDeleted(): Promise<string[]> {
    const { client } = this.session;
    const names: string[] = [];
    for await (const run of listRuns(client, ['deleteMachine', 'deleteMachines'], "ExecutionStatus = 'Running'")) {
      if ((clusterOf(run) ?? this.cluster.name) !== this.cluster.name) continue;
      const request = await readRequest(client, run);
      if (request.cluster?.name === this.cluster.name && request.cluster.region === this.cluster.region)
        names.push(...[request.names ?? request.name ?? []].flat());
    }
    return names;
  }

  private async list(names: string[]): Promise<Results | undefined> {
    const { cluster } = this;
    const whole = await this.read('listMachines', { cluster });
    if (!whole || !isCutShort(whole)) return whole;

    const { changes } = (await this.planOfDelete()) ?? {};
    if (!changes) return undefined;
    const wanted = new Set([...names, ...changes.filter(({ kind }) => kind === 'machine').map(({ name }) => name)]);
    const machines: Results['machines'] = [];
    for (const some of inGroupsOf(MAX_MACHINES_IN_REQUEST, [...wanted])) {
      const part = await this.read('listMachines', { cluster, names: some });
      if (!part?.machines || isCutShort(part)) return undefined;
      machines.push(...part.machines);
    }
    return { machines, pools: whole.pools };
  }

  private async readRecord(workflowId: string): Promise<ClusterState> {
    const { client } = this.session;
    const { runId, memo } = await client.workflow.getHandle(workflowId).describe();
    const state = memo?.[RECORD_MEMO] as ClusterState | StateElsewhere;
    if (!('elsewhere' in state)) return state;
    const { updateId } = state.elsewhere;
    if (!updateId) return ((await firstArgument(client, { workflowId, runId })) as RecordInput<'cluster'>).state;
    return client.workflow.getHandle(workflowId, runId).getUpdateHandle<ClusterState>(updateId).result();
  }

  private async read<W extends 'planCluster' | 'listMachines'>(
    workflow: W,
    request: InputOf<W>,
  ): Promise<Results | undefined> {
    try {
      return await runOne(this.session, workflow, request, { timeout: READ_TIMEOUT });
    } catch (error) {
      warn([`The cluster could not be read first: ${this.whyUnread(error)}`]);
      return undefined;
    }
  }

  /** Throws the errors that end the command. With `--no-wait`, a missing worker does not: the work is left queued. */
  private whyUnread(error: unknown): string {
    if (error instanceof MillwrightError) return error.message;
    if (!(error instanceof CommandError)) throw error;
    if (error.type === 'Interrupted') throw new CommandError('Interrupted', 'Nothing was changed.');
    if (error.type === 'StillRunning') return `no answer came within ${READ_TIMEOUT}.`;
    if (error.type === 'Unreachable' && this.flags.wait === false) return 'no worker answers.';
    throw error;
  }
}

/** A listing that is too large has a warning, and no roles. Its machines must then be asked for by name. */
function isCutShort({ machines = [], warnings = [] }: Results): boolean {
  return warnings.length > 0 && machines.length > 0 && machines.every(({ role }) => !role);
}
