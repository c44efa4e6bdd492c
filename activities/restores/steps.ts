import type { Machine } from '../../contract/schemas/results.js';
import type { Snapshot } from '../../contract/schemas/snapshots.js';
import type { Survivors } from '../../kubernetes/restore.js';
import type { HeldKeys } from '../../model/cluster.js';
import { failure } from '../../model/failure.js';
import { isEnding } from '../../model/instance.js';
import type { ClusterRef } from '../../model/ledger.js';
import type { Restore, SnapshotLink } from '../../model/restore.js';
import { seal } from '../../sealing/seal.js';
import { describeInstance } from '../ec2/instances.js';
import { type Engine, openCluster } from '../engine.js';
import { reviveKeysSecret } from '../keys/secret.js';
import { withAdapter } from '../kubernetes/access.js';
import { amendCluster } from '../records/cluster.js';
import { presign } from '../stores/s3.js';
import { objectAt } from '../stores/snapshots.js';
import { findSnapshot } from './checks.js';

const loadAdapter = (): Promise<typeof import('../../kubernetes/restore.js')> => import('../../kubernetes/restore.js');

/** The cluster's record may lack the keys, after the loss of Temporal's database or a delete of the cluster. */
export async function holdKeys(engine: Engine, ref: ClusterRef, keys: HeldKeys): Promise<void> {
  const session = await openCluster(engine, ref);
  if ('secretVersion' in keys) await reviveKeysSecret(session.aws, ref.cluster);
  await amendCluster(session, { keys });
}

/** No snapshot is removed while a restore is on record, but one may have been since its checks. */
export async function noteRestore(engine: Engine, ref: ClusterRef, restore: Restore): Promise<void> {
  const session = await openCluster(engine, ref);
  if (!restore.endedAt) await findSnapshot(session, restore.snapshot.s3Uri);
  await amendCluster(session, { restore });
}

/** More than any etcd makes. A restored etcd begins at the time in these units, so it is ahead of every one before it. */
const REVISIONS_A_MS = 10;

/** No instance's policy reaches a snapshot, so the first master is given a URL that is signed. */
export async function linkSnapshot(
  engine: Engine,
  { cluster }: ClusterRef,
  { s3Uri, sha256, revision }: Snapshot,
  lifeMs: number,
): Promise<SnapshotLink> {
  const { Bucket: bucket, Key: key } = objectAt(s3Uri);
  const url = await presign(await engine.aws.open(cluster), { kind: 'object', bucket, key }, lifeMs);
  const revisionBump = Math.max(1, REVISIONS_A_MS * Date.now() - revision);
  return { sealedUrl: await seal(Buffer.from(url), engine.keys), sha256, revisionBump };
}

function timeout(what: string): (reason: string) => Error {
  return (reason) => failure('Timeout', `${what} within rollout.healthy: ${reason}.`);
}

export async function awaitRestoredMaster(
  engine: Engine,
  ref: ClusterRef,
  master: Machine,
  { beganAt, snapshot }: Restore,
  deadline: number,
): Promise<void> {
  const { releaseLeaderships, awaitMasterNode } = await loadAdapter();
  await withAdapter(engine, ref, deadline, timeout('The first master was not up'), async (adapter) => {
    await releaseLeaderships(adapter, beganAt);
    await awaitMasterNode(adapter, master, Date.parse(snapshot.takenAt));
  });
}

export async function awaitEtcdVote(engine: Engine, ref: ClusterRef, master: Machine, deadline: number): Promise<void> {
  const { awaitVoter } = await loadAdapter();
  await withAdapter(engine, ref, deadline, timeout('A master did not join etcd'), (adapter) =>
    awaitVoter(adapter, master),
  );
}

export async function forgetLostNodes(
  engine: Engine,
  ref: ClusterRef,
  beganAt: number,
  deadline: number,
): Promise<void> {
  const [{ tidyNodes }, aws] = await Promise.all([loadAdapter(), engine.aws.open(ref.cluster)]);
  async function isGone(id: string): Promise<boolean> {
    const instance = await describeInstance(aws, id);
    return !instance || isEnding(instance);
  }
  await withAdapter(engine, ref, deadline, timeout('The lost Nodes were not deleted'), (adapter) =>
    tidyNodes(adapter, beganAt, isGone),
  );
}

type Named = Pick<Machine, 'name' | 'pool' | 'instanceId'>;

export async function awaitNodesBack(
  engine: Engine,
  ref: ClusterRef,
  { snapshot, beganAt }: Restore,
  deadline: number,
): Promise<Record<keyof Survivors, Named[]>> {
  const { awaitSurvivors } = await loadAdapter();
  const { late, unready } = await withAdapter(engine, ref, deadline, timeout('The nodes were not back'), (adapter) =>
    awaitSurvivors(adapter, { takenAt: Date.parse(snapshot.takenAt), beganAt }),
  );
  const named = ({ name, pool, instanceId }: Machine): Named => ({ name, pool, instanceId });
  return { late: late.map(named), unready: unready.map(named) };
}
