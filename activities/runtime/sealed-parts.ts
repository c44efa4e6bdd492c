import { keyProblems } from '../../bootstrap/kubeadm/keys.js';
import { RequestError } from '../../contract/core/failures.js';
import { type Addons, addonsSchema, type ClusterKeys, clusterKeysSchema } from '../../contract/schemas/kubernetes.js';
import type { SealedPart } from '../../contract/sealed-parts.js';
import { schemaProblems, under } from '../../contract/validation/parse.js';
import { unseal } from '../../sealing/seal.js';
import type { Engine } from '../engine.js';
import { movingProblems } from './failures.js';

const SCHEMAS = { addons: addonsSchema, keys: clusterKeysSchema };

interface Parts {
  addons: Addons;
  keys: ClusterKeys;
}

/** Opens and checks `cluster.kubernetes.addons` or `.keys`. */
export async function openPart<Part extends SealedPart>(
  engine: Pick<Engine, 'keys'>,
  part: Part,
  sealed: string,
): Promise<Parts[Part]> {
  const path = `cluster.kubernetes.${part}`;
  const text = await unseal(sealed, engine.keys).catch(movingProblems(({ message }) => ({ path, message })));
  let value: unknown;
  try {
    value = JSON.parse(text.toString());
  } catch {
    // The parser's own message would quote the text.
    throw RequestError.at(path, 'opens, but what is inside is not JSON');
  }
  const problems = schemaProblems(SCHEMAS[part], value);
  if (part === 'keys' && problems.length === 0) problems.push(...keyProblems(value as ClusterKeys));
  if (problems.length > 0) throw new RequestError(under(path, problems));
  return value as Parts[Part];
}
