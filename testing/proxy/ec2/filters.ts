import type { Params } from '../call.js';
import { listOf, structuresOf, toStructures } from '../params.js';

/** What an item holds under a filter's name. */
type Reader<Item> = (item: Item) => (string | undefined)[];

/** Takes out of a call the filters that `readerFor` knows, to apply them here instead of in moto. */
export function splitFilters<Item>(params: Params, readerFor: (name: string) => Reader<Item> | undefined) {
  const forMoto: Params[] = [];
  const tests: ((item: Item) => boolean)[] = [];
  for (const filter of structuresOf(params, 'Filter')) {
    const read = readerFor(filter.Name ?? '');
    const patterns = read ? listOf(filter, 'Value').map(wildcardPattern) : [];
    if (!read) forMoto.push(filter);
    else tests.push((item) => read(item).some((value) => value !== undefined && patterns.some((p) => p.test(value))));
  }
  const others = Object.entries(params).filter(([name]) => !name.startsWith('Filter.'));
  return {
    motoParams: { ...Object.fromEntries(others), ...toStructures('Filter', forMoto) },
    passes: (item: Item) => tests.every((test) => test(item)),
  };
}

/** To EC2, `?` is one character or none. CAPA's default image name relies on that. */
function wildcardPattern(value: string): RegExp {
  const source = value.replace(/\\.|\W/g, (token) => ({ '*': '.*', '?': '.?' })[token] ?? `\\${token.at(-1)}`);
  return new RegExp(`^${source}$`);
}
