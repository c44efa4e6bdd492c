import type { SecretStore } from '../../contract/bootstrap.js';
import type { StoredChunks } from '../../model/resources.js';
import type { Remover } from '../runtime/remover.js';
import type { ChunkStore } from './chunk-store.js';
import { parameterStore } from './parameter-store.js';
import { secretsManager } from './secrets-manager.js';

export const CHUNK_STORES: Record<SecretStore, ChunkStore> = {
  'secrets-manager': secretsManager,
  'ssm-parameter-store': parameterStore,
};

export function storeHolding({ kind }: StoredChunks): ChunkStore {
  const store = Object.values(CHUNK_STORES).find((each) => each.kind === kind);
  if (!store) throw new RangeError(`No store holds a ${kind}`);
  return store;
}

/** Removes chunks from whichever store holds them. */
export const chunksRemover: Remover<StoredChunks> = (context, chunks) => storeHolding(chunks).remover(context, chunks);
