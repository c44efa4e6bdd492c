import { DATA_FIELDS } from '../contract/bootstrap.js';
import { RequestError } from '../contract/core/failures.js';
import { MAX_BOOTSTRAP_BYTES } from '../contract/core/limits.js';
import type {
  Bootstrap,
  CreateMachinesRequest,
  MachineEntry,
  Pool,
  RequestOf,
  WorkflowName,
} from '../contract/schemas/requests.js';
import { LAUNCHING_WORKFLOWS, type SealedPart, withoutSealedParts } from '../contract/sealed-parts.js';
import { parseRequest } from '../contract/validation/index.js';
import { isObject } from '../contract/validation/parse.js';

/** Bootstrap data as the library takes it. `text` may be bytes, and is sealed before it leaves this process. */
export type BootstrapInput = Omit<Bootstrap, 'text'> & { text?: string | Uint8Array };

type DataField = (typeof DATA_FIELDS)[number];

type WithBootstrapInput<T> = { [Key in keyof T]: Key extends DataField ? BootstrapInput : T[Key] };

/** One of a request's `machines`, as the library takes it. */
export type MachineInput = WithBootstrapInput<MachineEntry>;

/** One of a request's `pools`, as the library takes it. */
export type PoolInput = WithBootstrapInput<Pool>;

/** What the library takes for a workflow: its request, in which bootstrap data may be bytes. */
export type InputOf<W extends WorkflowName> = W extends 'createMachine' | 'replaceMachine' | 'replacePool'
  ? WithBootstrapInput<RequestOf<W>>
  : W extends 'createMachines'
    ? WithBootstrapInput<Omit<CreateMachinesRequest, 'machines'>> & { machines: MachineInput[] }
    : W extends 'planCluster' | 'applyCluster' | 'restoreCluster' | 'checkAccount'
      ? WithBootstrapInput<Omit<RequestOf<W>, 'machines' | 'pools'>> & {
          machines?: MachineInput[];
          pools?: PoolInput[];
        }
      : RequestOf<W>;

/** The form of a compact JWE, which a plain `string` is not known to have. */
type Jwe = `${string}..${string}.${string}.${string}`;

/** A request or a part of one, such as `Sealed<Cluster>`, that holds no secret in plain text. */
export type Sealed<T> = {
  [Key in keyof T]: Key extends 'text' ? never : Key extends SealedPart ? Jwe : Sealed<T[Key]>;
};

/** What a workflow's history may hold of a request. `sealRequest` makes one. */
export type SealedRequestOf<W extends WorkflowName> = Sealed<RequestOf<W>>;

type Text = string | Uint8Array;

/** `parseRequest` for the library's inputs: bootstrap data may be bytes, and must not be too large to open. */
export function checkInput<W extends WorkflowName>(workflow: W, input: unknown): InputOf<W> {
  const texts = new Map<string, Text>();
  // The schema accepts only strings, so a placeholder is checked in place of each text.
  const withStandIns = mapTexts(input, (text, path) => {
    texts.set(path, text);
    return text.length > 0 ? 'stand-in' : '';
  });
  const advice = 'Have the machine download its large files instead';
  const oversized = [...texts].flatMap(([path, text]) => {
    const size = Buffer.byteLength(text);
    const message = `is ${size} bytes, and the limit is ${MAX_BOOTSTRAP_BYTES}. ${advice}`;
    return size > MAX_BOOTSTRAP_BYTES ? [{ path, message }] : [];
  });

  let request: RequestOf<WorkflowName>;
  try {
    request = parseRequest(workflow, withStandIns);
  } catch (error) {
    throw error instanceof RequestError ? new RequestError([...error.problems, ...oversized]) : error;
  }
  if (oversized.length > 0) throw new RequestError(oversized);
  if (!LAUNCHING_WORKFLOWS.includes(workflow)) request.cluster = withoutSealedParts(request.cluster);
  return mapTexts(request, (standIn, path) => texts.get(path) ?? standIn) as InputOf<W>;
}

/** Copies a request that has not been checked yet, with the `text` of all its bootstrap data replaced. */
function mapTexts(request: unknown, replace: (text: Text, path: string) => Text, prefix = ''): unknown {
  if (!isObject(request)) return request;
  const copy = { ...request };
  for (const field of DATA_FIELDS) {
    const data = request[field];
    if (isObject(data) && (typeof data.text === 'string' || data.text instanceof Uint8Array))
      copy[field] = { ...data, text: replace(data.text, `${prefix}${field}.text`) };
  }
  for (const list of prefix ? [] : ['machines', 'pools']) {
    if (Array.isArray(request[list]))
      copy[list] = request[list].map((entry, index) => mapTexts(entry, replace, `${list}[${index}].`));
  }
  return copy;
}
