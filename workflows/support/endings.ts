import { defineSearchAttributeKey } from '@temporalio/common';
import { CancellationScope, workflowInfo } from '@temporalio/workflow';
import type { FailureType } from '../../contract/core/failures.js';
import { isNoted } from '../../model/failure-notes.js';
import type { EndedRun } from '../../planning/endings.js';
import { noteEnding } from './activities.js';
import { failureIn } from './failures.js';
import { startTime, thisRun } from './request.js';

/** A refused request is its caller's error, and one that was stopped was stopped on purpose. */
const NOT_WORTH_A_NOTE: FailureType[] = ['InvalidRequest', 'Conflict', 'Aborted'];

const SCHEDULE_ID = defineSearchAttributeKey('TemporalScheduledById', 'KEYWORD');

/** Runs a workflow, and then tells its cluster's record how it ended. Its outcome stays as it is. */
export async function notingEnding(run: () => Promise<unknown>, input: unknown): Promise<unknown> {
  const result = await run().catch(async (error: unknown) => {
    const failure = failureIn(error);
    if (failure && !NOT_WORTH_A_NOTE.includes(failure.type)) await note(input, { failure });
    throw error;
  });
  await note(input, { result: result as EndedRun['result'] });
  return result;
}

async function note(input: unknown, outcome: Pick<EndedRun, 'result' | 'failure'>): Promise<void> {
  const { workflowType: workflow, typedSearchAttributes } = workflowInfo();
  if (!isNoted(workflow)) return;
  const ended = {
    workflow,
    ...thisRun(),
    startedAt: startTime(),
    endedAt: Date.now(),
    isScheduled: typedSearchAttributes.get(SCHEDULE_ID) !== undefined,
    request: input as EndedRun['request'],
    ...outcome,
  };
  await CancellationScope.nonCancellable(() => noteEnding(ended)).catch(() => undefined);
}
