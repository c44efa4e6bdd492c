import { createHash } from 'node:crypto';
import type { KeyPair } from '../../bootstrap/kubeadm/keys.js';
import { plainLine } from '../../contract/core/workflows.js';
import { compareVersions } from '../../contract/spec.js';
import { type Api, describeError, SYSTEM } from '../../kubernetes/api.js';
import { withEtcdClient } from '../../kubernetes/etcd-client.js';
import { ofComponent, readKubeadmConfig, versionOf } from '../../kubernetes/kubeadm.js';
import { isReady } from '../../kubernetes/nodes.js';
import { failure } from '../../model/failure.js';
import { unsavable } from '../../model/snapshots.js';
import { AwsError } from '../aws/errors.js';
import { NotYet } from '../runtime/waiting.js';
import type { StoredSnapshot } from '../stores/snapshots.js';

// This file loads the Kubernetes client, so it is imported only when it is needed.

interface Source {
  cluster: string;
  api: Api;
  /** etcd's. */
  authority: KeyPair;
  signal: AbortSignal;
}

type Digest = Pick<StoredSnapshot, 'bytes' | 'sha256'>;

export type Copied = Digest & Pick<StoredSnapshot, 'takenAt' | 'revision' | 'etcdVersion' | 'kubernetesVersion'>;

const LONGEST_PROBLEM = 200;

/** Gives `store` the database of the first member that is up to date and sends it whole. Throws `NotYet` if none does. */
export async function copyEtcd(
  source: Source,
  store: (chunks: AsyncIterable<Buffer>) => Promise<void>,
): Promise<Copied> {
  const { cluster, api, signal } = source;
  const [kubeadm, { items }] = await Promise.all([
    readKubeadmConfig(api),
    api.core.listNamespacedPod({ namespace: SYSTEM, labelSelector: 'tier=control-plane' }),
  ]).catch((error: unknown) => {
    throw new NotYet(`the API at ${api.server} cannot be read: ${inBrief(error)}`);
  });
  if (!kubeadm) throw failure('Conflict', unsavable(cluster, 'kubeadm did not make it'));
  if (kubeadm.etcd?.external) throw failure('Conflict', unsavable(cluster, 'its etcd is external'));

  const apiServers = ofComponent(items, 'kube-apiserver');
  const running = apiServers.some(isReady) ? apiServers.filter(isReady) : apiServers;
  const kubernetesVersion =
    running.map(versionOf).filter(Boolean).sort(compareVersions).at(-1) ?? kubeadm.kubernetesVersion;

  const problems: string[] = [];
  for (const pod of ofComponent(items, 'etcd').sort((a, b) => Number(isReady(b)) - Number(isReady(a)))) {
    try {
      return await withEtcdClient(source, pod, async (etcd) => {
        const takenAt = new Date().toISOString();
        const { revision, version, isCorrupt } = await etcd.catchUp();
        if (isCorrupt) throw new Error('it has the alarm CORRUPT');
        const digest = { bytes: 0, sha256: '' };
        await store(checking(etcd.snapshot(), digest));
        return { ...digest, takenAt, revision, etcdVersion: version, kubernetesVersion };
      });
    } catch (error) {
      signal.throwIfAborted();
      if (error instanceof AwsError) throw error;
      problems.push(`${pod.metadata?.name ?? ''}: ${inBrief(error)}`);
    }
  }
  throw new NotYet(`no member of etcd gave a snapshot (${problems.join('; ') || 'the API lists no pod of etcd'})`);
}

/** Passes the chunks on, and fills in `digest`. It throws at the end unless the last chunk is the hash of all the others. */
async function* checking(chunks: AsyncIterable<Buffer>, digest: Digest): AsyncGenerator<Buffer> {
  const hash = createHash('sha256');
  let last: Buffer = Buffer.alloc(0);
  for await (const chunk of chunks) {
    hash.update(last);
    last = chunk;
    digest.bytes += chunk.length;
    yield chunk;
  }
  if (!hash.copy().digest().equals(last)) throw new Error('what it sent does not match its own hash');
  digest.sha256 = hash.update(last).digest('hex');
}

function inBrief(error: unknown): string {
  return plainLine(describeError(error), LONGEST_PROBLEM);
}
