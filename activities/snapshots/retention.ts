import { AbortMultipartUploadCommand, ListMultipartUploadsCommand } from '@aws-sdk/client-s3';
import { DEFAULT_KEEP, LONGEST_SAVE_MS, SCHEDULED } from '../../model/snapshots.js';
import { ignoring } from '../aws/errors.js';
import type { Aws } from '../aws/sessions.js';
import type { ClusterSession } from '../engine.js';
import { tryEach } from '../stores/chunk-store.js';
import { deleteAllVersions } from '../stores/s3.js';
import { folderOf, listFolder, objectAt, recordBeside, type StoredSnapshot } from '../stores/snapshots.js';
import { beginningOf } from './ids.js';
import { readSnapshots } from './list.js';

/** Removes the snapshots that `newest` has made surplus, and what earlier tries have left. */
export async function removeSurplus(session: ClusterSession, newest: StoredSnapshot, sparing?: string): Promise<void> {
  const { aws, cluster } = session;
  const { snapshots } = await readSnapshots(session);
  // Those of another authority are a former cluster's, and all that is left of it.
  const own = snapshots.filter(({ authority }) => authority === newest.authority);
  const keep = cluster.snapshots?.keep ?? DEFAULT_KEEP;
  // Only the schedule's push out the schedule's, so an upgrade that is tried again and again costs no history.
  const kept = [newest, ...own.slice(0, keep), ...own.filter(({ reason }) => reason === SCHEDULED).slice(0, keep)];
  const spared = new Set([sparing, ...kept.map(({ s3Uri }) => s3Uri)]);
  const surplus = own.map(({ s3Uri }) => s3Uri).filter((file) => !spared.has(file));

  const objects = new Set(await listFolder(aws, cluster));
  const orphans = [...objects].filter(
    (file) => isGivenUp(file) && !objects.has(recordBeside(file)) && !spared.has(file),
  );
  await tryEach([...surplus, ...orphans], async (file) => {
    // It stops counting before its file goes.
    if (objects.has(recordBeside(file))) await deleteAllVersions(aws, objectAt(recordBeside(file)));
    await deleteAllVersions(aws, objectAt(file));
  });
  await abortUploads(aws, folderOf(cluster));
}

/** Another worker may still be at work on a younger one. */
function isGivenUp(file: string): boolean {
  return Date.now() - beginningOf(file) > 2 * LONGEST_SAVE_MS;
}

/** One page will do, since the next snapshot goes on. */
async function abortUploads({ clients }: Aws, folder: string): Promise<void> {
  const { Bucket, Key: Prefix } = objectAt(folder);
  const { Uploads = [] } = await clients.s3.send(new ListMultipartUploadsCommand({ Bucket, Prefix }));
  const abandoned = Uploads.filter(({ Key = '' }) => isGivenUp(Key));
  await tryEach(abandoned, async ({ Key, UploadId }) => {
    await clients.s3.send(new AbortMultipartUploadCommand({ Bucket, Key, UploadId })).catch(ignoring('NoSuchUpload'));
  });
}
