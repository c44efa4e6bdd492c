import { uniqueBy } from '../../contract/core/lists.js';
import type { Allocation, StoredData, StoredObject } from '../../model/resources.js';
import {
  clusterSecretPrefix,
  type DataOwner,
  parseChunkName,
  parseObjectKey,
  secretPrefix,
} from '../../model/stored-names.js';
import { readOwner, TAG } from '../../model/tags.js';
import { ignoring } from '../aws/errors.js';
import type { Aws } from '../aws/sessions.js';
import { tagFilter } from '../aws/tags.js';
import { addresses } from '../ec2/addresses.js';
import type { AllocationKind } from '../ec2/allocations.js';
import { hosts } from '../ec2/hosts.js';
import type { ChunkStore } from '../stores/chunk-store.js';
import { CHUNK_STORES } from '../stores/index.js';
import { listVersions } from '../stores/s3.js';

export interface Found {
  owner: DataOwner;
  resource: StoredData | Allocation;
}

/** One place in which a cluster's resources may lie. */
export interface Search {
  kind: Found['resource']['kind'];
  /** How a report names what could not be searched. */
  id: string;
  run: () => Promise<Found[]>;
}

export function searchesFor(aws: Aws, cluster: string, buckets: string[]): Search[] {
  return [
    ...buckets.map((bucket) => bucketSearch(aws, cluster, bucket)),
    ...Object.values(CHUNK_STORES).map((store) => chunkSearch(aws, cluster, store)),
    allocationSearch(aws, cluster, 'address', addresses),
    allocationSearch(aws, cluster, 'host', hosts),
  ];
}

export async function listObjects(aws: Aws, cluster: string, bucket: string): Promise<StoredObject[]> {
  const listings = ['control-plane/', 'node/'].map((prefix) =>
    listVersions(aws, bucket, prefix).catch(ignoring('not-found')),
  );
  const keys = (await Promise.all(listings)).flatMap((versions = []) => versions.map(({ key }) => key));
  return [...new Set(keys)]
    .filter((key) => parseObjectKey(key)?.cluster === cluster)
    .map((key) => ({ kind: 'object', bucket, key }));
}

function bucketSearch(aws: Aws, cluster: string, bucket: string): Search {
  const run = async (): Promise<Found[]> =>
    (await listObjects(aws, cluster, bucket)).flatMap((resource) => {
      const owner = parseObjectKey(resource.key);
      return owner ? [{ owner, resource }] : [];
    });
  return { kind: 'object', id: `s3://${bucket}/`, run };
}

function chunkSearch(aws: Aws, cluster: string, store: ChunkStore): Search {
  const id = clusterSecretPrefix(store.id, cluster);
  const run = async (): Promise<Found[]> => {
    const chunks = (await store.list(aws, id)).flatMap((name) => parseChunkName(store.id, name) ?? []);
    const inOrder = chunks.filter((chunk) => chunk.cluster === cluster).sort((a, b) => a.index - b.index);
    return uniqueBy(inOrder, (chunk) => secretPrefix(store.id, chunk)).map(({ index: last, ...owner }) => ({
      owner,
      resource: { kind: store.kind, prefix: secretPrefix(store.id, owner), count: last + 1 },
    }));
  };
  return { kind: store.kind, id, run };
}

function allocationSearch(aws: Aws, cluster: string, kind: Allocation['kind'], allocations: AllocationKind): Search {
  const run = async (): Promise<Found[]> =>
    (await allocations.search(aws, [tagFilter(TAG.cluster, cluster)])).flatMap(({ id, tags }) => {
      const owner = readOwner(tags);
      return owner?.cluster === cluster ? [{ owner, resource: { kind, id, token: owner.token } }] : [];
    });
  return { kind, id: `tag:${TAG.cluster}=${cluster}`, run };
}
