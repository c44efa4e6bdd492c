// Compiles the source into dist/, bundles the workflows and writes the JSON Schemas.
import { execFileSync } from 'node:child_process';
import { chmodSync, cpSync, rmSync, writeFileSync } from 'node:fs';
import { createRequire } from 'node:module';
import { fileURLToPath } from 'node:url';
import { bundleWorkflowCode, DefaultLogger } from '@temporalio/worker';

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

// It reads what has just been compiled.
await import('./write-schemas.js');

writeFileSync('dist/.built', '');
