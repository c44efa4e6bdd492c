import { port } from './flag-values.js';
import { choice, type CommandDefinition, flag, outputFlags, specFlags } from './flags.js';

/** The commands that start no workflow, under their headings in `--help`. */
export const LOCAL_COMMANDS: Record<string, CommandDefinition[]> = {
  'Prepare, without a server:': [
    {
      usage: 'validate [name...]',
      summary: 'Check requests and manifests',
      flags: [specFlags, outputFlags],
      examples: ['validate -f cluster-api/', 'validate -f - < template.yaml'],
      load: async () => (await import('./commands/validate.js')).validate,
    },
    {
      usage: 'seal [name...]',
      summary: 'Print a request with its bootstrap data sealed',
      flags: [specFlags],
      examples: ['seal -f request.json > sealed.json'],
      load: async () => (await import('./commands/validate.js')).seal,
    },
    {
      usage: 'iam-policy [name...]',
      summary: 'Print IAM policies for the worker, masters and nodes',
      flags: [
        flag('--feature <name...>', 'features to allow, besides those that the files use'),
        flag('--pass-role <role...>', "the roles in the machines' instance profiles, by name or ARN"),
        choice('--for <who>', 'print only that policy', ['worker', 'controlPlane', 'node', 'assumeRole']),
        specFlags,
      ],
      examples: ['iam-policy', 'iam-policy -f cluster-api/ --for worker > policy.json'],
      load: async () => (await import('./commands/iam-policy.js')).iamPolicy,
    },
    {
      usage: 'keygen',
      summary: 'Print a new key for MILLWRIGHT_SEAL_KEYS',
      examples: ['keygen'],
      load: async () => (await import('./commands/keygen.js')).keygen,
    },
    {
      usage: 'completion <shell>',
      summary: 'Print a completion script for bash or zsh',
      examples: ['completion bash > ~/.local/share/bash-completion/completions/millwright'],
      load: async () => (await import('./commands/completion.js')).completion,
    },
  ],

  'Run the engine:': [
    {
      usage: 'worker',
      summary: 'Run a worker; its settings come from the environment',
      examples: ['worker'],
      load: async () => (await import('./commands/worker.js')).worker,
    },
    {
      usage: 'dev',
      summary: 'Run Temporal, an AWS emulator and a worker locally',
      flags: [
        flag('--port <port>', "Temporal's port (default: a free one)", port),
        flag('--ui-port <port>', "the web UI's port (default: a free one)", port),
        flag('--aws-port <port>', "the emulator's port (default: a free one)", port),
      ],
      examples: ['dev', 'dev --ui-port 8233'],
      load: async () => (await import('./commands/dev.js')).dev,
    },
    {
      usage: 'demo',
      summary: 'Install, change and remove a cluster on an emulator',
      examples: ['demo'],
      load: async () => (await import('./commands/demo.js')).demo,
    },
  ],
};
