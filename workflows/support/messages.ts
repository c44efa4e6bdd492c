import {
  CancellationScope,
  defineQuery,
  defineSignal,
  getExternalWorkflowHandle,
  type SignalDefinition,
  workflowInfo,
} from '@temporalio/workflow';
import type { MachineProgress, PoolSummary, Progress } from '../../contract/schemas/results.js';
import { PROGRESS_QUERY } from '../../contract/workflows.js';
import { type Abort, ABORT_SIGNAL, WAITING_SIGNAL } from '../../model/messages.js';

export const progressQuery = defineQuery<Progress>(PROGRESS_QUERY);
export const waitingSignal = defineSignal<[string]>(WAITING_SIGNAL);
export const abortSignal = defineSignal<[Abort]>(ABORT_SIGNAL);
export const machineProgressSignal = defineSignal<[MachineProgress[]]>('memberProgress');
export const poolProgressSignal = defineSignal<[PoolSummary]>('poolProgress');

/** The ids of stored data that has been removed while the workflow holds its machine's lock. */
export const dataRemovedSignal = defineSignal<[string[]]>('dataRemoved');

/** Does not mind if the other workflow has closed. A signal is lost if its sender closes before this resolves. */
export function tell(workflowId: string, signal: { name: string }, message: unknown): Promise<void> {
  const send = (): Promise<void> => getExternalWorkflowHandle(workflowId).signal(signal.name, message);
  return CancellationScope.nonCancellable(send).catch(() => undefined);
}

export function tellParent<Message>(signal: SignalDefinition<[Message]>, message: Message): void {
  const { parent } = workflowInfo();
  if (parent) void tell(parent.workflowId, signal, message);
}

export function passOnAbort(workflowId: string, abort: Abort | undefined): void {
  if (abort) void tell(workflowId, abortSignal, abort);
}
