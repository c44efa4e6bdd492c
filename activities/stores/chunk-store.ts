import pLimit from 'p-limit';
import type { SecretStore } from '../../contract/bootstrap.js';
import type { Tags } from '../../contract/core/ec2.js';
import type { StoredChunks } from '../../model/resources.js';
import type { Aws } from '../aws/sessions.js';
import type { Remover } from '../runtime/remover.js';

/** A store that holds bootstrap data in chunks, for the fetcher to join. */
export interface ChunkStore {
  id: SecretStore;
  kind: StoredChunks['kind'];
  /** Succeeds if the chunk is already there. */
  put(aws: Aws, name: string, chunk: Buffer, tags: Tags): Promise<void>;
  remover: Remover<StoredChunks>;
  /** Returns the names of the stored chunks that start with the prefix. */
  list(aws: Aws, prefix: string): Promise<string[]>;
  endpoint(aws: Aws): Promise<string>;
}

const CONCURRENT_CALLS = 8;

/** Tries every item whatever happens to the others, and leaves no call in flight. Then throws the first error. */
export async function tryEach<T>(items: T[], work: (item: T) => Promise<void>): Promise<void> {
  const limit = pLimit(CONCURRENT_CALLS);
  const results = await Promise.allSettled(items.map((item) => limit(work, item)));
  const failed = results.find((result) => result.status === 'rejected');
  if (failed) throw failed.reason;
}
