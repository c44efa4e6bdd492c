import pLimit from 'p-limit';
import { MAX_LIST_BYTES } from '../../contract/core/limits.js';
import { firstThatFit, someOf } from '../../contract/core/lists.js';
import type { ResultOf } from '../../contract/schemas/results.js';
import { asFailure } from '../../model/failure.js';
import type { ClusterRef } from '../../model/ledger.js';
import { withSnapshotSettings } from '../../model/snapshots.js';
import { isAws } from '../aws/errors.js';
import type { ClusterSession, Engine } from '../engine.js';
import { readCluster } from '../records/cluster.js';
import { readPromptly } from '../runtime/waiting.js';
import { asSnapshot, listSnapshotFiles, readSnapshot, type StoredSnapshot } from '../stores/snapshots.js';

const READS_AT_ONCE = 8;

/** The snapshots in the cluster's folder, newest first, and why any others cannot be read. */
export async function readSnapshots({
  aws,
  cluster,
}: ClusterSession): Promise<{ snapshots: StoredSnapshot[]; unreadable: string[] }> {
  const unreadable: string[] = [];
  const read = await pLimit(READS_AT_ONCE).map(await listSnapshotFiles(aws, cluster), (file) =>
    readSnapshot(aws, file).catch((error: unknown) => {
      const reason = isAws(error, 'denied', 'invalid') ? `${file}: ${error.brief}` : asFailure(error)?.message;
      if (!reason) throw error;
      unreadable.push(reason.replace(/\.$/, ''));
    }),
  );
  return { snapshots: read.flatMap((snapshot) => snapshot ?? []), unreadable };
}

/** It needs only the bucket, unless the request leaves it to the cluster's record to say where that is. */
export function findSnapshots(engine: Engine, ref: ClusterRef): Promise<ResultOf<'listSnapshots'>> {
  return readPromptly(engine, ref, async (session) => {
    const cluster = ref.cluster.snapshots ? ref.cluster : withSnapshotSettings(ref.cluster, await readCluster(session));
    const { snapshots: all, unreadable } = await readSnapshots({ ...session, cluster });
    const snapshots = firstThatFit(all.map(asSnapshot), MAX_LIST_BYTES);
    const warnings = [
      ...(unreadable.length > 0 ? [`left out what cannot be read: ${someOf(unreadable, 10)}`] : []),
      ...(snapshots.length < all.length ? [`only the newest ${snapshots.length} of ${all.length} are listed`] : []),
    ];
    return { snapshots, ...(warnings.length > 0 && { warnings }) };
  });
}
