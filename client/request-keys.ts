import { createHash } from 'node:crypto';
import { isDeepStrictEqual } from 'node:util';
import type { Client } from '@temporalio/client';
import type { WorkflowName } from '../contract/schemas/requests.js';
import { SEALED_PARTS } from '../contract/sealed-parts.js';
import { dataFieldsIn } from '../contract/validation/index.js';
import { isObject, withoutBlanks } from '../contract/validation/parse.js';
import { firstArgument } from '../sealing/first-argument.js';
import { parseKeys } from '../sealing/keys.js';
import { unseal } from '../sealing/seal.js';
import { invalidRequest, MillwrightError } from './errors.js';

const MAX_KEY_LENGTH = 200;

/** The workflow ID that a request key stands for. Callers in other languages use the same. */
export function workflowIdOfKey(key: string): string {
  if (!/^\P{Cc}+$/u.test(key) || Buffer.byteLength(key) > MAX_KEY_LENGTH)
    throw invalidRequest([{ path: 'key', message: `must be one line of 1 to ${MAX_KEY_LENGTH} bytes` }]);
  return `key/${key}`;
}

/** Returns the id of the run that has this key. Fails with `Conflict` if that run had another request. */
export async function runOfKey(
  client: Client,
  key: string,
  { workflow, request }: { workflow: WorkflowName; request: object },
  sealKeys: string | undefined,
): Promise<string> {
  const workflowId = workflowIdOfKey(key);
  const { type, runId } = await client.workflow.getHandle(workflowId).describe();
  const earlier = await firstArgument(client, { workflowId, runId });
  const [theirs, ours] = await Promise.all([comparable(earlier, sealKeys), comparable(request, sealKeys)]);
  if (type === workflow && isDeepStrictEqual(theirs, ours)) return runId;

  const paths = Object.keys({ ...theirs, ...ours }).filter((field) => !isDeepStrictEqual(theirs[field], ours[field]));
  const how = type === workflow ? `one that differs in ${paths.join(', ')}` : `a ${type}`;
  throw new MillwrightError('Conflict', `Key "${key}" was used for another request, ${how}. Use a new key.`);
}

/** The request without what may differ between two sendings of it: its author, its approvals, and its sealing. */
async function comparable(input: unknown, sealKeys: string | undefined): Promise<Record<string, unknown>> {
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
    if (typeof sealed === 'string') holder[field] = await digestOfSealed(sealed, sealKeys).catch(() => sealed);
  }
  return copy;
}

async function digestOfSealed(sealed: string, sealKeys: string | undefined): Promise<string> {
  return createHash('sha256')
    .update(await unseal(sealed, parseKeys(sealKeys)))
    .digest('hex');
}
