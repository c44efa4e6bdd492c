import { workflowInfo } from '@temporalio/workflow';
import { MAX_LIST_BYTES } from '../contract/limits.js';
import { firstThatFit, inGroupsOf, uniqueBy } from '../contract/lists.js';
import type { RequestOf } from '../contract/schemas/requests.js';
import type { ResultOf } from '../contract/schemas/results.js';
import type { LetGo } from '../model/inventory.js';
import { ClusterCleanup } from './cluster/cleanup.js';
import { GROUP_SIZE } from './cluster/groups.js';
import { acceptRequest, findReleasable, forgetHooks, letGoOfMachines, letGoOfPool } from './support/activities.js';
import { ProgressTracker } from './support/progress.js';

/** Forgets machines and pools, and removes the engine's tags and stored data. The instances keep running. */
export function releaseMachines(input: RequestOf<'releaseMachines'>): Promise<ResultOf<'releaseMachines'>> {
  const progress = new ProgressTracker();
  return progress.track(async () => {
    const request = await acceptRequest('releaseMachines', input);
    progress.identify(request);
    const { cluster, names } = request;
    const { machines, pools, instances, buckets, warnings } = await findReleasable({ cluster }, names);

    const outcomes: LetGo[] = [];
    for (const { name, only } of pools) outcomes.push(await letGoOfPool({ cluster, name }, only));
    for (const some of inGroupsOf(GROUP_SIZE, machines)) outcomes.push(...(await letGoOfMachines({ cluster }, some)));
    if (!names) await forgetHooks({ cluster }, workflowInfo().startTime.getTime());
    const cleanup = new ClusterCleanup(request);
    await cleanup.removeBuckets(buckets);

    // An activity that is tried again no longer finds what its first try let go.
    const released = uniqueBy([...instances, ...outcomes.flatMap((outcome) => outcome.released)], ({ name }) => name);
    return {
      released: firstThatFit(released, MAX_LIST_BYTES),
      warnings: [...warnings, ...outcomes.flatMap((outcome) => outcome.warnings), ...cleanup.reportOrFail().warnings],
    };
  });
}
