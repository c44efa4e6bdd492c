#!/usr/bin/env node
import { Command } from 'commander';

const program = new Command('millwright');

program.command('keygen').action(async () => {
  const { generateKey } = await import('../sealing/keys.js');
  console.log(generateKey());
});

program.command('worker').action(async () => {
  const { runWorker, SettingsError } = await import('../worker/index.js');
  try {
    await runWorker();
  } catch (error) {
    if (!(error instanceof SettingsError)) throw error;
    console.error(error.message);
    process.exitCode = 2;
  }
});

await program.parseAsync();
