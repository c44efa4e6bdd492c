import { closest, distance } from 'fastest-levenshtein';
import { z } from 'zod';
import type { Problem } from '../core/failures.js';
import { isObject } from '../core/objects.js';

export { isObject };

export function formatPath(segments: readonly PropertyKey[]): string {
  return segments
    .map((segment, index) => (typeof segment === 'number' ? `[${segment}]` : `${index ? '.' : ''}${String(segment)}`))
    .join('');
}

const MAY_BE_EMPTY = new Set(['sshKeyName', 'text', 'insecureText', 'sealed']);
const TAG_MAPS = new Set(['additionalTags', 'tags']);
const MAX_DEPTH = 16;

/** Drops `null` and `""`, which Go writes for an unset field. An empty string stays where it has a meaning. */
export function withoutBlanks(value: unknown, depth = 0): unknown {
  if (depth > MAX_DEPTH) return value;
  if (Array.isArray(value)) return value.map((item) => withoutBlanks(item, depth + 1));
  if (!isObject(value)) return value;
  return Object.fromEntries(
    Object.entries(value)
      .filter(([key, item]) => item !== null && item !== undefined && (item !== '' || MAY_BE_EMPTY.has(key)))
      .map(([key, item]) => [key, TAG_MAPS.has(key) ? item : withoutBlanks(item, depth + 1)]),
  );
}

/** Every way in which the value does not fit the schema. No message quotes a value, which may be secret. */
export function schemaProblems(schema: z.ZodType, value: unknown): Problem[] {
  return problemsIn(schema.safeParse(value, { error: plainMessage }).error?.issues ?? []);
}

function problemsIn(issues: z.core.$ZodIssue[]): Problem[] {
  return issues.flatMap((issue): Problem[] => {
    // For a union such as "false or an object", report the object's own problems if the value is an object.
    const meant =
      issue.code === 'invalid_union' && issue.errors.find((inner) => inner.some(({ path }) => path.length > 0));
    if (meant) return under(formatPath(issue.path), problemsIn(meant));
    if (issue.code === 'unrecognized_keys') {
      const messages = issue.message.split('\n');
      return issue.keys.map((key, index) => ({
        path: formatPath([...issue.path, key]),
        message: messages[index] ?? '',
      }));
    }
    const message = issue.code === 'invalid_key' ? issue.issues[0]?.message : undefined;
    return [{ path: formatPath(issue.path), message: message ?? issue.message }];
  });
}

/** The fields that are valid by themselves, so that rules can be checked even when another field is invalid. */
export function validFields<Schema extends z.ZodObject>(schema: Schema, value: unknown): Partial<z.infer<Schema>> {
  const shape = new Map<string, z.ZodType>(Object.entries(schema.shape));
  const valid = Object.entries(isObject(value) ? value : {}).filter(
    ([key, item]) => shape.get(key)?.safeParse(item).success,
  );
  return Object.fromEntries(valid) as Partial<z.infer<Schema>>;
}

export function under(prefix: string, problems: Problem[]): Problem[] {
  return problems.map(({ path, message }) => ({
    path: [prefix, path].filter(Boolean).join(path.startsWith('[') ? '' : '.'),
    message,
  }));
}

const TYPE_NAMES: Record<string, string> = {
  array: 'a list',
  boolean: 'true or false',
  int: 'a whole number',
  number: 'a number',
  object: 'an object',
  record: 'an object',
  string: 'a string',
};

const SIZE_UNITS: Record<string, string> = { array: ' items', string: ' characters' };

function plainMessage(issue: z.core.$ZodRawIssue): string | undefined {
  if (issue.code === 'unrecognized_keys') {
    const known = issue.inst instanceof z.ZodObject ? Object.keys(issue.inst.shape) : [];
    return issue.keys.map((key) => unknownField(key, known)).join('\n');
  }
  if (issue.input === undefined) return 'is required';
  if (issue.code === 'invalid_type') return `must be ${TYPE_NAMES[issue.expected] ?? issue.expected}`;
  if (issue.code === 'invalid_value') return `must be one of ${issue.values.map(String).join(', ')}`;
  if (issue.code === 'too_big') return `must be at most ${issue.maximum}${SIZE_UNITS[issue.origin] ?? ''}`;
  if (issue.code === 'too_small') {
    const unit = SIZE_UNITS[issue.origin];
    return unit && issue.minimum === 1 ? 'cannot be empty' : `must be at least ${issue.minimum}${unit ?? ''}`;
  }
  return undefined;
}

function unknownField(key: string, known: string[]): string {
  const lowerCased = known.map((name) => name.toLowerCase());
  const typed = key.toLowerCase().slice(0, 100);
  const nearest = closest(typed, lowerCased);
  const isNear =
    known.length > 0 && (distance(typed, nearest) <= Math.max(2, typed.length / 2) || nearest.includes(typed));
  return isNear ? `unknown field; did you mean "${known[lowerCased.indexOf(nearest)] ?? ''}"?` : 'unknown field';
}
