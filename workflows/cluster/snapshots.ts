import type { RequestOf } from '../../contract/schemas/requests.js';
import type { ResultOf } from '../../contract/schemas/results.js';
import type { ClusterRef } from '../../model/ledger.js';
import { findSnapshots, saveIfDue, takeSnapshot } from '../support/activities.js';
import { runRequest } from '../support/request.js';

/** Returns once etcd has been saved, and the stored file has been checked. */
export function snapshotCluster(input: RequestOf<'snapshotCluster'>): Promise<ResultOf<'snapshotCluster'>> {
  return runRequest('snapshotCluster', input, async ({ cluster }) => {
    const reason = input.reason ? `requested: ${input.reason}` : 'requested';
    const { snapshot, warnings } = await takeSnapshot({ cluster }, { reason });
    return { snapshot, ...(warnings.length > 0 && { warnings }) };
  });
}

export function listSnapshots(input: RequestOf<'listSnapshots'>): Promise<ResultOf<'listSnapshots'>> {
  return runRequest('listSnapshots', input, ({ cluster }) => findSnapshots({ cluster }));
}

/** The watch starts this. The cluster's record learns how it went. */
export function snapshotOnSchedule({ cluster }: ClusterRef): Promise<void> {
  return saveIfDue({ cluster });
}
