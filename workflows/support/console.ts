import { CancellationScope } from '@temporalio/workflow';
import { toError } from '../../model/failure.js';
import type { ClusterRef } from '../../model/ledger.js';
import { consoleTail } from './activities.js';
import { failureIn } from './failures.js';

const FAILURES_OF_A_BOOT = ['Timeout', 'LaunchFailed', 'HookFailed'];

/** Adds the end of an instance's console to its failure, before a rollback takes that with it. */
export async function withConsole(error: unknown, { cluster }: ClusterRef, instanceId?: string): Promise<unknown> {
  const cause = failureIn(error);
  if (!instanceId || !cause || !FAILURES_OF_A_BOOT.includes(cause.type)) return error;
  const console = await CancellationScope.nonCancellable(() => consoleTail({ cluster }, instanceId));
  return console ? toError({ ...cause, details: { ...cause.details, console } }) : error;
}
