import { caCertHashOf } from '../../bootstrap/kubeadm/keys.js';
import { RequestError } from '../../contract/core/failures.js';
import { namesOf } from '../../contract/core/lists.js';
import type { Desired, RequestOf } from '../../contract/schemas/requests.js';
import type { Snapshot } from '../../contract/schemas/snapshots.js';
import { versionNumbers } from '../../contract/spec.js';
import { isEtcdOlder } from '../../kubernetes/etcd-versions.js';
import type { HeldKeys } from '../../model/cluster.js';
import { failure } from '../../model/failure.js';
import { disownedMessage, isDisowned } from '../../model/instance.js';
import type { AcceptedCreate } from '../../model/requests.js';
import { keysSecretName } from '../../model/stored-names.js';
import { sharesInterfaces } from '../../planning/changes.js';
import { protectedMessage } from '../../planning/removal-preflight.js';
import { protectionOf } from '../ec2/protection.js';
import type { ClusterSession } from '../engine.js';
import { type OpenKeys, openKeys } from '../keys/held.js';
import { findKeysSecret } from '../keys/secret.js';
import { openKubeadmSpec } from '../runtime/kubeadm-facts.js';
import { recordedRequest, recordedSealedParts } from '../runtime/recorded-input.js';
import { currentWorkflow } from '../runtime/waiting.js';
import { folderOf, listSnapshotFiles, readSnapshot, type StoredSnapshot } from '../stores/snapshots.js';
import { masterInstancesIn } from '../surveys/restore.js';
import type { Survey } from '../surveys/survey.js';

// What a restore makes sure of before it touches anything.

export async function findSnapshot({ aws, cluster }: ClusterSession, idOrUri?: string): Promise<StoredSnapshot> {
  const named = idOrUri?.startsWith('s3://') ? idOrUri : idOrUri && `${folderOf(cluster)}${idOrUri}.db`;
  const s3Uri = named ?? (await listSnapshotFiles(aws, cluster))[0];
  const snapshot = s3Uri && (await readSnapshot(aws, s3Uri));
  if (snapshot) return snapshot;
  const problem = s3Uri ? `${s3Uri} is none, or has no .json file beside it` : `there is none in ${folderOf(cluster)}`;
  throw RequestError.at('snapshot', `${problem}. \`millwright snapshots\` lists them`);
}

/** The keys in the files, or else those that the engine holds. A restore never makes any. */
export async function findKeys(
  session: ClusterSession,
  { ledger }: Survey,
): Promise<{ held: HeldKeys; opened: OpenKeys }> {
  const { engine, aws, cluster } = session;
  const { endpoint = '' } = cluster.kubernetes ?? {};
  const { keys: sealed } = await recordedSealedParts(engine, currentWorkflow());
  const known = sealed ? { sealed } : ledger.keys;
  const secret = known ? undefined : await findKeysSecret(aws, cluster);
  const source = known ?? (secret && { secretVersion: secret.version });
  if (!source)
    throw failure(
      'Conflict',
      `The keys of cluster ${cluster.name} are missing, and a snapshot holds none: there is no secret ${keysSecretName(cluster.name)}. Put the cluster's four Secrets in the files.`,
    );
  const held = { ...source, endpoint };
  return { held, opened: await openKeys(session, held) };
}

/** Fails unless the snapshot is of this very cluster. */
export function checkOrigin({ cluster }: ClusterSession, snapshot: StoredSnapshot, { keys, endpoint }: OpenKeys): void {
  const problem =
    snapshot.cluster !== cluster.name
      ? `is of cluster ${snapshot.cluster}, and the files describe ${cluster.name}`
      : snapshot.authority !== caCertHashOf(keys)
        ? `is of another cluster of this name: its certificate authority is not the one in the keys. Name another snapshot, or put that cluster's four Secrets in the files`
        : snapshot.endpoint.toLowerCase() !== endpoint.toLowerCase()
          ? `is of a cluster at ${snapshot.endpoint}, which its nodes and add-ons still call. Give the files that endpoint in place of ${endpoint}`
          : undefined;
  if (problem) throw RequestError.at('snapshot', `${snapshot.id} ${problem}`);
}

/** Fails unless the request's masters can be made from a snapshot. */
export function checkCovered({ cluster, machines = [] }: RequestOf<'restoreCluster'>): void {
  const masters = machines.filter(({ role }) => role === 'control-plane');
  const others = masters.filter((master) => !('kubeadm' in master));
  if (masters.length === 0) throw RequestError.at('machines', 'has no control-plane machine to restore onto');
  if (others.length > 0 || !cluster.kubernetes?.endpoint)
    throw failure(
      'InvalidRequest',
      `A restore makes masters from a KubeadmConfigSpec and the cluster's endpoint, and ${namesOf(others.length > 0 ? others : masters)} would not be made so. Leave out their own bootstrap data, and any adopt.`,
    );
}

/** Fails unless the master's kubeadm and etcd can run the snapshot's data. */
export async function checkVersions(
  { engine }: ClusterSession,
  { name, source, kubernetesVersion = '' }: AcceptedCreate,
  snapshot: StoredSnapshot,
): Promise<void> {
  const { bootstrap } = await recordedRequest(engine, source);
  const { etcd } =
    (bootstrap && (await openKubeadmSpec(engine, bootstrap, 'control-plane')))?.clusterConfiguration ?? {};
  const refuse = (why: string): never => {
    throw failure('InvalidRequest', `Machine ${name} cannot run snapshot ${snapshot.id}: ${why}.`);
  };
  if (etcd?.external) refuse('its etcd is external, and is restored by whoever runs that');
  if (versionNumbers(kubernetesVersion)[1] !== versionNumbers(snapshot.kubernetesVersion)[1])
    refuse(
      `the files ask for Kubernetes ${kubernetesVersion}. Put ${snapshot.kubernetesVersion} in the files, with an image that has it, and upgrade after the restore`,
    );
  if (isEtcdOlder(kubernetesVersion, etcd?.local?.imageTag, snapshot.etcdVersion))
    refuse(`its etcd would be older than the snapshot's. Set etcd.local.imageTag to ${snapshot.etcdVersion}-0`);
}

/** A kubelet must not be newer than its API server. */
export function checkNodeVersions({ machines = [], pools = [] }: Desired, { id, kubernetesVersion }: Snapshot): void {
  const minorOf = (version = ''): number => versionNumbers(version)[1];
  const newer = [...machines, ...pools].filter(
    (entry) => minorOf(entry.kubernetesVersion) > minorOf(kubernetesVersion),
  );
  if (newer.length > 0)
    throw failure(
      'InvalidRequest',
      `The nodes of ${namesOf(newer)} would be newer than the masters of snapshot ${id}. Put ${kubernetesVersion} in the files for them too.`,
    );
}

/** Why an old master could not be stopped now, or terminated at the end. */
export async function obstaclesToStopping(
  { aws, cluster }: ClusterSession,
  survey: Survey,
  former: string[],
  masters: AcceptedCreate[],
): Promise<string[]> {
  const obstacles = masterInstancesIn(survey)
    .filter(({ id }) => former.includes(id))
    .map(async (instance) => {
      const { id, state, marketType, facts } = instance;
      const name = facts?.machine ?? id;
      const byHand = `Save its disk if you need it, and terminate ${id}.`;
      if (isDisowned(instance, cluster.name)) return `The master's ${disownedMessage(id, cluster.name)}.`;
      if (marketType === 'Spot' && state !== 'stopped')
        return `Machine ${name} is a spot instance, which cannot be stopped. ${byHand}`;
      if (masters.some(({ spec }) => sharesInterfaces(spec, instance)))
        return `Machine ${name} holds networkInterfaces that a new master needs. ${byHand}`;
      const protection = await protectionOf(aws, { instanceId: id, state });
      return protection ? protectedMessage(name, protection) : [];
    });
  return (await Promise.all(obstacles)).flat();
}
