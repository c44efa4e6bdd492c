import type { Params } from '../call.js';
import { listOf, structuresOf, toStructures, without } from '../params.js';
import { itemsOf, type Tagged } from './xml.js';

/** Returns an item's values for one filter. */
export type Reader<Item> = (item: Item) => (string | undefined)[];

/** Takes out of a call the filters that `readerFor` knows, to apply them here instead of in moto. */
export function splitFilters<Item>(
  params: Params,
  readerFor: (name: string) => Reader<Item> | undefined,
): { motoParams: Params; passes: (item: Item) => boolean } {
  const forMoto: Params[] = [];
  const tests: ((item: Item) => boolean)[] = [];
  for (const filter of structuresOf(params, 'Filter')) {
    const read = readerFor(filter.Name ?? '');
    const patterns = read ? listOf(filter, 'Value').map(wildcardPattern) : [];
    if (!read) forMoto.push(filter);
    else tests.push((item) => read(item).some((value) => value !== undefined && patterns.some((p) => p.test(value))));
  }
  return {
    motoParams: { ...without(params, /^Filter\./), ...toStructures('Filter', forMoto) },
    passes: (item: Item) => tests.every((test) => test(item)),
  };
}

export function tagReader(filterName: string): Reader<Tagged> | undefined {
  if (filterName === 'tag-key') return ({ tagSet }) => itemsOf(tagSet).map(({ key }) => key);
  if (filterName === 'tag-value') return ({ tagSet }) => itemsOf(tagSet).map(({ value }) => value);
  if (!filterName.startsWith('tag:')) return undefined;
  return ({ tagSet }) => [itemsOf(tagSet).find(({ key }) => `tag:${key}` === filterName)?.value];
}

/** To EC2, `?` is one character or none. CAPA's default image name relies on that. */
export function wildcardPattern(value: string): RegExp {
  const source = value.replace(/\\.|\W/g, (token) => ({ '*': '.*', '?': '.?' })[token] ?? `\\${token.slice(-1)}`);
  return new RegExp(`^${source}$`);
}
