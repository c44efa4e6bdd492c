import { formatDuration, milliseconds } from '../../contract/duration.js';
import type { StoredObject } from '../../contract/resources.js';
import { type DataOwner, objectKey, type SecretStore, secretPrefix, storeFor } from '../../contract/stores.js';
import type { StoreLocation } from '../../contract/tags.js';
import { AwsError } from '../aws/errors.js';
import type { Aws } from '../aws/sessions.js';
import type { MachineOrder } from '../requests/accept.js';
import { CHUNK_STORES } from '../stores/index.js';
import { presign } from '../stores/s3.js';
import { splitIntoChunks } from '../user-data/chunks.js';
import { fetcherUserData, includeOnceUserData } from '../user-data/cloud-init.js';
import { ignitionPointer } from '../user-data/ignition.js';
import { checkUserDataSize, inlineUserData } from '../user-data/inline.js';
import type { Payload } from '../user-data/payload.js';

/** How bootstrap data reaches one machine. */
export interface Delivery {
  /** Absent when the data is the user data. */
  location?: StoreLocation;
  userData: Buffer;
  /** A launch after this would leave the machine too little time to use its presigned URL. */
  usableUntil?: number;
  warnings: string[];
}

function dataOwner({ cluster, name, incarnation }: MachineOrder): DataOwner {
  return { cluster: cluster.name, machine: name, incarnation };
}

/** Builds the instance's user data, and refuses it if EC2 would. It calls no store. */
export async function prepareDelivery(aws: Aws, order: MachineOrder, payload: Payload): Promise<Delivery> {
  const store = storeFor(payload.format, order.spec);
  const delivery =
    store === 'inline'
      ? inline(order, payload)
      : await (store === 's3' ? throughBucket(aws, order, payload) : throughFetcher(aws, order, payload, store));
  return { ...delivery, warnings: [...payload.warnings, ...delivery.warnings] };
}

function inline({ spec }: MachineOrder, payload: Payload): Delivery {
  const compress = spec.uncompressedUserData === false;
  const userData = inlineUserData(payload, { compress });
  const wayOut =
    payload.format === 'ignition'
      ? 'Use spec.ignition.storageType ClusterObjectStore'
      : `Remove insecureSkipSecretsManager${compress ? '' : ', or set uncompressedUserData: false'}`;
  checkUserDataSize(userData, wayOut);
  return { userData, warnings: [] };
}

async function throughFetcher(aws: Aws, order: MachineOrder, { data }: Payload, store: SecretStore): Promise<Delivery> {
  const count = splitIntoChunks(store, data).length;
  const endpoint = await aws.lookups.get(['endpoint', store], () => CHUNK_STORES[store].endpoint(aws));
  const prefix = secretPrefix(store, dataOwner(order));
  const userData = fetcherUserData({ store, prefix, count, data, region: aws.region, endpoint });
  checkUserDataSize(userData, 'Use a shorter machine name');
  return { location: { store, count }, userData, warnings: roleWarnings(order, store) };
}

async function throughBucket(aws: Aws, order: MachineOrder, payload: Payload): Promise<Delivery> {
  const { name: bucket = '', presignedURLDuration } = order.cluster.s3Bucket ?? {};
  const object: StoredObject = { kind: 'object', bucket, key: objectKey(order.role, dataOwner(order)) };
  // cloud-init cannot sign a request, so it always gets a presigned URL.
  const duration = presignedURLDuration ?? (payload.format === 'cloud-init' ? '1h' : undefined);
  const { url, ...signed } = duration
    ? await signedSource(aws, object, milliseconds(duration))
    : { url: `s3://${bucket}/${object.key}`, warnings: roleWarnings(order, 'S3 without presignedURLDuration') };
  const userData =
    payload.format === 'ignition'
      ? ignitionPointer({ ...order.spec.ignition, payload, source: url })
      : includeOnceUserData(url);
  checkUserDataSize(userData, 'Give spec.ignition.tls.certificateAuthorities as URLs, or give fewer');
  return { location: { store: 's3', bucket }, userData, ...signed };
}

async function signedSource(
  aws: Aws,
  object: StoredObject,
  durationMs: number,
): Promise<Pick<Delivery, 'usableUntil' | 'warnings'> & { url: string }> {
  const { expiration } = await aws.clients.credentials().catch((error: unknown) => {
    throw AwsError.from(error, 's3:GetObject');
  });
  const lifeMs = Math.min(durationMs, (expiration?.getTime() ?? Infinity) - Date.now());
  if (lifeMs <= 0) {
    aws.forgetCredentials();
    throw new AwsError('s3:GetObject', 'ExpiredToken', 'a URL signed with these credentials would be dead');
  }
  const warning =
    `the worker's AWS credentials expire before presignedURLDuration (${formatDuration(durationMs)}) is over, ` +
    `and the machine's URL with them, at about ${expiration?.toISOString() ?? ''}`;
  return {
    url: await presign(aws, object, durationMs),
    usableUntil: Date.now() + lifeMs / 2,
    warnings: lifeMs < durationMs ? [warning] : [],
  };
}

function roleWarnings({ spec }: MachineOrder, store: string): string[] {
  if (spec.iamInstanceProfile) return [];
  return [`spec.iamInstanceProfile is not set, so the machine has no role with which to read its data from ${store}`];
}
