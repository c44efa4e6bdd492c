import { DATA_FIELDS } from '../contract/data-fields.js';
import { type Problem, RequestError } from '../contract/failures.js';
import { MAX_BOOTSTRAP_BYTES } from '../contract/limits.js';
import type {
  Bootstrap,
  CreateMachinesRequest,
  MachineEntry,
  Pool,
  RequestOf,
  WorkflowName,
} from '../contract/schemas/requests.js';
import { parseRequest } from '../contract/validation/index.js';
import { isObject } from '../contract/validation/parse.js';

/** Bootstrap data as the library takes it. `text` may be bytes, and is sealed before it leaves this process. */
export type BootstrapInput = Omit<Bootstrap, 'text'> & { text?: string | Uint8Array };

type DataField = (typeof DATA_FIELDS)[number];

type WithBootstrapInput<T> = { [Key in keyof T]: Key extends DataField ? BootstrapInput : T[Key] };

export type MachineInput = WithBootstrapInput<MachineEntry>;

export type PoolInput = WithBootstrapInput<Pool>;

/** What the library takes for a workflow: its request, in which bootstrap data may be bytes. */
export type InputOf<W extends WorkflowName> = W extends 'createMachine' | 'replaceMachine' | 'replacePool'
  ? WithBootstrapInput<RequestOf<W>>
  : W extends 'createMachines'
    ? WithBootstrapInput<Omit<CreateMachinesRequest, 'machines'>> & { machines: MachineInput[] }
    : W extends 'planCluster' | 'applyCluster' | 'checkAccount'
      ? WithBootstrapInput<Omit<RequestOf<W>, 'machines' | 'pools'>> & {
          machines?: MachineInput[];
          pools?: PoolInput[];
        }
      : RequestOf<W>;

type Text = string | Uint8Array;

/** `parseRequest` for the library's inputs: bootstrap data may be bytes, and must not be too large to open. */
export function checkInput<W extends WorkflowName>(workflow: W, input: unknown): InputOf<W> {
  const texts = new Map<string, Text>();
  // The schema knows only strings, so a stand-in goes through it.
  const withStandIns = mapTexts(input, (text, path) => {
    texts.set(path, text);
    return text.length > 0 ? 'stand-in' : '';
  });
  const oversized = [...texts].flatMap(([path, text]) => sizeProblems(path, text));

  let request: unknown;
  try {
    request = parseRequest(workflow, withStandIns);
  } catch (error) {
    throw error instanceof RequestError ? new RequestError([...error.problems, ...oversized]) : error;
  }
  if (oversized.length > 0) throw new RequestError(oversized);
  return mapTexts(request, (standIn, path) => texts.get(path) ?? standIn) as InputOf<W>;
}

function sizeProblems(path: string, text: Text): Problem[] {
  const size = Buffer.byteLength(text);
  const advice = 'Have the machine download its large files instead';
  return size > MAX_BOOTSTRAP_BYTES
    ? [{ path, message: `is ${size} bytes, and the limit is ${MAX_BOOTSTRAP_BYTES}. ${advice}` }]
    : [];
}

/** Copies a request that has not been checked yet, with each `bootstrap.text` replaced. */
function mapTexts(request: unknown, replace: (text: Text, path: string) => Text): unknown {
  const mapOwn = (holder: unknown, prefix: string): unknown => {
    if (!isObject(holder)) return holder;
    const replaced = DATA_FIELDS.flatMap((field): [string, unknown][] => {
      const data = holder[field];
      if (!isObject(data) || (typeof data.text !== 'string' && !(data.text instanceof Uint8Array))) return [];
      return [[field, { ...data, text: replace(data.text, `${prefix}${field}.text`) }]];
    });
    return { ...holder, ...Object.fromEntries(replaced) };
  };
  const mapped = mapOwn(request, '');
  if (!isObject(mapped)) return mapped;
  const lists = ['machines', 'pools'].flatMap((list): [string, unknown][] =>
    Array.isArray(mapped[list])
      ? [[list, mapped[list].map((entry, index) => mapOwn(entry, `${list}[${index}].`))]]
      : [],
  );
  return { ...mapped, ...Object.fromEntries(lists) };
}
