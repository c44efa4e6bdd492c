import { randomBytes } from 'node:crypto';
import { ListObjectsV2Command, PutObjectCommand } from '@aws-sdk/client-s3';
import type { Cluster } from '../../contract/schemas/cluster.js';
import type { StoredObject } from '../../model/resources.js';
import { isAws } from '../aws/errors.js';
import { deleteAllVersions, presign } from '../stores/s3.js';
import { folderOf, objectAt } from '../stores/snapshots.js';
import { type CheckResult, explain, failed, type Inspection, ok, tryBriefly, warning } from './checklist.js';
import { statusOfUrl } from './urls.js';

/** Does with a few random bytes what is done with a snapshot. `name` has no ending, so nothing takes it for one. */
export async function probeSnapshotFolder(
  inspection: Inspection,
  cluster: Cluster,
  name: string,
): Promise<CheckResult> {
  const { list, aws } = inspection;
  const folder = folderOf(cluster);
  const { Bucket, Key: Prefix } = objectAt(folder);
  const Key = Prefix + name;
  const SSEKMSKeyId = cluster.snapshots?.kmsKeyId;
  const encryption = SSEKMSKeyId ? { ServerSideEncryption: 'aws:kms' as const, SSEKMSKeyId } : {};
  try {
    await aws.clients.s3.send(new ListObjectsV2Command({ Bucket, Prefix, MaxKeys: 1 }));
    await aws.clients.s3.send(new PutObjectCommand({ Bucket, Key, Body: randomBytes(32), ...encryption }));
  } catch (error) {
    return refusalFor(error, aws.region);
  }

  // Once the probe is there, nothing may throw: the whole check would be tried again, or end with no delete.
  const read = await tryBriefly(list.engine, () =>
    checkReaders(inspection, { kind: 'object', bucket: Bucket, key: Key }),
  ).catch((error: unknown) => failed(explain(error)));
  await list.runPerKey('snapshots', folder, 'cleanup', () =>
    tryBriefly(list.engine, () => deleteAllVersions(aws, { Bucket, Key })).then(
      () => ok(undefined),
      (error: unknown) => warning(`the probe ${name} stays, and so would old snapshots. ${explain(error)}`),
    ),
  );
  return read;
}

function refusalFor(error: unknown, region: string): CheckResult {
  if (isAws(error, 'NoSuchBucket')) return failed('the bucket does not exist, and Millwright does not make this one.');
  if (isAws(error, 'PermanentRedirect')) return failed(`it is not in ${region}. Use a bucket in the cluster's region.`);
  if (!isAws(error, 'denied')) throw error;
  const advice = "Check the bucket's name and policy, and give the worker what `millwright iam-policy` prints.";
  return failed(`no snapshot could be saved. ${error.message}. ${advice}`);
}

/** The worker must be able to read it, and a stranger must not. Asking as one takes no permission. */
async function checkReaders(inspection: Inspection, object: StoredObject): Promise<CheckResult> {
  const url = await presign(inspection.aws, object, 60_000);
  const status = await statusOfUrl(inspection, url);
  if (status !== 200)
    return failed(
      `reading the probe back got HTTP ${status}. The worker needs s3:GetObject, and kms:Decrypt on the key.`,
    );
  if ((await statusOfUrl(inspection, url.replace(/\?.*/, ''))) === 200)
    return warning(
      "anyone may read there, and a snapshot holds the cluster's Secrets. Block the bucket's public access.",
    );
  return ok('a probe was written and read back, and is not public');
}
