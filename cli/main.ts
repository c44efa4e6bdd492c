#!/usr/bin/env node
import { parseArgs } from 'node:util';
import { CommanderError } from 'commander';
import { EXIT } from './exit.js';
import type { Flags } from './flags.js';
import { buildProgram } from './program.js';

// A reader may close the pipe early, as `head` does. That is no failure.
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

/** Parses the output flags by themselves, so that a mistake in another argument is reported in that format. */
function outputAskedFor(): Flags {
  const { json, output } = parseArgs({ options: { output: { type: 'string', short: 'o' } }, strict: false }).values;
  return output === 'json' || output === 'yaml' ? { json: true, output } : { json: json === true };
}
