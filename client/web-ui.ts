import { DEFAULT_TASK_QUEUE, NEEDS_ATTENTION, SEARCH_ATTRIBUTES } from '../contract/core/workflows.js';
import { LASTING_WORKFLOWS } from './labels.js';

/** Where Temporal's web UI is. */
export interface WebUiOptions {
  /** Default: `default`. */
  namespace?: string;
  /** The workers' queue. Default: `millwright`. */
  taskQueue?: string;
  /** Default: every cluster. */
  cluster?: string;
}

/** Links into Temporal's web UI. */
export interface WebUiLinks {
  /** The record of each cluster that needs attention, work that is held up, and machines that have left something. */
  needsAttention: string;
  /** The requests that are running. */
  inProgress: string;
  /** The record of each machine and pool. */
  inventory: string;
}

/** Filtered lists in Temporal's web UI at `uiUrl`. They need the engine's search attributes. */
export function webUiLinks(uiUrl: string, options: WebUiOptions = {}): WebUiLinks {
  const { namespace = 'default', taskQueue = DEFAULT_TASK_QUEUE, cluster } = options;
  const list = `${uiUrl.replace(/\/+$/, '')}/namespaces/${encodeURIComponent(namespace)}/workflows`;
  const scope = cluster
    ? `${SEARCH_ATTRIBUTES.cluster}=${JSON.stringify(cluster)}`
    : `TaskQueue=${JSON.stringify(taskQueue)}`;
  const link = (filter: string): string =>
    `${list}?${new URLSearchParams({ query: `${scope} AND ${filter}` }).toString()}`;
  return {
    needsAttention: link(NEEDS_ATTENTION),
    inProgress: link(`ExecutionStatus="Running" AND WorkflowType IN ("${LASTING_WORKFLOWS.join('","')}")`),
    inventory: link('ExecutionStatus="Running" AND WorkflowType IN ("machineRecord","poolRecord")'),
  };
}
