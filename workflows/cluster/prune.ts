import { MACHINES_IN_A_HOOK } from '../../contract/limits.js';
import { inGroupsOf } from '../../contract/lists.js';
import type { Role } from '../../contract/schemas/requests.js';
import { reportFor } from '../../model/failure.js';
import type { Step } from '../../model/inventory.js';
import type { Removal } from '../../model/removal.js';
import type { AcceptedRequest } from '../../model/requests.js';
import { removePool } from '../pool/remove.js';
import { Abortable } from '../support/abort.js';
import { notePruned } from '../support/activities.js';
import { throwIfCancelled } from '../support/failures.js';
import { ProgressTracker } from '../support/progress.js';
import { predatesGuard } from '../support/release.js';
import { deleteAll } from './cleanup.js';
import { removeGuarded } from './guard.js';
import { withControlPlaneTurn } from './turn.js';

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
  async function remove(some: Step[]): Promise<void> {
    const leaving = some.map(({ name, planned }) => ({ name, planned }));
    const removal: Removal = { reason: 'pruned', leaving, newcomers, leavingLater: masters.map(({ name }) => name) };
    const report = await removeGuarded({ cluster, rollout, progress }, removal, (drainMs) =>
      deleteAll(progress, request, leaving, drainMs),
    );
    warnings.push(...report.warnings);
  }

  // A cluster's delete must not have to wait for a hook. Before 0.3.0 the batch's handler took its signal.
  const abortable = predatesGuard() ? undefined : new Abortable('the prune');
  const removeAll = async (): Promise<void> => {
    for (const some of inGroupsOf(MACHINES_IN_A_HOOK, ofRole('node'))) await remove(some);
    for (const master of masters) {
      await (abortable ? withControlPlaneTurn({ cluster }, () => remove([master])) : remove([master]));
      if (abortable) await notePruned({ cluster }, master.name);
    }
  };
  await (abortable?.run(removeAll) ?? removeAll());
  return warnings;
}

/** New masters are not among them, since the guard looks at the whole control plane. */
function newcomersIn(steps: Step[]): Removal['newcomers'] {
  const made = steps.filter(({ action, role }) => action === 'create' && role !== 'control-plane');
  const namesOfKind = (kind: Step['kind']): string[] =>
    made.filter((step) => step.kind === kind).map(({ name }) => name);
  return made.length > 0 ? { machines: namesOfKind('machine'), pools: namesOfKind('pool') } : undefined;
}
