import { Context } from '@temporalio/activity';
import { WorkflowExecutionAlreadyStartedError } from '@temporalio/client';
import { searchAttributes, summary } from '../../model/display.js';
import { type OWN_WORKFLOWS, STAMP } from '../../model/migration.js';
import { type AcceptedHooks, type AcceptedRollout, DEFAULT_ROLLOUT } from '../../model/requests.js';
import { digestOf } from '../../planning/digest.js';
import type { ClusterSession } from '../engine.js';
import { describeWorkflow } from '../runtime/executions.js';

interface Task {
  type: (typeof OWN_WORKFLOWS)[number];
  /** The second part of its ID. */
  verb: 'heal' | 'drain' | 'owed' | 'snapshot';
  /** Of the machine or pool, if it is for one. */
  name?: string;
  /** What else tells it from another. */
  key?: unknown;
}

interface Start extends Task {
  words: string;
  input: object;
}

function workflowIdOf({ aws, cluster }: ClusterSession, { type, verb, name, key }: Task): string {
  const digest = digestOf([type, aws.account, aws.region, name, key]).slice(0, 12);
  return ['millwright', verb, cluster.name, name?.slice(0, 130), digest].filter(Boolean).join('/');
}

export async function isRunning(session: ClusterSession, task: Task): Promise<boolean> {
  const described = await describeWorkflow(session.engine.temporal, workflowIdOf(session, task));
  return described?.status.name === 'RUNNING';
}

/** Starts a workflow that outlives the watch, unless it is running already. */
export async function startOnce(session: ClusterSession, start: Start): Promise<void> {
  const { engine, cluster } = session;
  const { type, verb, name, words, input } = start;
  try {
    await engine.temporal.workflow.start(type, {
      workflowId: workflowIdOf(session, start),
      workflowIdReusePolicy: verb === 'drain' ? 'ALLOW_DUPLICATE_FAILED_ONLY' : 'ALLOW_DUPLICATE',
      taskQueue: Context.current().info.taskQueue,
      args: [{ cluster, name, searchable: engine.searchable, ...input }],
      memo: STAMP,
      staticSummary: summary(`${words} in cluster ${cluster.name}`),
      typedSearchAttributes: searchAttributes(engine.searchable ? { cluster: cluster.name, machine: name } : {}),
    });
  } catch (error) {
    if (!(error instanceof WorkflowExecutionAlreadyStartedError)) throw error;
  }
}

export function healingRollout({ engine }: ClusterSession, hooks: AcceptedHooks | undefined): AcceptedRollout {
  return { ...DEFAULT_ROLLOUT, masterDrainMs: engine.settings.masterDrainMs, hooks, heedsPauseFrom: 0 };
}
