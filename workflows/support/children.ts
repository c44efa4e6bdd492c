import { startChild, uuid4, type Workflow } from '@temporalio/workflow';
import { type Attributes, searchAttributes, summary } from '../../model/display.js';
import type { ClusterRef } from '../../model/ledger.js';

export interface Child<Result> {
  result(): Promise<Result>;
}

export interface About {
  workflowId: string;
  words: string;
  attributes?: Attributes;
  outlivesParent?: boolean;
  /** What the engine tells a public workflow besides its request. */
  secondArgument?: object;
}

/** The attributes that a workflow's children start with. */
export function attributesFor(
  { cluster, searchable }: ClusterRef & { searchable: boolean },
  machine?: string,
): Attributes {
  return searchable ? { cluster: cluster.name, machine } : {};
}

export function childId(path: string): string {
  return `millwright/${path}/${uuid4()}`;
}

/** A child that is cancelled, and waited for, when its parent is cancelled; and cancelled when its parent vanishes. */
export async function startOwnChild<Run extends (input: never) => Promise<unknown>>(
  type: string,
  input: Parameters<Run>[0],
  { workflowId, words, attributes = {}, outlivesParent, secondArgument }: About,
): Promise<Child<Awaited<ReturnType<Run>>>> {
  return startChild<Workflow>(type, {
    workflowId,
    args: secondArgument ? [input, secondArgument] : [input],
    staticSummary: summary(words),
    typedSearchAttributes: searchAttributes(attributes),
    parentClosePolicy: outlivesParent ? 'ABANDON' : 'REQUEST_CANCEL',
    cancellationType: 'WAIT_CANCELLATION_COMPLETED',
  });
}
