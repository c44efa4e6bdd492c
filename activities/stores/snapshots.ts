import { createHash } from 'node:crypto';
import type { Readable } from 'node:stream';
import { GetObjectCommand, paginateListObjectsV2 } from '@aws-sdk/client-s3';
import { z } from 'zod';
import { RequestError } from '../../contract/core/failures.js';
import type { Cluster } from '../../contract/schemas/cluster.js';
import { type Snapshot, snapshotSchema } from '../../contract/schemas/snapshots.js';
import { failure } from '../../model/failure.js';
import { AwsError, ignoring } from '../aws/errors.js';
import type { Aws } from '../aws/sessions.js';

// A snapshot is two objects in its cluster's folder: `<id>.db` is etcd's own file, and `<id>.json` says what is known of it.
// The second is written once the first has been checked, and only then does it count. Ids sort by age.

/** This format outlives releases: add to it, and change nothing. */
const storedSnapshotSchema = snapshotSchema.extend({
  cluster: z.string(),
  endpoint: z.string(),
  /** The hash by which a joining machine knows the cluster's authority. */
  authority: z.string(),
  etcdVersion: z.string(),
});

export type StoredSnapshot = z.infer<typeof storedSnapshotSchema>;

export function asSnapshot(stored: StoredSnapshot): Snapshot {
  return snapshotSchema.parse(stored);
}

export function folderOf({ name, snapshots }: Cluster): string {
  if (!snapshots) throw RequestError.at('cluster.snapshots', 'is not set, so there is no place for snapshots');
  return `${snapshots.s3Uri.replace(/\/+$/, '')}/${name}/`;
}

export function objectAt(s3Uri: string): { Bucket: string; Key: string } {
  const [, Bucket = '', Key = ''] = /^s3:\/\/([^/]+)\/(.*)$/.exec(s3Uri) ?? [];
  return { Bucket, Key };
}

export function recordBeside(s3Uri: string): string {
  return s3Uri.replace(/(\.db)?$/, '.json');
}

/** The address of every object in the cluster's folder. */
export async function listFolder({ clients }: Aws, cluster: Cluster): Promise<string[]> {
  const { Bucket, Key: Prefix } = objectAt(folderOf(cluster));
  const objects: string[] = [];
  const pages = paginateListObjectsV2({ client: clients.s3 }, { Bucket, Prefix, Delimiter: '/' });
  for await (const { Contents = [] } of pages) objects.push(...Contents.map(({ Key = '' }) => `s3://${Bucket}/${Key}`));
  return objects;
}

/** The addresses of the files of the cluster's snapshots that count, newest first. */
export async function listSnapshotFiles(aws: Aws, cluster: Cluster): Promise<string[]> {
  const records = (await listFolder(aws, cluster)).filter((object) => object.endsWith('.json'));
  return records
    .map((record) => record.replace(/json$/, 'db'))
    .sort()
    .reverse();
}

/** What is kept beside the file at `s3Uri`, if anything. The two may have been copied there from elsewhere. */
export async function readSnapshot({ clients }: Aws, s3Uri: string): Promise<StoredSnapshot | undefined> {
  const beside = recordBeside(s3Uri);
  const object = await clients.s3.send(new GetObjectCommand(objectAt(beside))).catch(ignoring('NoSuchKey'));
  if (!object) return undefined;
  const chunks: Buffer[] = [];
  await readBody(object.Body as Readable, (chunk) => chunks.push(chunk));
  try {
    return { ...storedSnapshotSchema.parse(JSON.parse(Buffer.concat(chunks).toString())), s3Uri };
  } catch {
    throw failure('InvalidRequest', `${beside} does not describe a snapshot: it is cut short or altered.`);
  }
}

/** Reads the whole file, and says what is wrong with it, if anything. */
export async function findDamage(
  { clients }: Aws,
  { s3Uri, bytes, sha256 }: Pick<Snapshot, 's3Uri' | 'bytes' | 'sha256'>,
): Promise<string | undefined> {
  const object = await clients.s3.send(new GetObjectCommand(objectAt(s3Uri))).catch(ignoring('NoSuchKey'));
  if (!object) return 'its file is missing';
  const body = object.Body as Readable;
  if (object.ContentLength !== bytes) {
    body.destroy();
    return `its file has ${object.ContentLength ?? 0} bytes, and had ${bytes} when it was saved`;
  }
  const hash = createHash('sha256');
  await readBody(body, (chunk) => hash.update(chunk));
  return hash.digest('hex') === sha256 ? undefined : 'its file has been altered since it was saved';
}

const LONGEST_SILENCE_MS = 30_000;

/** The SDK's timeout ends with the reply's headers. */
async function readBody(body: Readable, take: (chunk: Buffer) => unknown): Promise<void> {
  const silence = setTimeout(() => body.destroy(new Error('S3 stopped sending')), LONGEST_SILENCE_MS);
  try {
    for await (const chunk of body) {
      silence.refresh();
      take(chunk as Buffer);
    }
  } catch (error) {
    throw AwsError.from(error, 's3:GetObject');
  } finally {
    clearTimeout(silence);
  }
}
