import { Context } from '@temporalio/activity';
import { splitIntoChunks } from '../../bootstrap/chunks.js';
import { descriptiveTags, ROLE_TAG } from '../../contract/core/ec2.js';
import { asFailure } from '../../model/failure.js';
import type { Sent } from '../../model/messages.js';
import type { AcceptedCreate } from '../../model/requests.js';
import { resourceIds, type StoredChunks, type StoredData, type StoredObject } from '../../model/resources.js';
import { clientToken, ownerTags } from '../../model/tags.js';
import { AwsError, failureFor, isAws } from '../aws/errors.js';
import type { Aws } from '../aws/sessions.js';
import { portableTags } from '../aws/tags.js';
import { ensureBucket, forgetBucket } from '../bucket/lifecycle.js';
import type { Engine } from '../engine.js';
import { toTemporalFailure } from '../runtime/failures.js';
import { isFirstAttempt, keepTrying, NotYet } from '../runtime/waiting.js';
import { tryEach } from '../stores/chunk-store.js';
import { storeHolding } from '../stores/index.js';
import { putObject } from '../stores/s3.js';
import { loadPayload } from './payload.js';

/** `refused` means that nothing at all was stored, so a rollback has no store to call. Other errors are thrown. */
export async function uploadBootstrapData(
  engine: Engine,
  request: AcceptedCreate,
  target: StoredData,
  dataDigest: string,
): Promise<Sent<null>> {
  const aws = await engine.aws.open(request.cluster);
  const { data } = await loadPayload(engine, request.source, dataDigest);
  const writes = new WriteLog();
  try {
    await keepTrying(engine, { deadline: Infinity }, () =>
      target.kind === 'object'
        ? storeObject(engine, aws, request, target, data, writes)
        : storeChunks(aws, request, target, data, writes),
    );
    return { outcome: 'made', value: null };
  } catch (error) {
    if (!isFirstAttempt() || writes.mayHaveStored) throw error;
    if (error instanceof AwsError)
      return {
        outcome: 'refused',
        refusal: failureFor(error, target.kind === 'object' ? 'cluster.s3Bucket' : 'bootstrap'),
      };
    const refusal = asFailure(toTemporalFailure(error));
    if (refusal) return { outcome: 'refused', refusal };
    if (Context.current().cancellationDetails?.cancelRequested) return { outcome: 'not-sent' };
    throw error;
  }
}

class WriteLog {
  mayHaveStored = false;
  private readonly done = new Set<string>();

  async once(name: string, write: () => Promise<void>): Promise<void> {
    if (this.done.has(name)) return;
    await write().catch((error: unknown) => {
      this.mayHaveStored ||= isAws(error, 'unknown');
      throw error;
    });
    this.mayHaveStored = true;
    this.done.add(name);
  }
}

async function storeObject(
  engine: Engine,
  aws: Aws,
  { cluster }: AcceptedCreate,
  object: StoredObject,
  data: Buffer,
  writes: WriteLog,
): Promise<void> {
  await ensureBucket(engine, aws, cluster);
  try {
    await writes.once(object.key, () => putObject(aws, object, data, cluster.s3Bucket?.kmsKeyId));
  } catch (error) {
    if (!isAws(error, 'NoSuchBucket')) throw error;
    forgetBucket(aws, cluster);
    throw new NotYet('the bucket has been deleted since it was last seen', 100);
  }
}

async function storeChunks(
  aws: Aws,
  request: AcceptedCreate,
  target: StoredChunks,
  data: Buffer,
  writes: WriteLog,
): Promise<void> {
  const store = storeHolding(target);
  const names = resourceIds(target);
  const tags = {
    ...portableTags(descriptiveTags(request.cluster, request)),
    // The instances' policies go by this one, so the user's tags may not replace it.
    [ROLE_TAG]: request.role,
    ...ownerTags(request.cluster.name, request.name, clientToken(request.incarnation, 'data')),
  };
  const chunks = splitIntoChunks(store.id, data).map((chunk, index) => ({ chunk, name: names[index] ?? '' }));
  await tryEach(chunks, ({ name, chunk }) => writes.once(name, () => store.put(aws, name, chunk, tags)));
}
