#!/usr/bin/env node
import { parseArgs } from 'node:util';
import { CommanderError } from 'commander';
import { EXIT } from './exit.js';
import type { OutputFlags } from './flags.js';
import { buildProgram } from './program.js';

// A reader that has seen enough, as `head` does, is not a failure.
for (const stream of [process.stdout, process.stderr]) {
  stream.on('error', (error: NodeJS.ErrnoException) => {
    if (error.code !== 'EPIPE') throw error;
  });
}

try {
  await buildProgram().parseAsync();
} catch (error) {
  const flags = outputAskedFor();
  if (error instanceof CommanderError) {
    process.exitCode = error.exitCode === 0 ? EXIT.success : EXIT.invalid;
    const message = error.message.replace(/^error: /, '');
    if (flags.json && error.exitCode !== 0) {
      const { printData } = await import('./output/results.js');
      printData({ error: { type: 'InvalidRequest', message, details: {} } }, flags);
    }
  } else {
    const { reportFailure } = await import('./output/failure.js');
    process.exitCode = reportFailure(error, flags);
  }
}

/** Read apart from the other arguments, as it must hold when those are wrong. */
function outputAskedFor(): OutputFlags {
  const { json, output } = parseArgs({ options: { output: { type: 'string', short: 'o' } }, strict: false }).values;
  return output === 'json' || output === 'yaml' ? { json: true, output } : { json: json === true };
}
