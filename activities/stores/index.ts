import type { SecretStore } from '../../contract/stores.js';
import type { ChunkStore } from './chunk-store.js';
import { parameterStore } from './parameter-store.js';
import { secretsManager } from './secrets-manager.js';

export const CHUNK_STORES: Record<SecretStore, ChunkStore> = {
  'secrets-manager': secretsManager,
  'ssm-parameter-store': parameterStore,
};
