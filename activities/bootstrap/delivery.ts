import { fetcherUserData, includeOnceUserData } from '../../bootstrap/cloud-init.js';
import { checkDelivery, FEWER_AUTHORITIES, type Route, withinUserDataLimit } from '../../bootstrap/delivery.js';
import { ignitionPointer } from '../../bootstrap/ignition.js';
import type { Payload } from '../../bootstrap/payload.js';
import { formatDuration, milliseconds } from '../../contract/core/duration.js';
import { RequestError } from '../../contract/core/failures.js';
import type { SecretStore } from '../../contract/bootstrap.js';
import type { AcceptedCreate } from '../../model/requests.js';
import type { StoredObject } from '../../model/resources.js';
import { type DataOwner, objectKey, secretPrefix } from '../../model/stored-names.js';
import type { StoreLocation } from '../../model/tags.js';
import { AwsError } from '../aws/errors.js';
import type { Aws } from '../aws/sessions.js';
import { type ResolvedImage, resolveImage } from '../images/lookup.js';
import { CHUNK_STORES } from '../stores/index.js';
import { presign } from '../stores/s3.js';

/** How bootstrap data reaches one machine. */
export interface Delivery {
  /** Absent when the data is the user data. */
  location?: StoreLocation;
  userData: Buffer;
  /** A launch after this would leave the machine too little time to use its presigned URL. */
  usableUntil?: number;
  warnings: string[];
}

/** Credentials for one hour are a few seconds old on arrival, which is not worth a warning. */
const EXPIRY_SLACK_MS = 60_000;

function dataOwner({ cluster, name, incarnation }: AcceptedCreate): DataOwner {
  return { cluster: cluster.name, machine: name, incarnation };
}

/** Builds the instance's user data, and refuses it if EC2 would. It calls no store. */
export async function prepareDelivery(aws: Aws, request: AcceptedCreate, payload: Payload): Promise<Delivery> {
  const route = checkDelivery(payload, request.spec);
  const ofImage = await checkImage(aws, request, payload, route.store);
  const delivery =
    route.store === 'inline'
      ? { userData: route.userData, warnings: [] }
      : route.store === 's3'
        ? await throughBucket(aws, request, payload)
        : await throughFetcher(aws, request, payload, route.store, route.chunkCount);
  return { ...delivery, warnings: [...payload.warnings, ...route.warnings, ...ofImage, ...delivery.warnings] };
}

async function throughFetcher(
  aws: Aws,
  request: AcceptedCreate,
  { data }: Payload,
  store: SecretStore,
  count: number,
): Promise<Delivery> {
  const endpoint = await aws.lookups.get(['endpoint', store], () => CHUNK_STORES[store].endpoint(aws));
  const prefix = secretPrefix(store, dataOwner(request));
  const userData = fetcherUserData({
    store,
    prefix,
    count,
    data,
    region: aws.region,
    endpoint,
    shared: request.sharesData,
  });
  return {
    location: { store, count },
    userData: withinUserDataLimit(userData, 'Use a shorter machine name'),
    warnings: roleWarnings(request, store),
  };
}

async function throughBucket(aws: Aws, request: AcceptedCreate, payload: Payload): Promise<Delivery> {
  const { name: bucket = '', presignedURLDuration } = request.cluster.s3Bucket ?? {};
  const object: StoredObject = { kind: 'object', bucket, key: objectKey(request.role, dataOwner(request)) };
  // cloud-init cannot sign a request, so it always gets a presigned URL.
  const duration = presignedURLDuration ?? (payload.format === 'cloud-init' ? '1h' : undefined);
  const { url, ...signed } = duration
    ? await signedSource(aws, object, milliseconds(duration))
    : { url: `s3://${bucket}/${object.key}`, warnings: roleWarnings(request, 'S3 without presignedURLDuration') };
  const userData =
    payload.format === 'ignition'
      ? ignitionPointer({ ...request.spec.ignition, payload, source: url })
      : includeOnceUserData(url);
  return { location: { store: 's3', bucket }, userData: withinUserDataLimit(userData, FEWER_AUTHORITIES), ...signed };
}

async function signedSource(
  aws: Aws,
  object: StoredObject,
  durationMs: number,
): Promise<Pick<Delivery, 'usableUntil' | 'warnings'> & { url: string }> {
  const { expiration } = await aws.credentialsLasting(durationMs);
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
    warnings: lifeMs < durationMs - EXPIRY_SLACK_MS ? [warning] : [],
  };
}

/** Only a warning, because the machine keeps trying, and other automation can attach a profile after the launch. */
function roleWarnings({ spec }: AcceptedCreate, store: string): string[] {
  if (spec.iamInstanceProfile) return [];
  return [`spec.iamInstanceProfile is not set, so the machine has no role with which to read its data from ${store}`];
}

/** CAPA's Ubuntu images have a datasource of their own, `Ec2Kubernetes`, which expects a secret store. */
async function checkImage(
  aws: Aws,
  request: AcceptedCreate,
  { format }: Payload,
  store: Route['store'],
): Promise<string[]> {
  if (format !== 'cloud-init' || (store !== 's3' && store !== 'inline')) return [];
  // A missing image is for the launch to refuse. An apply of a pool may launch nothing.
  const { imageId = '', isCapaUbuntu } = await resolveImage(
    aws,
    request.cluster,
    request.spec,
    request.kubernetesVersion,
  ).catch((error: unknown): Partial<ResolvedImage> => {
    if (error instanceof RequestError) return {};
    throw error;
  });
  if (!isCapaUbuntu) return [];
  const image = `${imageId} is one of CAPA's Ubuntu images`;
  const wayOut = 'Use secrets-manager, which is the default, or ssm-parameter-store';
  if (store === 's3')
    throw RequestError.at(
      'spec.cloudInit.secureSecretsBackend',
      `cannot be s3: ${image}, which never boot from the bucket. ${wayOut}`,
    );
  return [
    `bootstrap: ${image}, which write inline data to their log. Those from before image-builder v0.1.49 cannot boot from it. ${wayOut}`,
  ];
}
