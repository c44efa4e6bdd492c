import { distance } from 'fastest-levenshtein';
import { z } from 'zod';
import { schemaProblems } from '../../contract/validation/parse.js';
import { Resolved } from './draft.js';
import type { Field } from './field.js';
import type { ManifestProblem } from './problems.js';

export function nameOf(object: Field): Field {
  return object.at('metadata', 'name');
}

export function labelOf(object: Field, label: string): Field {
  return object.at('metadata', 'labels', label);
}

export function annotationOf(object: Field, annotation: string): Field {
  return object.at('metadata', 'annotations', annotation);
}

/** An object's whole spec as a plain value, or nothing if the object has a problem. */
export function readSpec<T>(object: Field, schema: z.ZodType<T>, problems: ManifestProblem[]): T | undefined {
  const resolved = new Resolved(object.at('spec'), schema);
  // Go writes an unset field as null. A label's value may well be empty.
  const spec: unknown = JSON.parse(JSON.stringify(resolved.value ?? {}), (_, value: unknown) => value ?? undefined);
  const found = [...envelopeProblems(object), ...resolved.explain(schemaProblems(schema, spec))];
  problems.push(...found);
  return found.length === 0 ? (spec as T) : undefined;
}

/** For objects that share a name: a problem for each but the first. */
export function duplicateProblems([first, ...others]: Field[]): ManifestProblem[] {
  return others.map((object) => nameOf(object).problem(`is already defined at ${first?.place ?? ''}`));
}

/** Refuses the members of `field` that are not `known`, each with the nearest name that is. */
export function unknownMembers(field: Field, known: readonly string[]): ManifestProblem[] {
  const schema = z.strictObject(Object.fromEntries(known.map((key) => [key, z.unknown().optional()])));
  const unknown = Object.entries(field.members).filter(([key]) => !known.includes(key));
  const resolved = new Resolved(Object.fromEntries(unknown), schema);
  return schemaProblems(schema, resolved.value).map((problem) => resolved.locate(problem));
}

/** Catches a field of the spec that has lost its indentation. */
export function envelopeProblems(object: Field): ManifestProblem[] {
  return unknownMembers(object, ['apiVersion', 'kind', 'metadata', 'spec', 'status']);
}

export function templateProblems(object: Field): ManifestProblem[] {
  const spec = object.at('spec');
  return [...unknownMembers(spec, ['template']), ...unknownMembers(spec.at('template'), ['metadata', 'spec'])];
}

export function isTypoOf(typed: string, meant: string): boolean {
  return typed !== meant && distance(typed.slice(0, 100).normalize('NFKC').toLowerCase(), meant.toLowerCase()) <= 2;
}

/** For an object that is only partly read. A field that is not read is refused only if it looks like a typo. */
export function misspeltMembers(field: Field, read: readonly string[]): ManifestProblem[] {
  return Object.entries(field.members).flatMap(([key, member]) => {
    const meant = read.find((known) => isTypoOf(key, known));
    return meant ? [member.problem(`unknown field; did you mean "${meant}"?`)] : [];
  });
}
