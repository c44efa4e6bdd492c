import { MAX_LIST_BYTES } from '../../contract/core/limits.js';
import { firstThatFit, inGroupsOf, uniqueBy } from '../../contract/core/lists.js';
import type { ListMachinesRequest, RequestOf } from '../../contract/schemas/requests.js';
import type { MachineList, ResultOf } from '../../contract/schemas/results.js';
import type { Forgotten } from '../../model/inventory.js';
import { GROUP_SIZE } from '../batch/groups.js';
import {
  describeMachines,
  diagnoseMachine,
  findReleasable,
  forgetCluster,
  forgetHooks,
  forgetMachines,
  forgetPool,
  mintKubeconfig,
  rememberHooks,
  waitForHealth,
} from '../support/activities.js';
import { runRequest, startTime } from '../support/request.js';
import { ClusterCleanup } from './sweep.js';

// The public workflows on a cluster that need no children and no rollback.

/** The cluster's machines, by name, as EC2 has them now. */
export function listMachines(input: ListMachinesRequest): Promise<ResultOf<'listMachines'>> {
  return runRequest('listMachines', input, ({ cluster, names }) => describeMachines({ cluster }, names));
}

/** Returns once the machines run, pass their status checks, and are healthy in their balancers. */
export function awaitHealthy(input: RequestOf<'awaitHealthy'>): Promise<MachineList> {
  return runRequest('awaitHealthy', input, ({ cluster, names, rollout }) =>
    waitForHealth({ cluster }, names, Date.now() + rollout.healthyMs),
  );
}

/** Has the cluster remember its hooks, or with `false` forget them. */
export function setHooks(input: RequestOf<'setHooks'>): Promise<ResultOf<'setHooks'>> {
  return runRequest('setHooks', input, ({ cluster }) => rememberHooks({ cluster }, startTime()));
}

/** An administrator's kubeconfig, sealed, for a cluster whose keys the engine holds. */
export function getKubeconfig(input: RequestOf<'getKubeconfig'>): Promise<ResultOf<'getKubeconfig'>> {
  return runRequest('getKubeconfig', input, ({ cluster }) => mintKubeconfig({ cluster }));
}

/** Forgets machines and pools, and removes the engine's tags and stored data. The instances keep running. */
export function releaseMachines(input: RequestOf<'releaseMachines'>): Promise<ResultOf<'releaseMachines'>> {
  return runRequest('releaseMachines', input, async (request) => {
    const { cluster, names } = request;
    const { machines, pools, instances, buckets, warnings, isAnothers } = await findReleasable({ cluster }, names);
    if (isAnothers) await forgetCluster({ cluster });

    const outcomes: Forgotten[] = [];
    for (const { name, only } of pools) outcomes.push(await forgetPool({ cluster, name }, only));
    for (const some of inGroupsOf(GROUP_SIZE, machines)) outcomes.push(...(await forgetMachines({ cluster }, some)));
    if (!names) await forgetHooks({ cluster }, startTime());
    const cleanup = new ClusterCleanup(request);
    await cleanup.removeBuckets(buckets);

    // A retried activity no longer finds what its first attempt released, so the first search counts too.
    const released = uniqueBy([...instances, ...outcomes.flatMap((outcome) => outcome.released)], ({ name }) => name);
    return {
      released: firstThatFit(released, MAX_LIST_BYTES),
      warnings: [...warnings, ...outcomes.flatMap((outcome) => outcome.warnings), ...cleanup.reportOrFail().warnings],
    };
  });
}

/** Reports one machine's health as AWS sees it, with hints at the cause of any trouble. */
export function describeMachine(input: RequestOf<'describeMachine'>): Promise<ResultOf<'describeMachine'>> {
  return runRequest('describeMachine', input, ({ cluster, name }) =>
    diagnoseMachine({ cluster, name }, input.console === true),
  );
}
