import type { Step } from '../../model/inventory.js';
import type { AcceptedRollout } from '../../model/requests.js';
import type { Provisioned } from '../machine/create.js';
import { replace } from '../machine/replace.js';
import { update } from '../machine/update.js';
import { acceptBatchMember } from '../support/activities.js';
import { ProgressTracker } from '../support/progress.js';
import { markRelease } from '../support/release.js';
import type { BatchEntry } from './create-in-batch.js';

/** Updates or replaces one machine of an apply. */
export function changeMachine(
  entry: BatchEntry & { step: Step; rollout: AcceptedRollout },
): Promise<Partial<Provisioned>> {
  markRelease();
  const { source, requestedAt, step, rollout } = entry;
  const progress = new ProgressTracker({ of: entry, isChild: true });
  return progress.track(async () => {
    const request = await acceptBatchMember(source);
    progress.identify(request);
    if (step.action === 'replace')
      return { machine: await replace({ request, rollout, requestedAt, progress, planned: step.planned }) };
    return { warnings: await update(request, step, requestedAt, progress) };
  });
}
