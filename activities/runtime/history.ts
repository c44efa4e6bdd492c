import type { Client } from '@temporalio/client';
import type { Payload } from '@temporalio/common';
import {
  decodeArrayFromPayloads,
  decodeOptionalFailureToOptionalError,
} from '@temporalio/common/lib/internal-non-workflow/index.js';
import { todaysNameOf } from '../../compat/0.3.0/histories.js';
import { ABORT_SIGNAL, type Execution } from '../../model/messages.js';

type Page = Awaited<ReturnType<Client['workflowService']['getWorkflowExecutionHistory']>>;
export type HistoryEvent = NonNullable<NonNullable<Page['history']>['events']>[number];

/** A run's events, read only as far as the caller goes. */
export async function* eventsOf(temporal: Client, { workflowId, runId }: Execution): AsyncGenerator<HistoryEvent> {
  const request = { namespace: temporal.options.namespace, execution: { workflowId, runId } };
  let page: Page | undefined;
  do {
    const { nextPageToken } = page ?? {};
    page = await temporal.workflowService.getWorkflowExecutionHistory({ ...request, nextPageToken });
    yield* page.history?.events ?? [];
  } while (page.nextPageToken.length > 0);
}

/** An activity or a child workflow that a run has started. */
export interface Call {
  name: string;
  args: unknown[];
  child?: Execution;
  hasSucceeded?: boolean;
  result?: unknown;
  error?: Error;
}

/** What a run did, as its history has it. */
export interface Past {
  calls: Call[];
  isCanceled: boolean;
  isAborted: boolean;
  /** Set if the run failed. */
  error?: Error;
}

/** Reads these runs, and any that they continued as, as if they were one. */
export async function readPast(temporal: Client, runs: Execution[]): Promise<Past> {
  const converter = temporal.options.loadedDataConverter;
  const past: Past = { calls: [], isCanceled: false, isAborted: false };
  for (const run of runs) {
    const calls = new Map<string, Call>();
    let nextRunId: string | undefined;
    for await (const event of eventsOf(temporal, run)) {
      const [activity, child] = [
        event.activityTaskScheduledEventAttributes,
        event.startChildWorkflowExecutionInitiatedEventAttributes,
      ];
      const name = activity?.activityType?.name ?? child?.workflowType?.name;
      const call = name
        ? {
            name: todaysNameOf(name),
            args: await decodeArrayFromPayloads(converter, (activity ?? child)?.input?.payloads),
          }
        : await localActivityIn(temporal, event);
      if (call) calls.set(String(event.eventId), call);
      await noteOutcome(temporal, calls, event);

      past.isCanceled ||= Boolean(event.workflowExecutionCancelRequestedEventAttributes);
      past.isAborted ||= event.workflowExecutionSignaledEventAttributes?.signalName === ABORT_SIGNAL;
      const { failure } = event.workflowExecutionFailedEventAttributes ?? {};
      if (failure) past.error = await decodeOptionalFailureToOptionalError(converter, failure);
      nextRunId = event.workflowExecutionContinuedAsNewEventAttributes?.newExecutionRunId ?? undefined;
    }
    past.calls.push(...calls.values());
    if (!nextRunId) continue;
    const next = await readPast(temporal, [{ ...run, runId: nextRunId }]);
    Object.assign(past, next, { calls: [...past.calls, ...next.calls] });
  }
  return past;
}

/** Enters in its call what an event says of it. */
async function noteOutcome(temporal: Client, calls: Map<string, Call>, event: HistoryEvent): Promise<void> {
  const started = event.childWorkflowExecutionStartedEventAttributes;
  const completed = event.activityTaskCompletedEventAttributes ?? event.childWorkflowExecutionCompletedEventAttributes;
  const failed = event.activityTaskFailedEventAttributes ?? event.activityTaskTimedOutEventAttributes;
  const about = (started ?? completed ?? failed) as { scheduledEventId?: number; initiatedEventId?: number } | null;
  const call = calls.get(String(about?.scheduledEventId ?? about?.initiatedEventId));
  if (!call) return;
  if (started) call.child = started.workflowExecution as Execution;
  if (completed) Object.assign(call, { hasSucceeded: true, result: await valueOf(temporal, completed.result) });
  if (failed)
    call.error = await decodeOptionalFailureToOptionalError(temporal.options.loadedDataConverter, failed.failure);
}

/** The local activity whose outcome an event records. Temporal does not record its arguments. */
export async function localActivityIn(temporal: Client, event: HistoryEvent): Promise<Call | undefined> {
  const { markerName, details, failure } = event.markerRecordedEventAttributes ?? {};
  const data = details?.data?.payloads?.[0]?.data;
  if (markerName !== 'core_local_activity' || !data) return undefined;
  const { activity_type: name } = JSON.parse(Buffer.from(data).toString()) as { activity_type: string };
  return { name, args: [], hasSucceeded: !failure, result: await valueOf(temporal, details.result) };
}

async function valueOf(temporal: Client, encoded?: { payloads?: Payload[] | null } | null): Promise<unknown> {
  return (await decodeArrayFromPayloads(temporal.options.loadedDataConverter, encoded?.payloads))[0];
}
