import { readFileSync } from 'node:fs';
import { expect, test } from 'vitest';
import { z } from 'zod';
import { requestSchemas } from '../../contract/schemas/requests.js';
import { resultSchemas } from '../../contract/schemas/results.js';

const read = (name: string) => JSON.parse(readFileSync(new URL(`../../schemas/${name}.json`, import.meta.url), 'utf8'));

const isBlank = (branch) => branch.type === 'null' || branch.const === '';

/** What a schema demands: each definition is put in its place, and the blanks and descriptions are taken out. */
function rulesOf({ $defs, title, ...schema }) {
  const replacer = (key, node) => {
    if (key === 'description' && typeof node === 'string') return undefined;
    if (node?.$ref) return replacer(key, $defs[node.$ref.replace('#/$defs/', '')]);
    const given = node?.anyOf?.filter((branch) => !isBlank(branch));
    return given?.length === 1 ? replacer(key, given[0]) : node;
  };
  return JSON.parse(JSON.stringify(schema, replacer));
}

test.each([
  ['request', requestSchemas],
  ['result', resultSchemas],
])('named definitions change no rule of any %s', (kind, schemas) => {
  for (const [workflow, schema] of Object.entries(schemas)) {
    const plain = z.toJSONSchema(schema, { io: 'input' });
    expect(rulesOf(read(`${workflow}.${kind}`)), workflow).toEqual(rulesOf(plain));
  }
});

test('every request has the same definition of a cluster', () => {
  const { Cluster } = read('createMachine.request').$defs;
  expect(Cluster.required).toEqual(['name', 'region']);
  for (const workflow of Object.keys(requestSchemas)) {
    expect(read(`${workflow}.request`).$defs.Cluster, workflow).toEqual(Cluster);
  }
});

test('generated code has no field for plain bootstrap text', () => {
  const { properties } = read('types/Bootstrap');
  expect(properties).toHaveProperty('sealed');
  expect(properties).not.toHaveProperty('text');
});
