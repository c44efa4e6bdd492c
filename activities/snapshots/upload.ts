import {
  AbortMultipartUploadCommand,
  type CompletedPart,
  CompleteMultipartUploadCommand,
  CreateMultipartUploadCommand,
  PutObjectCommand,
  UploadPartCommand,
} from '@aws-sdk/client-s3';
import type { Cluster } from '../../contract/schemas/cluster.js';
import { onBehalfOfAll } from '../aws/calls.js';
import type { ClusterSession } from '../engine.js';
import { keepTrying } from '../runtime/waiting.js';
import { objectAt, recordBeside, type StoredSnapshot } from '../stores/snapshots.js';

const PART_BYTES = 8 * 2 ** 20;

/** One bad reply must not cost a whole upload. */
const A_FEW_TRIES = { deadline: Infinity, maxErrors: 3 };

/** With no key, S3 encrypts as the bucket says. To name SSE-S3 would overrule a bucket that has a key of its own. */
function encryptionOf({ snapshots }: Cluster): { ServerSideEncryption?: 'aws:kms'; SSEKMSKeyId?: string } {
  return snapshots?.kmsKeyId ? { ServerSideEncryption: 'aws:kms', SSEKMSKeyId: snapshots.kmsKeyId } : {};
}

/** Streams to S3, with one part in memory. If `chunks` throws, no object appears. */
export async function uploadFile(
  { engine, aws, cluster }: ClusterSession,
  s3Uri: string,
  chunks: AsyncIterable<Buffer>,
): Promise<void> {
  const checked = { ...objectAt(s3Uri), ChecksumAlgorithm: 'CRC32' } as const;
  const { UploadId } = await aws.clients.s3.send(
    new CreateMultipartUploadCommand({ ...checked, ...encryptionOf(cluster) }),
  );
  const upload = { ...objectAt(s3Uri), UploadId };
  try {
    const Parts: CompletedPart[] = [];
    for await (const Body of inParts(chunks)) {
      const PartNumber = Parts.length + 1;
      const { ETag, ChecksumCRC32 } = await keepTrying(engine, A_FEW_TRIES, () =>
        aws.clients.s3.send(new UploadPartCommand({ ...checked, UploadId, PartNumber, Body })),
      );
      Parts.push({ PartNumber, ETag, ChecksumCRC32 });
    }
    await aws.clients.s3.send(new CompleteMultipartUploadCommand({ ...upload, MultipartUpload: { Parts } }));
  } catch (error) {
    // A cancel must not withdraw this call. If it fails, a later snapshot removes the upload.
    await onBehalfOfAll(() => aws.clients.s3.send(new AbortMultipartUploadCommand(upload))).catch(() => undefined);
    throw error;
  }
}

/** Each part is valid until the next is asked for, since they share one buffer. */
async function* inParts(chunks: AsyncIterable<Buffer>): AsyncGenerator<Buffer> {
  const part = Buffer.allocUnsafe(PART_BYTES);
  let filled = 0;
  for await (const chunk of chunks) {
    for (let taken = 0; taken < chunk.length;) {
      const copied = chunk.copy(part, filled, taken);
      taken += copied;
      filled = (filled + copied) % PART_BYTES;
      if (filled === 0) yield part;
    }
  }
  if (filled > 0) yield part.subarray(0, filled);
}

/** Makes the snapshot count. */
export async function uploadRecord({ engine, aws, cluster }: ClusterSession, snapshot: StoredSnapshot): Promise<void> {
  const object = {
    ...objectAt(recordBeside(snapshot.s3Uri)),
    ...encryptionOf(cluster),
    ContentType: 'application/json',
  };
  const Body = JSON.stringify(snapshot, undefined, 2);
  await keepTrying(engine, A_FEW_TRIES, () => aws.clients.s3.send(new PutObjectCommand({ ...object, Body })));
}
