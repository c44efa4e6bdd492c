import {
  CancellationScope,
  defineQuery,
  defineSignal,
  getExternalWorkflowHandle,
  type SignalDefinition,
  startChild,
  uuid4,
  type Workflow,
  workflowInfo,
} from '@temporalio/workflow';
import { PROGRESS_QUERY } from '../../contract/core/workflows.js';
import type { MachineProgress, PoolSummary, Progress } from '../../contract/schemas/results.js';
import { type Attributes, searchAttributes, summary } from '../../model/display.js';
import { type Abort, ABORT_SIGNAL, WAITING_SIGNAL } from '../../model/messages.js';
import { STAMP } from '../../model/migration.js';

export interface Child<Result> {
  result(): Promise<Result>;
}

export interface ChildOptions {
  workflowId: string;
  words: string;
  attributes?: Attributes;
  outlivesParent?: boolean;
  /** What the engine tells a public workflow besides its request. */
  secondArgument?: object;
}

/** The cluster that a child works on, as far as the web UI shows it. */
export interface Owner {
  cluster: { name: string };
  searchable: boolean;
}

/** The attributes that a workflow's children start with. */
export function attributesFor({ cluster, searchable }: Owner, machine?: string): Attributes {
  return searchable ? { cluster: cluster.name, machine } : {};
}

export function childId(path: string): string {
  return `millwright/${path}/${uuid4()}`;
}

/** Starts a child that is canceled when its parent is canceled or terminated. A canceled parent waits for it. */
export async function startOwnChild<Run extends (input: never) => Promise<unknown>>(
  type: string,
  input: Parameters<Run>[0],
  { workflowId, words, attributes = {}, outlivesParent, secondArgument }: ChildOptions,
): Promise<Child<Awaited<ReturnType<Run>>>> {
  return startChild<Workflow>(type, {
    workflowId,
    args: secondArgument ? [input, secondArgument] : [input],
    memo: STAMP,
    staticSummary: summary(words),
    typedSearchAttributes: searchAttributes(attributes),
    parentClosePolicy: outlivesParent ? 'ABANDON' : 'REQUEST_CANCEL',
    cancellationType: 'WAIT_CANCELLATION_COMPLETED',
  });
}

export const progressQuery = defineQuery<Progress>(PROGRESS_QUERY);
export const waitingSignal = defineSignal<[string]>(WAITING_SIGNAL);
export const abortSignal = defineSignal<[Abort]>(ABORT_SIGNAL);
export const machineProgressSignal = defineSignal<[MachineProgress[]]>('machineProgress');
export const poolProgressSignal = defineSignal<[PoolSummary[]]>('poolProgress');

/** Tells the holder of a machine's lock which stored data another workflow has removed. */
export const dataRemovedSignal = defineSignal<[string[]]>('dataRemoved');

/** Ignores a workflow that has closed. The signal is lost if the sender closes before this resolves. */
export function sendSignal(workflowId: string, signal: { name: string }, message: unknown): Promise<void> {
  const send = (): Promise<void> => getExternalWorkflowHandle(workflowId).signal(signal.name, message);
  return CancellationScope.nonCancellable(send).catch(() => undefined);
}

export function signalParent<Message>(signal: SignalDefinition<[Message]>, message: Message): void {
  const { parent } = workflowInfo();
  if (parent) void sendSignal(parent.workflowId, signal, message);
}

export function passOnAbort(workflowId: string, abort: Abort | undefined): void {
  if (abort) void sendSignal(workflowId, abortSignal, abort);
}
