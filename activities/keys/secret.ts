import {
  CreateSecretCommand,
  DeleteSecretCommand,
  DescribeSecretCommand,
  GetSecretValueCommand,
  PutSecretValueCommand,
  RestoreSecretCommand,
  TagResourceCommand,
} from '@aws-sdk/client-secrets-manager';
import type { Cluster } from '../../contract/schemas/cluster.js';
import type { ClusterKeys } from '../../contract/schemas/kubernetes.js';
import { failure } from '../../model/failure.js';
import { keysSecretName } from '../../model/stored-names.js';
import { TAG } from '../../model/tags.js';
import { sha256 } from '../../planning/digest.js';
import { ignoring } from '../aws/errors.js';
import type { Aws } from '../aws/sessions.js';
import { fromTagList, portableTags, toTagList } from '../aws/tags.js';

// A cluster's keys in Secrets Manager. A deleted secret keeps its name through its recovery window, so a new cluster of the
// same name gets a new version of it, and the deleted cluster's keys stay as the previous one.

/** Names the version that holds the keys of a deleted cluster. */
const RETIRED_TAG = 'millwright/retired-version';

export const RECOVERY_DAYS = 30;

export interface KeysSecret {
  version: string;
  isRetired: boolean;
  isDeleted: boolean;
}

export async function findKeysSecret({ clients }: Aws, cluster: Cluster): Promise<KeysSecret | undefined> {
  const command = new DescribeSecretCommand({ SecretId: keysSecretName(cluster.name) });
  const secret = await clients.secrets.send(command).catch(ignoring('not-found'));
  if (!secret) return undefined;
  const versions = Object.entries(secret.VersionIdsToStages ?? {});
  const [version = ''] = versions.find(([, stages]) => stages.includes('AWSCURRENT')) ?? [];
  const isRetired = fromTagList(secret.Tags)[RETIRED_TAG] === version;
  return { version, isRetired, isDeleted: secret.DeletedDate !== undefined };
}

export async function readKeysSecret({ clients }: Aws, cluster: Cluster, VersionId: string): Promise<unknown> {
  const SecretId = keysSecretName(cluster.name);
  const command = new GetSecretValueCommand({ SecretId, VersionId });
  const secret = await clients.secrets.send(command).catch(ignoring('not-found', 'InvalidRequestException'));
  if (secret) return JSON.parse(secret.SecretString ?? '{}');
  throw failure(
    'Conflict',
    `The keys of cluster ${cluster.name} have been deleted. Run \`aws secretsmanager restore-secret --secret-id ${SecretId}\`, or put the cluster's four Secrets in the files.`,
  );
}

/** Of several callers at once, one stores its keys and the others store nothing. So read them back afterwards. */
export async function storeKeys(aws: Aws, cluster: Cluster, keys: ClusterKeys, retired?: KeysSecret): Promise<void> {
  const { secrets } = aws.clients;
  const SecretId = keysSecretName(cluster.name);
  const SecretString = JSON.stringify(keys);
  if (!retired) {
    const Tags = toTagList({ ...portableTags(cluster.additionalTags ?? {}), [TAG.cluster]: cluster.name });
    const command = new CreateSecretCommand({ Name: SecretId, SecretString, Tags });
    await secrets.send(command).catch(ignoring('ResourceExistsException'));
    return;
  }
  if (retired.isDeleted) await secrets.send(new RestoreSecretCommand({ SecretId }));
  // The token is the new version's id, and a version cannot be written twice.
  const command = new PutSecretValueCommand({ SecretId, SecretString, ClientRequestToken: sha256(retired.version) });
  await secrets.send(command).catch(ignoring('ResourceExistsException'));
}

/** For a deleted cluster that is restored, once someone has taken its secret out of the recovery window. */
export async function reviveKeysSecret(aws: Aws, cluster: Cluster): Promise<void> {
  if (!(await findKeysSecret(aws, cluster))?.isRetired) return;
  const Tags = toTagList({ [RETIRED_TAG]: 'none' });
  await aws.clients.secrets.send(new TagResourceCommand({ SecretId: keysSecretName(cluster.name), Tags }));
}

/** Returns whether there were keys to delete. */
export async function retireKeysSecret(aws: Aws, cluster: Cluster): Promise<boolean> {
  const { secrets } = aws.clients;
  const SecretId = keysSecretName(cluster.name);
  const secret = await findKeysSecret(aws, cluster);
  if (!secret || secret.isDeleted) return false;
  await secrets.send(new TagResourceCommand({ SecretId, Tags: toTagList({ [RETIRED_TAG]: secret.version }) }));
  await secrets.send(new DeleteSecretCommand({ SecretId, RecoveryWindowInDays: RECOVERY_DAYS }));
  return true;
}
