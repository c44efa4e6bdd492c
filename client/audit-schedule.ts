import { type Client, ScheduleAlreadyRunning, ScheduleNotFoundError, type ScheduleOptions } from '@temporalio/client';
import { milliseconds } from '../contract/core/duration.js';
import { RequestError } from '../contract/core/failures.js';
import { duration } from '../contract/schemas/common.js';
import type { AuditClusterRequest } from '../contract/schemas/requests.js';
import { schemaProblems, under } from '../contract/validation/parse.js';
import { auditScheduleId } from './labels.js';
import { summaryFor } from './run-names.js';

/** Creates the cluster's audit schedule, or replaces its interval and request. Returns the schedule's ID. */
export async function putAuditSchedule(
  client: Client,
  taskQueue: string,
  request: AuditClusterRequest,
  every: string,
): Promise<string> {
  const problems = under('every', schemaProblems(duration('1s'), every));
  if (problems.length > 0) throw new RequestError(problems);

  const scheduleId = auditScheduleId(request.cluster, taskQueue);
  const wanted = {
    spec: { intervals: [{ every: milliseconds(every) }] },
    action: {
      type: 'startWorkflow',
      workflowType: 'auditCluster',
      workflowId: scheduleId,
      taskQueue,
      args: [request],
      staticSummary: summaryFor('auditCluster', request),
    },
  } satisfies Partial<ScheduleOptions>;

  try {
    await client.schedule.create({ scheduleId, ...wanted, policies: { overlap: 'SKIP' } });
  } catch (error) {
    if (!(error instanceof ScheduleAlreadyRunning)) throw error;
    await client.schedule.getHandle(scheduleId).update(({ policies, state }) => ({ ...wanted, policies, state }));
  }
  return scheduleId;
}

/** Returns whether the cluster had a schedule. */
export async function deleteAuditSchedule(
  client: Client,
  taskQueue: string,
  { cluster }: AuditClusterRequest,
): Promise<boolean> {
  try {
    await client.schedule.getHandle(auditScheduleId(cluster, taskQueue)).delete();
    return true;
  } catch (error) {
    if (error instanceof ScheduleNotFoundError) return false;
    throw error;
  }
}
