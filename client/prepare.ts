import { createHash } from 'node:crypto';
import { RequestError } from '../contract/failures.js';
import { MAX_REQUEST_BYTES } from '../contract/limits.js';
import { jsonBytes } from '../contract/lists.js';
import type { Bootstrap, RequestOf, WorkflowName } from '../contract/schemas/requests.js';
import { type KeyRing, parseKeys } from '../sealing/keys.js';
import { seal } from '../sealing/seal.js';
import { translating } from './calls.js';
import { type BootstrapInput, checkInput, type InputOf } from './inputs.js';

type Sealer = (bootstrap: BootstrapInput | undefined) => Promise<Bootstrap | undefined>;

/** Turns a caller's input into the workflow's argument: checked, sealed, and small enough for Temporal. */
export async function prepareRequest<W extends WorkflowName>(
  workflow: W,
  input: InputOf<W>,
  sealKeys: string | undefined,
): Promise<RequestOf<W>> {
  const checked: InputOf<WorkflowName> = checkInput(workflow, input);
  const keyId = workflow === 'checkAccount' && sealKeys ? keysToSealWith(sealKeys)[0].id : undefined;
  const request = { ...(keyId && { keyId }), ...(await sealRequest(checked, sealerFor(sealKeys))) };
  const size = jsonBytes(request);
  if (size <= MAX_REQUEST_BYTES) return request as RequestOf<W>;
  const advice = 'Put the bootstrap data in S3 and give bootstrap.s3Uri, or send fewer machines at a time';
  throw RequestError.at('', `is ${size} bytes once sealed, and the limit is ${MAX_REQUEST_BYTES}. ${advice}`);
}

/** For a request that does not go through `Millwright`, such as one that your own workflow gives to a child. */
export function sealBootstrap(
  bootstrap: BootstrapInput,
  sealKeys = process.env.MILLWRIGHT_SEAL_KEYS,
): Promise<Bootstrap> {
  return translating(() => sealText(bootstrap, sealKeys));
}

async function sealRequest(request: InputOf<WorkflowName>, sealer: Sealer): Promise<object> {
  if ('machines' in request || 'pools' in request) return sealBatch(request, sealer);
  return 'bootstrap' in request
    ? { ...(await withJoinSealed(request, sealer)), bootstrap: await sealer(request.bootstrap) }
    : request;
}

async function withJoinSealed<Entry extends object>(
  entry: Entry & { joinBootstrap?: BootstrapInput },
  sealer: Sealer,
): Promise<Entry> {
  return entry.joinBootstrap ? { ...entry, joinBootstrap: await sealer(entry.joinBootstrap) } : entry;
}

/** Seals a batch. The data whose repeats would take most room is sent once, as the top-level `bootstrap`. */
async function sealBatch(batch: InputOf<'applyCluster'>, sealer: Sealer): Promise<object> {
  const given = await sealer(batch.bootstrap);
  const entries = [
    ...(await Promise.all((batch.machines ?? []).map((machine) => withJoinSealed(machine, sealer)))),
    ...(batch.pools ?? []),
  ];
  const needed = await Promise.all(
    entries.map(async (entry) =>
      'adopt' in entry && entry.adopt ? undefined : ((await sealer(entry.bootstrap)) ?? given),
    ),
  );
  // If an entry has no data, none is moved to the top level, where that entry would inherit it.
  const isAnyLacking = entries.some((entry, index) => !needed[index] && !('adopt' in entry && entry.adopt));
  const shared = (isAnyLacking ? undefined : mostRepeated(needed)) ?? given;
  const sealed = entries.map((entry, index) => ({
    ...entry,
    bootstrap: needed[index] === shared ? undefined : needed[index],
  }));
  const machines = batch.machines && sealed.splice(0, batch.machines.length);
  return { ...batch, machines, ...(batch.pools && { pools: sealed }), bootstrap: shared };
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

/** A sealer that returns the same object for equal inputs, so that a batch can find the data that it can share. */
function sealerFor(sealKeys: string | undefined): Sealer {
  const results = new Map<string, Promise<Bootstrap>>();
  return async (bootstrap) => {
    if (!bootstrap) return undefined;
    const { format, ttl, sealed, s3Uri, insecureText, text = '' } = bootstrap;
    const digest = createHash('sha256')
      .update(JSON.stringify([format, ttl, sealed, s3Uri, insecureText]))
      .update(text)
      .digest('hex');
    if (!results.has(digest)) results.set(digest, sealText(bootstrap, sealKeys));
    return results.get(digest);
  };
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
