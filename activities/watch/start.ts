import { Context } from '@temporalio/activity';
import { WorkflowExecutionAlreadyStartedError } from '@temporalio/client';
import { searchAttributes, summary } from '../../model/display.js';
import { type OWN_WORKFLOWS, STAMP } from '../../model/migration.js';
import { type AcceptedHooks, type AcceptedRollout, DEFAULT_ROLLOUT } from '../../model/requests.js';
import { digestOf } from '../../planning/digest.js';
import type { ClusterSession } from '../engine.js';

interface Start {
  type: (typeof OWN_WORKFLOWS)[number];
  /** The second part of its ID. */
  verb: 'heal' | 'drain' | 'owed';
  /** Of the machine or pool, if it is for one. */
  name?: string;
  /** What else tells it from another. */
  key?: unknown;
  words: string;
  input: object;
}

/** Starts a workflow that outlives the watch, unless it is running already. Returns whether it did. */
export async function startOnce({ engine, aws, cluster }: ClusterSession, start: Start): Promise<boolean> {
  const { type, verb, name, key, words, input } = start;
  const digest = digestOf([type, aws.account, aws.region, name, key]).slice(0, 12);
  try {
    await engine.temporal.workflow.start(type, {
      workflowId: ['millwright', verb, cluster.name, name?.slice(0, 130), digest].filter(Boolean).join('/'),
      workflowIdReusePolicy: verb === 'drain' ? 'ALLOW_DUPLICATE_FAILED_ONLY' : 'ALLOW_DUPLICATE',
      taskQueue: Context.current().info.taskQueue,
      args: [{ cluster, name, searchable: engine.searchable, ...input }],
      memo: STAMP,
      staticSummary: summary(`${words} in cluster ${cluster.name}`),
      typedSearchAttributes: searchAttributes(engine.searchable ? { cluster: cluster.name, machine: name } : {}),
    });
    return true;
  } catch (error) {
    if (error instanceof WorkflowExecutionAlreadyStartedError) return false;
    throw error;
  }
}

export function healingRollout({ engine }: ClusterSession, hooks: AcceptedHooks | undefined): AcceptedRollout {
  return { ...DEFAULT_ROLLOUT, masterDrainMs: engine.settings.masterDrainMs, hooks, heedsPauseFrom: 0 };
}
