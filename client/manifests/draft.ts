import { isDeepStrictEqual } from 'node:util';
import { z } from 'zod';
import type { Problem } from '../../contract/core/failures.js';
import type { Role } from '../../contract/schemas/requests.js';
import { formatPath, isObject } from '../../contract/validation/parse.js';
import { Field } from './field.js';
import { MAX_DEPTH, MAX_REQUEST_VALUES } from './limits.js';
import type { ManifestOptions } from './options.js';
import { ManifestError, type ManifestProblem, unexpandedVariable } from './problems.js';
import type { Labels } from './selectors.js';

/** Marks the field that an object was put together from. */
export const ORIGIN = Symbol('origin');

/** Part of a request while it is put together: plain values and `Field`s, mixed at any depth. */
export interface Draft {
  [key: string]: unknown;
  [ORIGIN]?: Field;
}

/** The top level of a value as a `Draft`, so that members can be replaced. Undefined if the value is no object. */
export function asDraft(value: unknown): Draft | undefined {
  if (value instanceof Field) return value.isMap ? { ...value.members, [ORIGIN]: value } : undefined;
  return isObject(value) ? { ...value } : undefined;
}

/** Marks each field of a draft as read: it goes whole into a request, whose schema refuses what it does not know. */
export function markRead(draft: unknown): void {
  if (draft instanceof Field) draft.markRead();
  else if (Array.isArray(draft) || (isObject(draft) && !(draft instanceof Uint8Array)))
    Object.values(draft).forEach(markRead);
}

export function isSet(value: unknown): boolean {
  return value instanceof Field ? value.isSet : value !== undefined;
}

export function textOf(value: unknown): string | undefined {
  if (value instanceof Field) return value.text;
  return typeof value === 'string' ? value : undefined;
}

export function itemsOf(list: unknown): unknown[] {
  if (list instanceof Field) return list.items;
  return Array.isArray(list) ? list : [];
}

/** kubectl reads YAML 1.1, in which these are booleans. */
const YES = /^(y|yes|on|true)$/i;
const NO = /^(n|no|off|false)$/i;

export function isTrue(value: unknown): boolean {
  return value === true || YES.test(textOf(value) ?? '');
}

export function isFalse({ text = '' }: Field): boolean {
  return NO.test(text);
}

/** A draft as the plain value that it stands for, with a way back from each path to its place in the files. */
export class Resolved {
  readonly value: unknown;
  private readonly origins = new Map<string, Field | undefined>();
  private readonly variables = new Map<string, ManifestProblem>();
  private size = 0;

  constructor(draft: unknown, schema: z.ZodType) {
    this.value = this.resolve(draft, schema, []);
  }

  /** Gives each problem its place in the files. An unexpanded variable replaces the problems that it causes. */
  explain(problems: Problem[]): ManifestProblem[] {
    const others = problems.filter(({ path }) => !this.hasVariable(path));
    return [...this.variables.values(), ...others.map((problem) => this.locate(problem))];
  }

  hasVariable(path: string): boolean {
    return this.variables.has(path);
  }

  valueAt(path: string): unknown {
    return path.split(/]?\.|\[/).reduce((at, key) => (at as Draft | undefined)?.[key], this.value);
  }

  locate({ path, message }: Problem): ManifestProblem {
    let known = path;
    while (known && !this.origins.has(known)) known = known.slice(0, Math.max(0, known.search(/[.[][^.[]*$/)));
    const rest = known ? path.slice(known.length) : path && `.${path}`;
    return this.origins.get(known)?.problem(message, rest) ?? { path: withinEntry(path), message };
  }

  private resolve(draft: unknown, schema: z.core.$ZodType | undefined, path: PropertyKey[]): unknown {
    const wanted = schemaFor(draft, schema);
    if (draft === undefined || path.length > MAX_DEPTH) return undefined;
    if (draft instanceof Uint8Array) return draft;

    const members = asDraft(draft);
    const field = draft instanceof Field ? draft : members?.[ORIGIN];
    if (++this.size > MAX_REQUEST_VALUES) {
      const message = `The files make a request of more than ${MAX_REQUEST_VALUES} values, which is too large to send`;
      throw new ManifestError([{ path: '', message }]);
    }
    this.origins.set(formatPath(path), field);
    if (field) this.noteVariable(field, path);

    if (members) {
      const entries = Object.entries(members).map(([key, member]) => {
        const value = this.resolve(member, memberSchema(wanted, key), [...path, key]);
        const isEmptyTag = wanted instanceof z.ZodRecord && member instanceof Field && member.source === '';
        return [key, isEmptyTag ? '' : value];
      });
      return Object.fromEntries(entries.filter(([, value]) => value !== undefined));
    }
    const items = field?.isList ? field.items : draft;
    if (Array.isArray(items)) {
      const element = wanted instanceof z.ZodArray ? wanted.element : undefined;
      return items.map((item, index) => this.resolve(item, element, [...path, index]));
    }
    return field ? scalarFor(wanted, field) : draft;
  }

  private noteVariable(field: Field, path: PropertyKey[]): void {
    const text = field.text ?? '';
    // Bootstrap data and add-ons may hold shell variables. It is a mistake only if the whole text is one variable.
    const isData =
      /^((joinB|b)ootstrap\.(t|insecureT)ext|kubernetes\.addons)$/.test(formatPath(path.slice(-2))) &&
      !/^\$\{\w+\}\s*$/.test(text);
    const message = unexpandedVariable(String(field.path.at(-1))) ?? (isData ? undefined : unexpandedVariable(text));
    if (message) this.variables.set(formatPath(path), field.problem(message));
  }
}

/** A path without its leading `machines[0].` or `pools[0].`. */
export function withinEntry(path: string): string {
  return path.replace(/^(machines|pools)\[\d+]\./, '');
}

/** Of a union that takes a list, a map or an object, as kubeadm's arguments and `heal` do, the side that the value has. */
function schemaFor(draft: unknown, schema: z.core.$ZodType | undefined): z.core.$ZodType | undefined {
  if (schema instanceof z.ZodOptional) return schemaFor(draft, schema.unwrap());
  if (!(schema instanceof z.ZodUnion)) return schema;
  const isList = draft instanceof Field && draft.isList;
  const sides = isList ? [z.ZodArray] : [z.ZodRecord, z.ZodObject];
  return schema.options.find((option) => sides.some((side) => option instanceof side)) ?? schema;
}

function memberSchema(schema: z.core.$ZodType | undefined, key: string): z.core.$ZodType | undefined {
  if (schema instanceof z.ZodRecord) return schema.valueType;
  return schema instanceof z.ZodObject ? (schema.shape as z.ZodRawShape)[key] : undefined;
}

/** Where a string is wanted, it is the text as written: `3.0`, `0.10` and `012345678901` are not numbers. */
function scalarFor(wanted: z.core.$ZodType | undefined, { scalar, text }: Field): unknown {
  if (text === undefined) return scalar;
  if (wanted instanceof z.ZodString || wanted instanceof z.ZodEnum) return text;
  if (wanted instanceof z.ZodBoolean && (YES.test(text) || NO.test(text))) return YES.test(text);
  return scalar;
}

/** A machine or a pool as the files have it, or a template, whose `fields` have no name. */
export interface EntryDraft {
  /** An item of a request's `machines` or `pools`, or the fields of a request to delete. */
  fields: Draft;
  isPool?: boolean;
  templateName?: string;
  /** The control plane or MachineDeployment that this entry comes from, or that uses this template. */
  owner?: Field;
  /** The machine's index in its control plane. */
  ordinal?: number;
  /** The field that names the entry's bootstrap Secret. */
  secretName?: Field;
  /** What its bootstrap data is made from, unless it is given some. */
  config?: KubeadmConfig;
  /** The labels that its Machines have or would have, and what holds their annotations, the most particular last. */
  metadata?: { labels: Labels; holders: Field[] };
  /** A Machine's failure domain. */
  zone?: Field;
  /** The `bootstrap` at the top of the entry's request. */
  sharedBootstrap?: Field;
  /** Set if the files do not hold the object that has the entry's spec. */
  missing?: ManifestProblem;
}

/** A KubeadmConfigSpec, and the control plane, template or config that holds it. */
export interface KubeadmConfig {
  object: Field;
  role: Role;
  spec: Field;
  /** The fields of a machine or pool that go with data from this spec. */
  fields: Draft;
}

export interface EntryDrafts {
  /** Machines, pools and templates. */
  entries: EntryDraft[];
  problems: ManifestProblem[];
}

export function nameOfDraft({ fields }: EntryDraft): string | undefined {
  return textOf(fields.name);
}

/** A request with no `name` is a template. An item of a list always has that key, so it is never a template. */
export function isTemplate({ fields }: EntryDraft): boolean {
  return !('name' in fields);
}

/** Whether the `adopt` option takes over an instance for this entry. */
export function isAdopted({ fields, isPool }: EntryDraft, { adopt = false }: ManifestOptions): boolean {
  const { providerID, instanceID } = asDraft(fields.spec) ?? {};
  return adopt && !isPool && (isSet(providerID) || isSet(instanceID));
}

export function isSame(a: unknown, b: Field): boolean {
  if (a instanceof Field && a.source !== undefined) return a.source === b.source;
  return isDeepStrictEqual(new Resolved(a, z.unknown()).value, new Resolved(b, z.unknown()).value);
}
