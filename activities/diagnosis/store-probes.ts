import { randomBytes } from 'node:crypto';
import { Context } from '@temporalio/activity';
import { CHUNK_LIMITS } from '../../bootstrap/chunks.js';
import { type SecretStore, type Store, storeFor } from '../../contract/bootstrap.js';
import { descriptiveTags } from '../../contract/core/ec2.js';
import type { Cluster } from '../../contract/schemas/cluster.js';
import type { MachineEntry, Role } from '../../contract/schemas/requests.js';
import type { Check } from '../../contract/schemas/results.js';
import { isBestEffort, resourceIds, type StoredData, type StoredObject } from '../../model/resources.js';
import { type DataOwner, objectKey, secretPrefix } from '../../model/stored-names.js';
import { clientToken, ownerTags } from '../../model/tags.js';
import { ignoring, isAws } from '../aws/errors.js';
import { portableTags } from '../aws/tags.js';
import { ensureBucket, forgetBucket, removeBucket } from '../bucket/lifecycle.js';
import { bucketTags } from '../bucket/setup.js';
import type { Engine } from '../engine.js';
import type { Remover } from '../runtime/remover.js';
import { keepTrying } from '../runtime/waiting.js';
import { CHUNK_STORES } from '../stores/index.js';
import { objectRemover, presign, putObject } from '../stores/s3.js';
import { folderOf } from '../stores/snapshots.js';
import {
  Checklist,
  type CheckResult,
  explain,
  failed,
  ifDenied,
  type Inspection,
  ok,
  skipped,
  warning,
} from './checklist.js';
import { probeSnapshotFolder } from './snapshot-probe.js';
import { statusOfUrl } from './urls.js';

export interface Probes {
  stores: (Store | 'snapshots')[];
  role: Role;
  /** Recorded before any write, so that a retried probe still removes the bucket that its first try made. */
  isBucketAbsent: boolean;
}

const CLEANUP_MS = 30_000;

/** Decides which stores the request would use, and so which to probe. */
export async function planProbes(inspection: Inspection, cluster: Cluster, entries: MachineEntry[]): Promise<Probes> {
  const launched = entries.filter(({ adopt }) => !adopt);
  const used = new Set(launched.map(({ bootstrap, spec }) => storeFor(bootstrap?.format, spec)));
  // A machine that has no data yet may get an Ignition config, which goes to S3.
  if (entries.length === 0 || launched.some(({ bootstrap }) => !bootstrap)) used.add('s3');
  const bucket = used.has('s3') ? cluster.s3Bucket?.name : undefined;
  const isBucketAbsent = bucket === undefined ? undefined : await checkBucketIsAbsent(inspection, bucket);
  if (isBucketAbsent === undefined) used.delete('s3');
  if (entries.length === 0 && !bucket) {
    inspection.list.skip('store', 'the request has no machine or pool to say which store is used');
  }
  const stores: Probes['stores'] = [...used].filter((store) => store !== 'inline');
  if (cluster.snapshots) stores.push('snapshots');
  return { stores, role: launched[0]?.role ?? 'node', isBucketAbsent: isBucketAbsent ?? false };
}

/** Returns `undefined` if the bucket cannot be probed. */
function checkBucketIsAbsent({ list, aws }: Inspection, bucket: string): Promise<boolean | undefined> {
  return list.run('store', `s3://${bucket}`, async () => {
    try {
      return ok(undefined, (await bucketTags(aws, bucket)) === undefined);
    } catch (error) {
      if (isAws(error, 'denied')) return ok(undefined, false);
      if (!isAws(error, 'PermanentRedirect')) throw error;
      return failed(`it is not in ${aws.region}. Use a bucket in the cluster's region.`);
    }
  });
}

/** Writes random bytes to each store as a machine called `name` would, and removes them. */
export async function probeStores(
  engine: Engine,
  { cluster, name }: { cluster: Cluster; name: string },
  probes: Probes,
): Promise<Check[]> {
  const list = new Checklist(engine);
  const owner = { cluster: cluster.name, machine: name, incarnation: 'probe' };
  const open = async (): Promise<Inspection> => ({ list, aws: await engine.aws.open(cluster) });
  await Promise.all(
    probes.stores.map((store) => {
      if (store === 'snapshots')
        return list.run(store, folderOf(cluster), async () => probeSnapshotFolder(await open(), cluster, name));
      if (store === 's3')
        return list.run('store', `s3://${cluster.s3Bucket?.name ?? ''}`, async () =>
          probeBucket(await open(), cluster, owner, probes),
        );
      return list.run('store', store, async () => probeChunkStore(await open(), cluster, owner, store));
    }),
  );
  return list.results();
}

async function probeChunkStore(
  inspection: Inspection,
  cluster: Cluster,
  owner: DataOwner,
  id: SecretStore,
): Promise<CheckResult> {
  const store = CHUNK_STORES[id];
  const prefix = secretPrefix(id, owner);
  // A deleted secret's name cannot be reused at once, so each attempt writes its chunk under a new index.
  const { attempt } = Context.current().info;
  const fullChunk = randomBytes(CHUNK_LIMITS[id].bytes);
  const tags = {
    ...portableTags(descriptiveTags(cluster)),
    ...ownerTags(owner.cluster, owner.machine, clientToken(owner.incarnation, 'data')),
  };
  const before = { kind: store.kind, prefix, count: attempt };
  return writeAndRemove(inspection, cluster, [before, { ...before, count: attempt + 1 }], store.remover, async () => {
    await store.put(inspection.aws, `${prefix}/${attempt}`, fullChunk, tags);
    return ok(`a probe of ${fullChunk.length} bytes was written and removed`);
  });
}

async function probeBucket(
  inspection: Inspection,
  cluster: Cluster,
  owner: DataOwner,
  { role, isBucketAbsent }: Probes,
): Promise<CheckResult> {
  const { list, aws } = inspection;
  const { name: bucket = '', kmsKeyId, presignedURLDuration } = cluster.s3Bucket ?? {};
  const object: StoredObject = { kind: 'object', bucket, key: objectKey(role, owner) };
  const probe = (): Promise<CheckResult> =>
    writeAndRemove(inspection, cluster, [object, object], objectRemover, async () => {
      await putObject(aws, object, randomBytes(32), kmsKeyId);
      return presignedURLDuration ? readByUrl(inspection, object) : ok('a probe was written and removed');
    });
  if (!isBucketAbsent) return probe();
  if (isBestEffort(cluster, 'bucket')) {
    return skipped('it does not exist yet, and with best-effort deletes one that was made for a probe might stay');
  }

  try {
    forgetBucket(aws, cluster);
    await ensureBucket(list.engine, aws, cluster);
    return await probe();
  } finally {
    await list.runPerKey('store', `s3://${bucket}`, 'cleanup', () => removeProbeBucket(list.engine, cluster, bucket));
  }
}

async function removeProbeBucket(engine: Engine, cluster: Cluster, bucket: string): Promise<CheckResult> {
  const [entry] = (await removeBucket(engine, { cluster }, bucket, CLEANUP_MS)).entries;
  if (entry?.outcome === 'deleted') return ok('it did not exist, so it was made for the probe and removed again');
  if (entry?.outcome !== 'left-behind') return ok(undefined);
  return warning(`it was made for the probe, and stays: ${entry.reason ?? ''}. A create will use it.`);
}

/** Reads the object as a booting machine would: with a presigned URL and no credentials. */
async function readByUrl(inspection: Inspection, object: StoredObject): Promise<CheckResult> {
  const status = await statusOfUrl(inspection, await presign(inspection.aws, object, 60_000));
  return status === 200
    ? ok('a probe was written, read through a presigned URL and removed')
    : failed(
        `a presigned URL got HTTP ${status}. It reads as the worker, which needs s3:GetObject, and ` +
          "kms:Decrypt on the bucket's key.",
      );
}

/** `data` is what `write` stores. `before` names data that does not exist, and is deleted to test the permission. */
async function writeAndRemove<Data extends StoredData>(
  { list: { engine }, aws }: Inspection,
  cluster: Cluster,
  [before, data]: [Data, Data],
  remover: Remover<Data>,
  write: () => Promise<CheckResult>,
): Promise<CheckResult> {
  const remove = (what: Data): Promise<unknown> =>
    remover({ aws, settings: engine.settings, force: false, parts: new Map() }, what)().catch(ignoring('not-found'));

  // The delete is tested first, because a probe that cannot be deleted would stay.
  const judge = isBestEffort(cluster, data.kind) ? skipped : failed;
  const refusal = await remove(before).then(
    () => undefined,
    ifDenied(judge, 'the worker may not delete there, so no probe was written. '),
  );
  if (refusal) return refusal;

  const written = await write().catch((error: unknown) => failed(explain(error)));
  try {
    await keepTrying(engine, { deadline: Date.now() + CLEANUP_MS }, () => remove(data));
    return written;
  } catch (error) {
    Context.current().cancellationSignal.throwIfAborted();
    return failed(`the probe ${resourceIds(data).join(', ')} may still be there: remove it. ${explain(error)}`);
  }
}
