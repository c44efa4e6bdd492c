import { formatPath } from '../../contract/validation/parse.js';
import type { ManifestProblem } from './problems.js';

export type Scalar = string | number | boolean | null;

/** A parsed value. An alias shares its anchor's `value`, so it takes no room until it is read. */
export interface Tree {
  line: number;
  value: Scalar | Tree[] | Map<string, Tree>;
  /** A scalar as it was written: `0.10`, where `value` is 0.1. */
  text?: string;
  /** Whether the loader has made use of the whole value. What it has not is reported as ignored. */
  isRead?: boolean;
}

/** A place in a file, which may hold nothing. `at` never fails, and an absent field has its nearest parent's line. */
export class Field {
  constructor(
    readonly file: string,
    private readonly tree: Tree | undefined,
    readonly path: readonly (string | number)[] = [],
    readonly line = tree?.line,
  ) {}

  at(...keys: (string | number)[]): Field {
    return keys.reduce<Field>((field, key) => field.child(key), this);
  }

  /** Whether the key is there at all, even with no value. */
  get isPresent(): boolean {
    return this.tree !== undefined;
  }

  /** Go writes an unset field as `null` or `""`. */
  get isSet(): boolean {
    return this.isPresent && this.tree?.value !== null && this.tree?.value !== '';
  }

  get isMap(): boolean {
    return this.tree?.value instanceof Map;
  }

  get isList(): boolean {
    return Array.isArray(this.tree?.value);
  }

  get scalar(): Scalar | undefined {
    return this.isMap || this.isList ? undefined : (this.tree?.value as Scalar | undefined);
  }

  /** A scalar as it was written, even if it is blank. To ask for it is to read it. */
  get source(): string | undefined {
    if (this.tree?.text !== undefined) this.markRead();
    return this.tree?.text;
  }

  get text(): string | undefined {
    return this.isSet ? this.source : undefined;
  }

  get members(): Record<string, Field> {
    const keys = this.tree?.value instanceof Map ? [...this.tree.value.keys()] : [];
    return Object.fromEntries(keys.map((key) => [key, this.child(key)]));
  }

  get items(): Field[] {
    return Array.isArray(this.tree?.value) ? this.tree.value.map((_, index) => this.child(index)) : [];
  }

  get isRead(): boolean {
    return this.tree?.isRead === true;
  }

  markRead(): void {
    if (this.tree) this.tree.isRead = true;
  }

  get place(): string {
    return `${this.file}:${this.line ?? 1}`;
  }

  /** A new text that is derived from this field, and whose problems are reported here. */
  withText(text: string): Field {
    this.markRead();
    return new Field(this.file, { line: this.line ?? 1, value: text, text }, this.path);
  }

  /** This field with the value that its text was parsed to. Every part of that value has this field's line. */
  withContent({ tree }: Field): Field {
    return new Field(this.file, tree && onLine(tree, this.line ?? 1), this.path);
  }

  /** This object with its `kind`, which the items of a typed list such as a SecretList leave out. */
  withKind(kind: string): Field {
    if (!(this.tree?.value instanceof Map) || this.at('kind').isSet) return this;
    const value = new Map(this.tree.value).set('kind', { line: this.tree.line, value: kind, text: kind });
    return new Field(this.file, { ...this.tree, value }, this.path);
  }

  /** `rest` continues this field's path, and starts with `.` or `[`. */
  problem(message: string, rest = ''): ManifestProblem {
    const path = (formatPath(this.path) + rest).replace(/^\./, '');
    return { file: this.file, line: this.line, path, message };
  }

  private child(key: string | number): Field {
    const value = this.tree?.value;
    let tree: Tree | undefined;
    if (value instanceof Map) tree = value.get(String(key));
    else if (Array.isArray(value) && typeof key === 'number') tree = value[key];
    return new Field(this.file, tree, [...this.path, key], tree?.line ?? this.line);
  }
}

function onLine({ value, text }: Tree, line: number): Tree {
  if (Array.isArray(value)) return { line, value: value.map((item) => onLine(item, line)) };
  if (!(value instanceof Map)) return { line, value, text };
  return { line, value: new Map([...value].map(([key, member]) => [key, onLine(member, line)])) };
}
