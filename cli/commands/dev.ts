import { rmSync } from 'node:fs';
import { mkdtemp, writeFile } from 'node:fs/promises';
import { createRequire } from 'node:module';
import { tmpdir } from 'node:os';
import { dirname, join } from 'node:path';
import { webUiLinks } from '../../client/index.js';
import { type Stack, type StackOptions, startStack } from '../../testing/index.js';
import { CommandError, untilStopped } from '../exit.js';
import { faultOf } from '../faults.js';
import { print, say, shellWord, table } from '../output/terminal.js';
import { serveFaults } from './fault.js';

/** Variables in the user's shell that would override or break the settings that are printed. */
const IN_THE_WAY = /^(AWS_\w+|TEMPORAL_\w+|MILLWRIGHT_(DATA_CONVERTER|CLUSTER))$/;

const PACKAGE_FOLDER = dirname(createRequire(import.meta.url).resolve('millwright-aws/package.json'));

export const EXAMPLES = join(PACKAGE_FOLDER, 'examples');

/** How a shell runs this command line, which need not be on its PATH. */
export const COMMAND = [process.execPath, join(PACKAGE_FOLDER, 'dist', 'cli', 'main.js')].map(shellWord).join(' ');

/** The emulator's delays: long enough to watch, and far shorter than on AWS. */
const PACE = { pendingMs: 3000, shuttingDownMs: 2000, initializingMs: 5000, targetInitialMs: 2000 };

/** Standard output is a shell script that points other terminals at the stack. The worker's log is on standard error. */
export async function dev(flags: { port?: number; uiPort?: number; awsPort?: number }): Promise<void> {
  const { port, uiPort, awsPort } = flags;
  const inTheWay = Object.keys(process.env).filter((name) => IN_THE_WAY.test(name));
  const worker = { onOutput: (text: string): void => void process.stderr.write(text) };
  say('Starting Temporal, an AWS emulator and a worker, on this computer only.');

  const options = { temporal: { ui: true, port, uiPort }, awsPort, worker, productionDelays: true };
  await withLocalStack(options, async (stack) => {
    stack.proxy.configure(PACE);
    const interrupted = untilStopped();
    const networkFile = await writeNetworkFile(stack);
    const faults = await serveFaults(async (request) => {
      await faultOf(request)(stack);
      // Clearing the faults also ends the delays.
      stack.proxy.configure(PACE);
    });
    const settings = { ...stack.settings, MILLWRIGHT_FAULT_PORT: new URL(faults.endpoint).port };
    print([...comments(links(stack)), ...settingLines(settings, inTheWay), ...comments(guide(stack, networkFile))]);
    say(`Ready, with the web UI at ${stack.uiUrl ?? ''}. Ctrl-C stops everything, and nothing is kept.`, 'green');

    const ended = await Promise.race([interrupted, stack.ended]).finally(faults.close);
    if (ended) throw new CommandError('Failed', `${ended} stopped unexpectedly.`);
    say('Stopping.');
  });
}

async function writeNetworkFile({ region, network }: Stack): Promise<string> {
  const folder = await mkdtemp(join(tmpdir(), 'millwright-dev-'));
  process.once('exit', () => rmSync(folder, { recursive: true, force: true }));
  const file = join(folder, 'network.json');
  await writeFile(file, JSON.stringify({ cluster: { region, ...network } }, null, 2));
  return file;
}

function links({ uiUrl = '', millwright: { taskQueue } }: Stack): string[] {
  const { needsAttention, inProgress, inventory } = webUiLinks(uiUrl, { taskQueue });
  const rows = [
    ['Needs attention:', needsAttention],
    ['In progress:', inProgress],
    ['Inventory:', inventory],
  ];
  return [`Web UI: ${uiUrl}`, ...table(rows).map((line) => `  ${line}`), ''];
}

function settingLines(settings: Stack['settings'], inTheWay: string[]): string[] {
  const toUnset = inTheWay.filter((name) => !(name in settings));
  return [
    ...comments(['Paste these settings into another terminal:']),
    ...(toUnset.length > 0 ? [`unset ${toUnset.join(' ')}`] : []),
    ...Object.entries(settings).map(([name, value]) => `export ${name}=${shellWord(value)}`),
  ];
}

function guide({ region, network }: Stack, networkFile: string): string[] {
  const { subnets, securityGroups, controlPlaneTargetGroups } = network;
  const example = (name: string): string => shellWord(join(EXAMPLES, name));
  const ids = table([
    ['subnets', subnets.map(({ id }) => id).join(' ')],
    ...Object.entries(securityGroups).map(([role, id]) => [`${role} group`, id]),
    ...controlPlaneTargetGroups.map(({ arn }) => ['target group', arn]),
  ]);
  return [
    '',
    `The emulator has these in ${region}. ${networkFile} lists them, for use with -f.`,
    ...ids.map((line) => `  ${line}`),
    '',
    'Then try:',
    `  ${COMMAND} create -f ${example('request.json')}`,
    `  ${COMMAND} create -f ${example('openshift')} ${shellWord(networkFile)}`,
    `  ${COMMAND} delete-cluster -f ${example('openshift')} ${shellWord(networkFile)} --yes`,
    '',
    'Make AWS misbehave, and mend it. `fault --help` lists the faults.',
    `  ${COMMAND} fault throttle 'ec2:*' --times 5`,
    `  ${COMMAND} fault clear`,
    '',
  ];
}

function comments(lines: string[]): string[] {
  return lines.map((line) => line && `# ${line}`);
}

/** Runs `work` on the test kit's stack, and stops that afterwards. */
export async function withLocalStack(options: StackOptions, work: (stack: Stack) => Promise<void>): Promise<void> {
  // The SDK's notice about Node versions is for whoever deploys a worker, and the worker gives it.
  process.env.AWS_SDK_JS_NODE_VERSION_SUPPORT_WARNING_DISABLED = 'true';
  const stack = await startStack({ ...options, log: say });
  try {
    await work(stack);
  } finally {
    await stack.stop();
  }
}
