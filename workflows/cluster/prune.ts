import { inGroupsOf } from '../../contract/lists.js';
import type { Role, Rollout } from '../../contract/schemas/requests.js';
import { reportFor } from '../../model/failure.js';
import type { Step } from '../../model/inventory.js';
import type { AcceptedRequest } from '../../model/requests.js';
import { removePool } from '../pool/remove.js';
import { describeMachines } from '../support/activities.js';
import { throwIfCancelled } from '../support/failures.js';
import { MACHINES_IN_A_HOOK, runHook } from '../support/hooks.js';
import { ProgressTracker } from '../support/progress.js';
import { joinReports, removeMachines } from './cleanup.js';

/** Deletes what an apply's request does not name. Nodes go together, and the control plane's machines one by one. */
export async function prune(
  progress: ProgressTracker,
  request: AcceptedRequest,
  steps: Step[],
  rollout?: Rollout,
): Promise<string[]> {
  const { cluster } = request;
  const pools = await Promise.all(
    steps.filter(({ kind }) => kind === 'pool').map(({ name }) => removePool(request, name, rollout)),
  );
  throwIfCancelled();
  const warnings = reportFor(cluster, pools.flat()).warnings;

  const machines = steps.filter(({ kind }) => kind === 'machine');
  const ofRole = (role: Role): Step[] => machines.filter((step) => step.role === role);
  for (const some of [...inGroupsOf(MACHINES_IN_A_HOOK, ofRole('node')), ...inGroupsOf(1, ofRole('control-plane'))]) {
    const names = some.map(({ name }) => name);
    await runHook('beforeDelete', request, request.rollout, async () =>
      (await describeMachines({ cluster }, names)).machines.filter(({ instanceId }) =>
        some.some((step) => step.instanceId === instanceId),
      ),
    );
    warnings.push(
      ...joinReports(
        await removeMachines(
          progress,
          request,
          some.map(({ name, planned }) => ({ name, planned })),
        ),
      ).warnings,
    );
  }
  return warnings;
}
