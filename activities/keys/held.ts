import { type ClusterKeys, clusterKeysSchema } from '../../contract/schemas/kubernetes.js';
import type { HeldKeys } from '../../model/cluster.js';
import { failure } from '../../model/failure.js';
import { SharedResults } from '../aws/shared-results.js';
import type { ClusterSession } from '../engine.js';
import { readCluster } from '../records/cluster.js';
import { openPart } from '../runtime/sealed-parts.js';
import { readKeysSecret } from './secret.js';

export interface OpenKeys {
  /** Tells these keys from any others. */
  id: string;
  keys: ClusterKeys;
  endpoint: string;
}

const opened = new SharedResults({ max: 100, ttlMs: 60_000 });

/** The keys that the cluster's record holds or points to, if any. */
async function heldKeys(session: ClusterSession): Promise<OpenKeys | undefined> {
  const { keys } = await readCluster(session);
  return keys && openKeys(session, keys);
}

export async function requireKeys(session: ClusterSession): Promise<OpenKeys> {
  const held = await heldKeys(session);
  if (held) return held;
  const message = `Millwright does not hold the keys of cluster ${session.cluster.name}. Apply the files that describe it first.`;
  throw failure('Conflict', message);
}

export async function openKeys({ engine, aws, cluster }: ClusterSession, held: HeldKeys): Promise<OpenKeys> {
  const id = 'sealed' in held ? held.sealed.slice(-64) : held.secretVersion;
  const keys = await opened.get([aws.account, aws.region, cluster.name, id], async () => {
    if ('sealed' in held) return openPart(engine, 'keys', held.sealed);
    return clusterKeysSchema.parse(await readKeysSecret(aws, cluster, held.secretVersion));
  });
  return { id, keys, endpoint: held.endpoint };
}
