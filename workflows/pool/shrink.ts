import type { CleanupReport } from '../../contract/schemas/results.js';
import { latestOutcomes } from '../../model/reports.js';
import type { AcceptedRequest } from '../../model/requests.js';
import { shrinkPools } from '../support/activities.js';

/** With `shrink`, has the pools let go of the members among `names` first. `remove` then deletes all of them, as ever. */
export async function shrinkingFirst(
  { cluster, shrink, removal }: AcceptedRequest,
  names: string[],
  remove: () => Promise<CleanupReport>,
): Promise<CleanupReport> {
  if (!shrink) return remove();

  const members = await shrinkPools({ cluster }, names, removal);
  const { resources, warnings } = await remove();
  return { resources: latestOutcomes([...members, ...resources]), warnings };
}
