import { createHash } from 'node:crypto';
import { isDeepStrictEqual } from 'node:util';
import type { Client } from '@temporalio/client';
import { dataFieldsIn } from '../contract/bootstrap.js';
import type { WorkflowName } from '../contract/schemas/requests.js';
import { SEALED_PARTS } from '../contract/sealed-parts.js';
import { isObject, withoutBlanks } from '../contract/validation/parse.js';
import { firstArgument } from '../sealing/first-argument.js';
import type { KeyRing } from '../sealing/keys.js';
import { unseal } from '../sealing/seal.js';
import { MillwrightError } from './errors.js';
import { workflowIdOfKey } from './run-names.js';

export interface KeyedRequest {
  key: string;
  workflow: WorkflowName;
  request: object;
}

/** How a run ended. */
export type Outcome = { result: unknown } | { failure: Pick<MillwrightError, 'type' | 'message' | 'details'> };

/** A function, because a caller that sends nothing sealed needs no keys. */
type Keys = () => KeyRing;

/** Returns the id of the run that has this key. Fails with `Conflict` if that run had another request. */
export async function runOfKey(client: Client, { key, workflow, request }: KeyedRequest, keys: Keys): Promise<string> {
  const workflowId = workflowIdOfKey(key);
  const { type, runId } = await client.workflow.getHandle(workflowId).describe();
  const earlier = await firstArgument(client, { workflowId, runId });
  const [theirs, ours] = await Promise.all([comparable(earlier, keys), comparable(request, keys)]);
  if (type === workflow && isDeepStrictEqual(theirs, ours)) return runId;

  const paths = Object.keys({ ...theirs, ...ours }).filter((field) => !isDeepStrictEqual(theirs[field], ours[field]));
  const how = type === workflow ? `one that differs in ${paths.join(', ')}` : `a ${type}`;
  throw new MillwrightError('Conflict', `Key "${key}" was used for another request, ${how}. Use a new key.`);
}

/** The request without what may differ between two sendings of it: its author, its approvals, and its sealing. */
async function comparable(input: unknown, keys: Keys): Promise<Record<string, unknown>> {
  const { by, reason, approved, keyId, ...request } = isObject(input) ? input : ({} as Record<string, unknown>);
  const copy = withoutBlanks(request) as Record<string, unknown>;
  // The adapter names this hook since 0.4.0, so a key of 0.3.0 would otherwise have another request.
  if (isObject(copy.rollout) && isObject(copy.rollout.hooks)) delete copy.rollout.hooks.afterKeep;
  const kubernetes = isObject(copy.cluster) && isObject(copy.cluster.kubernetes) ? copy.cluster.kubernetes : {};
  const places = [
    ...dataFieldsIn(copy).map(({ data }) => ({ holder: data, field: 'sealed' })),
    ...SEALED_PARTS.map((field) => ({ holder: kubernetes, field })),
  ];
  for (const { holder, field } of places) {
    const sealed = holder[field];
    if (typeof sealed === 'string') holder[field] = await digestOfSealed(sealed, keys).catch(() => sealed);
  }
  return copy;
}

async function digestOfSealed(sealed: string, keys: Keys): Promise<string> {
  return createHash('sha256')
    .update(await unseal(sealed, keys()))
    .digest('hex');
}
