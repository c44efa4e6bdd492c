import { createHash } from 'node:crypto';
import { dataFieldsIn } from '../contract/bootstrap.js';
import { RequestError } from '../contract/core/failures.js';
import { MAX_REQUEST_BYTES } from '../contract/core/limits.js';
import { jsonBytes } from '../contract/core/lists.js';
import type { Cluster } from '../contract/schemas/cluster.js';
import type { Bootstrap, Desired, RequestOf, WorkflowName } from '../contract/schemas/requests.js';
import { isSealed, SEALED_PARTS } from '../contract/sealed-parts.js';
import { type KeyRing, parseKeys } from '../sealing/keys.js';
import { seal } from '../sealing/seal.js';
import { asCallersSee } from './errors.js';
import { type BootstrapInput, checkInput, type InputOf, type Sealed, type SealedRequestOf } from './inputs.js';

/** Turns a caller's input into the workflow's argument: checked, sealed, and small enough for Temporal. */
export async function prepareRequest<W extends WorkflowName>(
  workflow: W,
  input: InputOf<W>,
  sealKeys: string | undefined,
): Promise<RequestOf<W>> {
  const checked: InputOf<WorkflowName> = checkInput(workflow, input);
  const keyId = workflow === 'checkAccount' && sealKeys ? keysToSealWith(sealKeys)[0].id : undefined;
  await Promise.all([sealInPlace(checked, sealKeys), sealParts(checked.cluster, sealKeys)]);
  if ('machines' in checked || 'pools' in checked) shareRepeatedData(checked as Desired);

  const request = { ...(keyId && { keyId }), ...checked };
  const size = jsonBytes(request);
  if (size <= MAX_REQUEST_BYTES) return request as RequestOf<W>;
  const advice = 'Put the bootstrap data in S3 and give bootstrap.s3Uri, or send fewer machines at a time';
  throw RequestError.at('', `is ${size} bytes once sealed, and the limit is ${MAX_REQUEST_BYTES}. ${advice}`);
}

/** Checks and seals a request that your own workflow is to send, before it enters that workflow's history. */
export function sealRequest<W extends WorkflowName>(
  workflow: W,
  input: InputOf<W>,
  sealKeys = process.env.MILLWRIGHT_SEAL_KEYS,
): Promise<SealedRequestOf<W>> {
  return prepareRequest(workflow, input, sealKeys).catch(rethrow) as Promise<SealedRequestOf<W>>;
}

/** Like `sealRequest`, for the bootstrap data alone. */
export function sealBootstrap(
  bootstrap: BootstrapInput,
  sealKeys = process.env.MILLWRIGHT_SEAL_KEYS,
): Promise<Sealed<Bootstrap>> {
  return sealText(bootstrap, sealKeys).catch(rethrow) as Promise<Sealed<Bootstrap>>;
}

function rethrow(error: unknown): never {
  throw asCallersSee(error);
}

/** Seals all of a request's data. Equal data becomes the same object, so that `shareRepeatedData` can compare it. */
async function sealInPlace(request: object, sealKeys: string | undefined): Promise<void> {
  const results = new Map<string, Promise<Bootstrap>>();
  const sealing = dataFieldsIn(request).map(async ({ holder, field, data }) => {
    const { format, ttl, sealed, s3Uri, insecureText, text = '' } = data as BootstrapInput;
    const settings = JSON.stringify([format, ttl, sealed, s3Uri, insecureText]);
    const digest = createHash('sha256').update(settings).update(text).digest('hex');
    if (!results.has(digest)) results.set(digest, sealText(data as BootstrapInput, sealKeys));
    holder[field] = await results.get(digest);
  });
  await Promise.all(sealing);
}

async function sealParts({ kubernetes = {} }: Cluster, sealKeys: string | undefined): Promise<void> {
  for (const part of SEALED_PARTS) {
    const text = kubernetes[part];
    if (text && !isSealed(text)) kubernetes[part] = await seal(Buffer.from(text), keysToSealWith(sealKeys));
  }
}

/** Moves the data whose repeats would take most room to the top-level `bootstrap`, so that it is sent once. */
function shareRepeatedData(batch: Desired): void {
  const entries = [...(batch.machines ?? []).filter(({ adopt }) => !adopt), ...(batch.pools ?? [])];
  const needed = entries.map(({ bootstrap }) => bootstrap ?? batch.bootstrap);
  // An entry that has no data must not inherit that of the others.
  if (!needed.includes(undefined)) batch.bootstrap = mostRepeated(needed) ?? batch.bootstrap;
  for (const [index, entry] of entries.entries())
    entry.bootstrap = needed[index] === batch.bootstrap ? undefined : needed[index];
}

function mostRepeated(bootstraps: (Bootstrap | undefined)[]): Bootstrap | undefined {
  const savings = new Map<Bootstrap, number>();
  for (const bootstrap of bootstraps) {
    if (!bootstrap) continue;
    const saved = savings.get(bootstrap);
    savings.set(bootstrap, saved === undefined ? 0 : saved + JSON.stringify(bootstrap).length);
  }
  const [best] = [...savings].filter(([, saved]) => saved > 0).sort(([, a], [, b]) => b - a);
  return best?.[0];
}

async function sealText({ text, ...rest }: BootstrapInput, sealKeys: string | undefined): Promise<Bootstrap> {
  return text?.length ? { ...rest, sealed: await seal(Buffer.from(text), keysToSealWith(sealKeys)) } : rest;
}

/** The keys are parsed only when there is something to seal, so that a delete works without a key. */
function keysToSealWith(sealKeys: string | undefined): KeyRing {
  try {
    return parseKeys(sealKeys);
  } catch (error) {
    throw RequestError.at('bootstrap', `cannot be sealed. ${(error as Error).message}`);
  }
}
