import { textOf } from './draft.js';
import { Field } from './field.js';
import type { Inventory } from './inventory.js';
import { duplicateProblems } from './objects.js';
import { type ManifestProblem, unexpandedVariable } from './problems.js';

// The values of Secrets and ConfigMaps.

/** A placeholder for a value that could not be read, so that it is not also reported as absent. */
export const UNREADABLE = Buffer.from('?');

/** What a reader met on its way. `used` holds the objects that it read, which no warning may call ignored. */
export class Findings {
  readonly problems: ManifestProblem[] = [];
  readonly missing: ManifestProblem[] = [];
  readonly used = new Set<Field>();

  constructor(private readonly inventory: Inventory) {}

  /** The object of that name. If `name` is a field of the files, an absent object is reported there. */
  take(kind: 'Secret' | 'ConfigMap', name: Field | string): Field | undefined {
    const found = this.inventory.named(kind, name instanceof Field ? name.text : name);
    this.problems.push(...duplicateProblems(found));
    if (found[0]) this.used.add(found[0]);
    else if (name instanceof Field && !name.text) this.problems.push(name.problem('is required'));
    else if (name instanceof Field)
      this.missing.push(name.problem(`names ${kind} ${name.text ?? ''}, which the files do not hold`));
    return found[0];
  }
}

function mapsOf(holder: Field): [plain: Field, encoded: Field] {
  return holder.at('kind').text === 'ConfigMap'
    ? [holder.at('data'), holder.at('binaryData')]
    : [holder.at('stringData'), holder.at('data')];
}

export function keysOf(holder: Field): string[] {
  return [...new Set(mapsOf(holder).flatMap(({ members }) => Object.keys(members)))].sort();
}

/** Where a key's value is written, or would be. */
export function fieldOf(holder: Field, key: string): Field {
  const [plain, encoded] = mapsOf(holder);
  return (plain.at(key).isSet ? plain : encoded).at(key);
}

export function valueOf(holder: Field, key: string, problems: ManifestProblem[]): Field | Buffer | undefined {
  const [plain, encoded] = mapsOf(holder);
  if (plain.at(key).isSet) return plain.at(key);
  if (!encoded.at(key).isSet) return undefined;
  const base64 = encoded.at(key).text?.replace(/\s/g, '');
  // Node's decoder skips what it does not know.
  if (base64 && /^[A-Za-z0-9+/]+={0,2}$/.test(base64)) return Buffer.from(base64, 'base64');
  const variable = base64?.startsWith('${') ? unexpandedVariable(base64) : undefined;
  const advice = `must be base64. Plain text goes under ${String(plain.path.at(-1))}`;
  problems.push(encoded.at(key).problem(variable ?? advice));
  return UNREADABLE;
}

/** A value as bytes. An absent one is empty. */
export function bytesOf(holder: Field, key: string, problems: ManifestProblem[]): Buffer {
  const value = valueOf(holder, key, problems);
  if (value instanceof Field && value.text === undefined) problems.push(value.problem('must be a string'));
  return value instanceof Buffer ? value : Buffer.from(textOf(value) ?? '');
}
