import { Context } from '@temporalio/activity';
import { caCertHashOf } from '../../bootstrap/kubeadm/keys.js';
import type { Snapshot } from '../../contract/schemas/snapshots.js';
import { asFailure, failure, toError } from '../../model/failure.js';
import type { ClusterRef } from '../../model/ledger.js';
import type { Failure } from '../../model/messages.js';
import { isBestEffort } from '../../model/resources.js';
import { isRestoring } from '../../model/restore.js';
import { LONGEST_SAVE_MS, type SaveOutcome, unsavable, withSnapshotSettings } from '../../model/snapshots.js';
import { AwsError, isAws, isTransient } from '../aws/errors.js';
import { type ClusterSession, type Engine, openCluster } from '../engine.js';
import { requireKeys } from '../keys/held.js';
import { accessTo } from '../kubernetes/access.js';
import { amendCluster, readCluster } from '../records/cluster.js';
import { NotYet, pause, readPromptly } from '../runtime/waiting.js';
import { asSnapshot, findDamage, folderOf, type StoredSnapshot } from '../stores/snapshots.js';
import { newSnapshotId } from './ids.js';
import { removeSurplus } from './retention.js';
import { uploadFile, uploadRecord } from './upload.js';

export interface SnapshotTerms {
  reason: string;
  /** The `s3Uri` of a snapshot that must stay, however old it is. */
  sparing?: string;
}

/** Saves etcd, checks what was stored, and then removes old snapshots. It ends in bounded time, whatever does not answer. */
export async function takeSnapshot(
  engine: Engine,
  ref: ClusterRef,
  { reason, sparing }: SnapshotTerms,
): Promise<{ snapshot: Snapshot; warnings: string[] }> {
  const ledger = await readPromptly(engine, ref, readCluster);
  const session = await openCluster(engine, { cluster: withSnapshotSettings(ref.cluster, ledger) });
  const { cluster } = session;
  const folder = folderOf(cluster);
  // A snapshot that a request sends elsewhere says nothing of the schedule's.
  const isOnRecord = ledger.cluster?.snapshots && folderOf(ledger.cluster) === folder;
  const note = async (saved: SaveOutcome): Promise<unknown> => isOnRecord && amendCluster(session, { saved });

  let stored: StoredSnapshot;
  try {
    if (!ledger.keys) throw failure('Conflict', unsavable(cluster.name, 'Millwright does not hold its keys'));
    stored = await saveWithRetries(session, reason);
  } catch (error) {
    Context.current().cancellationSignal.throwIfAborted();
    const cause = failureOf(error, folder);
    await note({ at: Date.now(), failure: cause.message });
    throw toError(cause);
  }

  const undeleted = await tidy(session, stored, sparing);
  await note({
    at: Date.parse(stored.takenAt),
    undeleted: isBestEffort(cluster, 'object') ? undefined : undeleted?.lasting,
  });
  return { snapshot: asSnapshot(stored), warnings: undeleted ? [undeleted.warning] : [] };
}

const TRIES = 3;

async function saveWithRetries(session: ClusterSession, reason: string): Promise<StoredSnapshot> {
  const signal = AbortSignal.any([Context.current().cancellationSignal, AbortSignal.timeout(LONGEST_SAVE_MS)]);
  for (let tries = 1; ; tries++) {
    try {
      return await save(session, reason, signal);
    } catch (error) {
      if (tries === TRIES || !(error instanceof NotYet || isTransient(error))) throw error;
      await pause(2 * tries * session.engine.settings.pollIntervalMs);
    }
  }
}

async function save(session: ClusterSession, reason: string, signal: AbortSignal): Promise<StoredSnapshot> {
  const { engine, aws, cluster } = session;
  const { keys, endpoint } = await requireKeys(session);
  const { certificate, key } = keys.etcd;
  if (!key) throw failure('Conflict', unsavable(cluster.name, "Millwright does not hold the key of etcd's authority"));
  const [{ access }, { copyEtcd }] = await Promise.all([accessTo(engine, { cluster }), import('./source.js')]);
  const id = newSnapshotId();
  const s3Uri = `${folderOf(cluster)}${id}.db`;
  const source = { cluster: cluster.name, api: access.api, authority: { certificate, key }, signal };
  const copied = await copyEtcd(source, (chunks) => uploadFile(session, s3Uri, chunks));

  const snapshot = { id, s3Uri, reason, ...copied, cluster: cluster.name, endpoint, authority: caCertHashOf(keys) };
  const damage = await findDamage(aws, snapshot);
  if (damage) throw new NotYet(`S3 did not give back what it was sent: ${damage}`);
  await uploadRecord(session, snapshot);
  return snapshot;
}

/** Any error ends the activity. One that Temporal retried without end would hold up the healing of a dead master. */
function failureOf(error: unknown, folder: string): Failure {
  const typed = asFailure(error);
  if (typed) return typed;
  const awsCode = error instanceof AwsError ? error.code : undefined;
  const [type, advice]: [Failure['type'], string] = isAws(error, 'denied')
    ? ['AccessDenied', "Allow that for the worker's role; `millwright iam-policy` prints what it needs."]
    : isAws(error, 'invalid', 'not-found')
      ? ['InvalidRequest', "Check cluster.snapshots, and that its bucket is in the cluster's region."]
      : ['Timeout', "Check that the worker reaches the cluster's API and S3, and that etcd has its quorum."];
  const why = error instanceof Error ? error.message : String(error);
  return { type, message: `etcd could not be saved to ${folder}: ${why}. ${advice}`, details: { awsCode } };
}

/** Returns why old snapshots stay, if they do. That never fails a snapshot. */
async function tidy(
  session: ClusterSession,
  newest: StoredSnapshot,
  sparing?: string,
): Promise<{ warning: string; lasting?: string } | undefined> {
  // A restore may need any of them. One may have begun during the upload.
  if (isRestoring(await readCluster(session))) return undefined;
  try {
    await removeSurplus(session, newest, sparing);
    return undefined;
  } catch (error) {
    if (!(error instanceof AwsError)) throw error;
    const warning = `old snapshots in ${folderOf(session.cluster)} could not be deleted: ${error.brief}`;
    return { warning, lasting: error.isTransient ? undefined : error.brief };
  }
}
