import type { Params } from './call.js';

/** The values of `prefix.1`, `prefix.2` and so on. */
export function listOf(params: Params, prefix: string): string[] {
  const values = [];
  for (let value; (value = params[`${prefix}.${values.length + 1}`]) !== undefined;) values.push(value);
  return values;
}

export function toList(prefix: string, values: string[]): Params {
  return Object.fromEntries(values.map((value, index) => [`${prefix}.${index + 1}`, value]));
}

/** The members of a list of structures, each with its `prefix.N.` taken off. */
export function structuresOf(params: Params, prefix: string): Params[] {
  const structures: Record<string, Params> = {};
  for (const [name, value] of Object.entries(params)) {
    const [, index, field] = (name.startsWith(prefix) && /^\.(\d+)\.(.+)/.exec(name.slice(prefix.length))) || [];
    if (index && field) (structures[index] ??= {})[field] = value;
  }
  return Object.values(structures);
}

export function toStructures(prefix: string, structures: Params[]): Params {
  return Object.fromEntries(
    structures.flatMap((structure, index) =>
      Object.entries(structure).map(([name, value]) => [`${prefix}.${index + 1}.${name}`, value]),
    ),
  );
}

export function tagsOf(params: Params): Params {
  return Object.fromEntries(structuresOf(params, 'Tag').map(({ Key = '', Value = '' }) => [Key, Value]));
}

export function tagSpecification(params: Params, resourceType: string): Params | undefined {
  return structuresOf(params, 'TagSpecification').find(({ ResourceType }) => ResourceType === resourceType);
}

export function without(params: Params, names: RegExp): Params {
  return Object.fromEntries(Object.entries(params).filter(([name]) => !names.test(name)));
}
