// Compiles the source into dist/, bundles the workflows and writes the JSON Schemas.
import { execFileSync } from 'node:child_process';
import { chmodSync, cpSync, mkdirSync, rmSync, writeFileSync } from 'node:fs';
import { createRequire } from 'node:module';
import { fileURLToPath } from 'node:url';
import { bundleWorkflowCode, DefaultLogger } from '@temporalio/worker';
import { z } from 'zod';

process.chdir(fileURLToPath(new URL('..', import.meta.url)));

// What a deleted source file left behind would otherwise be published.
rmSync('dist', { recursive: true, force: true });

// Types are `npm run typecheck`'s job, and checking them would triple the time to a first run.
const tsc = createRequire(import.meta.url).resolve('typescript/bin/tsc');
execFileSync(process.execPath, [tsc, '--noCheck'], { stdio: 'inherit' });
cpSync('bootstrap/fetcher.py', 'dist/bootstrap/fetcher.py');
chmodSync('dist/cli/main.js', 0o755);
await import('./document-types.js');

const { code } = await bundleWorkflowCode({
  workflowsPath: fileURLToPath(new URL('../dist/workflows/index.js', import.meta.url)),
  logger: new DefaultLogger('WARN'),
});
writeFileSync('dist/workflow-bundle.js', code);

const { requestSchemas } = await import('../dist/contract/schemas/requests.js');
const { failureDetailsSchema, hookInputSchema, hookResultSchema, progressSchema, resultSchemas } =
  await import('../dist/contract/schemas/results.js');
const { addonsSchema, clusterKeysSchema } = await import('../dist/contract/schemas/kubernetes.js');
const schemas = {
  ...Object.fromEntries(Object.entries(requestSchemas).map(([name, schema]) => [`${name}.request`, schema])),
  ...Object.fromEntries(Object.entries(resultSchemas).map(([name, schema]) => [`${name}.result`, schema])),
  progress: progressSchema,
  hookInput: hookInputSchema,
  hookResult: hookResultSchema,
  failureDetails: failureDetailsSchema,
  addons: addonsSchema,
  clusterKeys: clusterKeysSchema,
};
mkdirSync('schemas', { recursive: true });
for (const [name, schema] of Object.entries(schemas)) {
  // As input, a result's schema allows the fields that later releases add.
  const json = z.toJSONSchema(schema, { io: 'input' });
  const isFromCallers = name.endsWith('.request') || name === 'hookResult';
  writeFileSync(`schemas/${name}.json`, `${JSON.stringify(json, isFromCallers ? allowingBlanks : null, 2)}\n`);
}

/** The engine takes `null` for an optional field as absent, and `""` too, which Go writes for an unset string. */
function allowingBlanks(_key, node) {
  if (node?.type !== 'object' || !node.properties) return node;
  const properties = Object.entries(node.properties).map(([field, property]) => {
    if (node.required?.includes(field)) return [field, property];
    const { description, ...given } = property;
    const blanks = [{ type: 'null' }, ...(given.type === 'string' ? [{ const: '' }] : [])];
    return [field, { description, anyOf: [given, ...blanks] }];
  });
  return { ...node, properties: Object.fromEntries(properties) };
}

writeFileSync('dist/.built', '');
