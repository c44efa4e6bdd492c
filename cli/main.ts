#!/usr/bin/env node
import { CommanderError } from 'commander';
import { EXIT } from './exit.js';
import { printJson } from './output/terminal.js';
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
  const json = process.argv.includes('--json');
  if (error instanceof CommanderError) {
    process.exitCode = error.exitCode === 0 ? EXIT.success : EXIT.invalid;
    const message = error.message.replace(/^error: /, '');
    if (json && error.exitCode !== 0) printJson({ error: { type: 'InvalidRequest', message, details: {} } });
  } else {
    const { reportFailure } = await import('./output/failure.js');
    process.exitCode = reportFailure(error, { json });
  }
}
