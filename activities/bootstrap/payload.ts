import type { Readable } from 'node:stream';
import { GetObjectCommand } from '@aws-sdk/client-s3';
import { clusterStartIn } from '../../bootstrap/cluster-start.js';
import { type Payload, readPayload } from '../../bootstrap/payload.js';
import { withByteOrderMark } from '../../compat/0.2.0/stored.js';
import { type ClusterStart, plainTextOf } from '../../contract/bootstrap.js';
import { RequestError } from '../../contract/core/failures.js';
import { MAX_BOOTSTRAP_BYTES } from '../../contract/core/limits.js';
import type { Cluster } from '../../contract/schemas/cluster.js';
import type { Bootstrap, MachineRequest } from '../../contract/schemas/requests.js';
import { failure } from '../../model/failure.js';
import type { AcceptedCreate, RequestSource } from '../../model/requests.js';
import { sha256 } from '../../planning/digest.js';
import { tokenlessMessage } from '../../planning/joins.js';
import { unseal } from '../../sealing/seal.js';
import { AwsError, isAws } from '../aws/errors.js';
import { SharedResults } from '../aws/shared-results.js';
import { type Engine, openCluster } from '../engine.js';
import { type OpenKeys, requireKeys } from '../keys/held.js';
import { blaming, blamingJoinData } from '../runtime/failures.js';
import { recordedRequest } from '../runtime/recorded-input.js';
import { type DataSubject, type RenderedPayload, renderPayload, type RenderTerms } from './kubeadm.js';

export interface LoadedPayload extends Payload, Partial<Pick<RenderedPayload, 'needsToken' | 'clusterConfiguration'>> {
  digest: string;
  /** A digest of the bytes before any repair, which is therefore the same in every release. */
  rawDigest: string;
  start?: ClusterStart;
}

const payloads = new SharedResults({ max: 32, ttlMs: 30_000 });

/** The data that a launch from `source` is to have. */
export function dataFor(
  { bootstrap, joinBootstrap }: MachineRequest,
  { joins, fromHook }: RequestSource,
): Bootstrap | undefined {
  return fromHook ?? (joins ? joinBootstrap : undefined) ?? bootstrap;
}

/** The data that a launch from `source` gets. */
export async function loadPayload(
  engine: Engine,
  source: RequestSource,
  expectedDigest?: string,
): Promise<LoadedPayload> {
  const request = await recordedRequest(engine, source);
  const needsKeys = dataFor(request, source)?.format === 'kubeadm';
  const held = needsKeys ? await requireKeys(await openCluster(engine, request)) : undefined;
  const payload = await previewPayload(engine, source, held);
  if (expectedDigest === undefined || payload.digest === expectedDigest) return payload;
  throw needsKeys
    ? failure('Conflict', "The cluster's keys changed while the machine was being made. Send the request again.")
    : RequestError.at('bootstrap.s3Uri', 'the object changed while the machine was being made');
}

/** Refuses to launch data whose join token no hook has filled in. */
export function refuseTokenless({ needsToken }: LoadedPayload, name: string): void {
  if (needsToken) throw failure('Conflict', tokenlessMessage(name));
}

/** Opens the data of a recorded request, once for all who share it. Without `held`, kubeadm data gets placeholders. */
export async function previewPayload(engine: Engine, source: RequestSource, held?: OpenKeys): Promise<LoadedPayload> {
  const request = await recordedRequest(engine, source);
  const bootstrap = dataFor(request, source);
  if (!bootstrap) throw RequestError.at('bootstrap', 'is required');
  const { format, s3Uri, sealed } = bootstrap;
  const { joins, isNew, snapshot } = source;
  const { role, kubernetesVersion, spec } = request;
  const ofKubeadm = format === 'kubeadm' && [
    held?.id,
    joins,
    snapshot,
    role,
    kubernetesVersion,
    Boolean(spec.ignition),
  ];
  // A sealed value ends with its authentication tag, which tells it from any other.
  const key = [source.runId, isNew, format, s3Uri, sealed?.slice(-64), sha256(plainTextOf(bootstrap)), ofKubeadm];
  const payload = await payloads
    .get(key, () => openPayload(engine, request, bootstrap, { isAccepted: !isNew, joins, snapshot, keys: held?.keys }))
    .catch(bootstrap === request.joinBootstrap ? blamingJoinData : undefined);
  if (
    source.objectDigest &&
    s3Uri &&
    s3Uri === dataFor(request, { ...source, fromHook: undefined })?.s3Uri &&
    payload.rawDigest !== source.objectDigest
  ) {
    throw RequestError.at(
      'bootstrap.s3Uri',
      `${s3Uri} has changed since it was applied, so nothing is launched from it. If the change is meant, apply again`,
    );
  }
  return payload;
}

/** `isAccepted` is set for data that is already on record, which an earlier release may have accepted. */
export async function openPayload(
  engine: Pick<Engine, 'aws' | 'keys'>,
  subject: DataSubject,
  bootstrap: Bootstrap,
  { isAccepted, ...terms }: RenderTerms & { isAccepted?: boolean } = {},
): Promise<LoadedPayload> {
  const { format, sealed, s3Uri } = bootstrap;
  if (format === 'kubeadm') {
    const rendered = await renderPayload(engine, subject, bootstrap, terms);
    return { ...rendered, digest: sha256(rendered.data) };
  }
  const raw = sealed
    ? await unseal(sealed, engine.keys)
    : s3Uri
      ? await download(engine, subject.cluster, s3Uri)
      : Buffer.from(plainTextOf(bootstrap));
  const payload = await readPayload(format, raw, isAccepted ? withByteOrderMark : undefined);
  return { ...payload, digest: sha256(payload.data), rawDigest: sha256(raw), start: await clusterStartIn(payload) };
}

async function download(engine: Pick<Engine, 'aws'>, cluster: Cluster, uri: string): Promise<Buffer> {
  const path = 'bootstrap.s3Uri';
  const [, Bucket, Key] = /^s3:\/\/([^/]+)\/(.+)$/.exec(uri) ?? [];
  const { clients } = await engine.aws.open(cluster);
  const { Body, ContentLength = 0 } = await clients.s3
    .send(new GetObjectCommand({ Bucket, Key }))
    .catch((error: unknown) => {
      // S3's own advice is to use another endpoint, which a caller cannot do.
      if (!isAws(error, 'PermanentRedirect', 'IllegalLocationConstraintException')) return blaming(path)(error);
      throw RequestError.at(
        path,
        `its bucket is in another region. Use one in the cluster's region, ${cluster.region}`,
      );
    });
  if (ContentLength > MAX_BOOTSTRAP_BYTES) {
    (Body as Readable).destroy();
    throw RequestError.at(
      path,
      `the object is ${ContentLength} bytes, and the limit is ${MAX_BOOTSTRAP_BYTES} (8 MiB)`,
    );
  }
  const bytes = await Body?.transformToByteArray().catch((error: unknown) => {
    throw AwsError.from(error, 's3:GetObject');
  });
  return Buffer.from(bytes ?? []);
}

/** A digest of a request's bootstrap data. `undefined` if there is no data, or it cannot be read. */
export async function dataDigestOf(engine: Engine, source: RequestSource): Promise<string | undefined> {
  try {
    const { format, rawDigest } = await previewPayload(engine, source);
    return `${format} ${rawDigest}`;
  } catch (error) {
    if (error instanceof RequestError || isAws(error, 'denied')) return undefined;
    throw error;
  }
}

/** Whether both a request's `bootstrap` and its `joinBootstrap` differ from the data that has this digest. */
export async function hasOtherData(
  engine: Engine,
  { source }: Pick<AcceptedCreate, 'source'>,
  digest: string,
): Promise<boolean> {
  const digests = await Promise.all([false, true].map((joins) => dataDigestOf(engine, { ...source, joins })));
  return digests.every((other) => other !== undefined && other !== digest);
}
