import { workflowInfo } from '@temporalio/workflow';
import type { ClusterRef } from '../../model/ledger.js';
import type { Execution } from '../../model/messages.js';
import type { AcceptedRequest, AcceptedRollout } from '../../model/requests.js';
import { acceptRequest, checkManager, rememberedHooks } from './activities.js';
import { ProgressTracker } from './progress.js';

// What every public workflow does first.

/** Checks a request, and runs `work` on it with progress that callers can query. */
export function runRequest<T>(
  workflow: Parameters<typeof acceptRequest>[0],
  input: unknown,
  work: (request: AcceptedRequest, progress: ProgressTracker) => Promise<T>,
  progress = new ProgressTracker(),
): Promise<T> {
  return progress.track(async () => {
    const request = await acceptRequest(workflow, input);
    progress.identify(request);
    // A create waits for AWS for as long as that takes.
    const timeoutMs = workflow === 'createMachines' ? undefined : request.cleanupOptions.cleanupMs;
    if (request.checksManager) await checkManager({ cluster: request.cluster }, timeoutMs);
    return work(request, progress);
  });
}

/** Adds the hooks that the cluster remembers, unless the request names its own or turns them off. */
export async function withRememberedHooks<Request extends ClusterRef & { rollout: AcceptedRollout }>(
  request: Request,
): Promise<Request> {
  const { cluster, rollout } = request;
  if (rollout.hooks || rollout.skipsHooks) return request;
  return { ...request, rollout: { ...rollout, hooks: await rememberedHooks({ cluster }) } };
}

/** When this workflow began, which is what orders two requests. */
export function startTime(): number {
  return workflowInfo().startTime.getTime();
}

export function thisRun(): Execution {
  const { workflowId, runId } = workflowInfo();
  return { workflowId, runId };
}
