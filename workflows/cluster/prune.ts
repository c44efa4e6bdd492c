import { MACHINES_IN_A_HOOK } from '../../contract/core/limits.js';
import { inGroupsOf } from '../../contract/core/lists.js';
import type { Role } from '../../contract/schemas/requests.js';
import { reportFor } from '../../model/failure.js';
import type { Step } from '../../model/inventory.js';
import type { Removal } from '../../model/removal.js';
import type { AcceptedRequest } from '../../model/requests.js';
import { joinReports, removeMachines } from '../batch/delete.js';
import { removePool } from '../pool/delete.js';
import { Abortable } from '../support/abort.js';
import { notePruned } from '../support/activities.js';
import { throwIfCancelled } from '../support/failures.js';
import { removeGuarded } from '../support/guard.js';
import { withControlPlaneLock } from '../support/locks.js';
import { ProgressTracker } from '../support/progress.js';

/** Deletes what an apply's request does not name. Nodes go together, and the control plane's machines one by one. */
export async function prune(progress: ProgressTracker, request: AcceptedRequest, steps: Step[]): Promise<string[]> {
  const { cluster, rollout } = request;
  const deletes = steps.filter(({ action }) => action === 'delete');
  const newcomers = newcomersIn(steps);
  const pools = await Promise.all(
    deletes
      .filter(({ kind }) => kind === 'pool')
      .map(({ name, planned }) => removePool(request, name, { rollout, planned, newcomers })),
  );
  throwIfCancelled();
  const warnings = reportFor(cluster, pools.flat()).warnings;

  const ofRole = (role: Role): Step[] => deletes.filter((step) => step.kind === 'machine' && step.role === role);
  const masters = ofRole('control-plane');
  // A delete of the cluster must not have to wait for a hook.
  const abortable = new Abortable('the prune');
  async function remove(some: Step[]): Promise<void> {
    const leaving = some.map(({ name, planned }) => ({ name, planned }));
    const removal: Removal = { reason: 'pruned', leaving, newcomers, leavingLater: masters.map(({ name }) => name) };
    const report = await removeGuarded({ cluster, rollout, progress, abortable }, removal, async (drainMs) =>
      joinReports(
        await removeMachines(progress, { ...request, cleanupOptions: { ...request.cleanupOptions, drainMs } }, leaving),
      ),
    );
    warnings.push(...report.warnings);
  }

  await abortable.run(async () => {
    for (const nodes of inGroupsOf(MACHINES_IN_A_HOOK, ofRole('node'))) await remove(nodes);
    for (const master of masters) {
      await withControlPlaneLock({ cluster }, () => remove([master]));
      await notePruned({ cluster }, master.name);
    }
  });
  return warnings;
}

/** The nodes and pools that this apply has made. The guard checks new masters with the rest of the control plane. */
function newcomersIn(steps: Step[]): Removal['newcomers'] {
  const made = steps.filter(({ action, role }) => action === 'create' && role !== 'control-plane');
  const namesOfKind = (kind: Step['kind']): string[] =>
    made.filter((step) => step.kind === kind).map(({ name }) => name);
  return made.length > 0 ? { machines: namesOfKind('machine'), pools: namesOfKind('pool') } : undefined;
}
