import { Context } from '@temporalio/activity';
import { caCertHashOf, generateClusterKeys, type KeyOptions } from '../../bootstrap/kubeadm/keys.js';
import { keepsKeysInSecretsManager } from '../../contract/bootstrap.js';
import type { Desired, MachineEntry, MachineRequest } from '../../contract/schemas/requests.js';
import type { HeldKeys } from '../../model/cluster.js';
import { failure } from '../../model/failure.js';
import { keysSecretName } from '../../model/stored-names.js';
import { ignoring } from '../aws/errors.js';
import type { ClusterSession } from '../engine.js';
import { openKeys } from '../keys/held.js';
import { findKeysSecret, type KeysSecret, storeKeys } from '../keys/secret.js';
import { amendCluster } from '../records/cluster.js';
import { openKubeadmSpec } from '../runtime/kubeadm-facts.js';
import { recordedInput, recordedSealedParts } from '../runtime/recorded-input.js';
import { openPart } from '../runtime/sealed-parts.js';
import { currentWorkflow } from '../runtime/waiting.js';
import { listSnapshotFiles, readSnapshot } from '../stores/snapshots.js';
import { surveyMasters } from '../surveys/survey.js';

/** Where a request's keys come from. With `make`, they do not exist yet. */
type KeysPlan = { held: HeldKeys } | { make: KeyOptions; retired?: KeysSecret; endpoint: string };

const FOUR_SECRETS = "the cluster's four Secrets (-ca, -etcd, -proxy and -sa)";

/** Decides which keys the calling workflow's request has, if it needs any. Fails if it can have none. It changes nothing. */
export async function planKeys(session: ClusterSession): Promise<KeysPlan | undefined> {
  const { engine, aws, cluster } = session;
  const { endpoint } = cluster.kubernetes ?? {};
  if (!endpoint) return undefined;
  const request = (await recordedInput(engine, currentWorkflow())) as Desired | MachineRequest;
  const entries = entriesOf(request);
  const { keys: sealed, addons } = await recordedSealedParts(engine, currentWorkflow());
  const withKubeadm = entries.filter(({ bootstrap }) => bootstrap?.format === 'kubeadm');
  if (!sealed && !addons && withKubeadm.length === 0) return undefined;

  const { ledger, machines } = await surveyMasters(session);
  const hasMasters = machines.some(({ current }) => current?.role === 'control-plane');
  const masters = withKubeadm.filter(({ role }) => role === 'control-plane');
  if (!hasMasters && masters.length > 0 && entries.some(({ adopt, role }) => adopt && role === 'control-plane'))
    throw failure(
      'Conflict',
      'A new master would start a cluster of its own. Adopt the others first, and then add it.',
    );

  const isFounding = !hasMasters && masters.length > 0 && Context.current().info.workflowType !== 'restoreCluster';
  async function holding(held: HeldKeys): Promise<KeysPlan> {
    if (isFounding && cluster.snapshots) await refuseIfSaved(session, held, ledger.deletedAt);
    return { held };
  }

  if (sealed) {
    const given = await openPart(engine, 'keys', sealed);
    // Keys that can no longer be opened are what a user gives their own for.
    const known = ledger.keys && (await openKeys(session, ledger.keys).catch(() => undefined));
    if (known && hasMasters && caCertHashOf(known.keys) !== caCertHashOf(given))
      throw failure('Conflict', `The keys in the request are not those that the masters of ${cluster.name} have.`);
    return holding({ endpoint, sealed });
  }
  if (ledger.keys) return holding({ ...ledger.keys, endpoint });

  if (!masters.every(({ spec }) => keepsKeysInSecretsManager(spec)))
    throw failure(
      'InvalidRequest',
      `The masters' spec avoids Secrets Manager, so the files must hold ${FOUR_SECRETS}. For a new cluster, \`millwright secrets\` prints them.`,
    );
  const secret = await findKeysSecret(aws, cluster);
  if (secret && !secret.isRetired) return holding({ endpoint, secretVersion: secret.version });

  const [master] = masters;
  if (hasMasters || ledger.starter?.hasRun || !master?.bootstrap)
    throw failure(
      'Conflict',
      `Millwright holds no keys for cluster ${cluster.name}, and makes them only with its first master. Put ${FOUR_SECRETS} in the files, or to start afresh, delete the cluster first.`,
    );
  const { clusterConfiguration: make = {} } = await openKubeadmSpec(engine, master.bootstrap, master.role);
  if (make.etcd?.external)
    throw failure(
      'InvalidRequest',
      `With an external etcd, the files must hold ${FOUR_SECRETS} and -apiserver-etcd-client.`,
    );
  return { make, retired: secret, endpoint };
}

/** An empty cluster with the same keys would look like the lost one, and its snapshots would push out those with the data. */
async function refuseIfSaved(session: ClusterSession, held: HeldKeys, deletedAt: number): Promise<void> {
  const { aws, cluster } = session;
  const [file] = (await listSnapshotFiles(aws, cluster).catch(ignoring('NoSuchBucket'))) ?? [];
  const newest = file && (await readSnapshot(aws, file));
  if (!newest || Date.parse(newest.takenAt) < deletedAt) return;
  if (newest.authority !== caCertHashOf((await openKeys(session, held)).keys)) return;
  throw failure(
    'Conflict',
    `Cluster ${cluster.name} has no master, and this would start it empty. Its data is in snapshot ${newest.id}: run \`millwright restore\`. To start afresh, give cluster.snapshots another s3Uri.`,
  );
}

/** Makes the keys if need be, and notes in the cluster's record where they are. */
export async function admitKeys(session: ClusterSession): Promise<void> {
  const plan = await planKeys(session);
  if (plan) await amendCluster(session, { keys: 'held' in plan ? plan.held : await makeKeys(session, plan) });
}

function entriesOf(request: Desired | MachineRequest): MachineEntry[] {
  if ('spec' in request) return [request];
  const pools = request.pools?.map(({ name, spec, bootstrap }) => ({ name, spec, bootstrap, role: 'node' as const }));
  return [...(request.machines ?? []), ...(pools ?? [])].map((entry: MachineEntry) =>
    entry.adopt ? entry : { ...entry, bootstrap: entry.bootstrap ?? request.bootstrap },
  );
}

async function makeKeys(
  { aws, cluster }: ClusterSession,
  { make, retired, endpoint }: Exclude<KeysPlan, { held: HeldKeys }>,
): Promise<HeldKeys> {
  await storeKeys(aws, cluster, await generateClusterKeys(make), retired);
  const secret = await findKeysSecret(aws, cluster);
  // Reads of Secrets Manager can lag. This error is retried.
  if (!secret || secret.isRetired) throw new Error(`Secrets Manager does not show ${keysSecretName(cluster.name)} yet`);
  return { endpoint, secretVersion: secret.version };
}
