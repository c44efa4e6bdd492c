import { rmSync } from 'node:fs';
import { mkdtemp, writeFile } from 'node:fs/promises';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { emulatorAt, REGION } from '../../testing/aws.js';
import { buildNetwork, type Network } from '../../testing/network.js';
import { type LocalStack, type StackOptions, withLocalStack } from '../../testing/stack.js';
import { CommandError } from '../exit.js';
import { print, say, shellWord, table } from '../output/terminal.js';
import { EXAMPLES } from '../package.js';

/** In the user's shell, these would outrank or spoil the settings that are printed. */
const IN_THE_WAY = /^(AWS_\w+|TEMPORAL_\w+|MILLWRIGHT_TASK_QUEUE)$/;

/** Standard output is a shell script that points other terminals at the stack. The worker's log is on standard error. */
export async function dev(flags: Pick<StackOptions, 'port' | 'uiPort' | 'awsPort'>): Promise<void> {
  const inTheWay = Object.keys(process.env).filter((name) => IN_THE_WAY.test(name));
  const onWorkerOutput = (text: string): void => void process.stderr.write(text);
  say('Starting Temporal, an AWS emulator and a worker, on this computer only.');

  await withLocalStack({ ...flags, ui: true, onWorkerOutput }, async (stack) => {
    const network = await buildNetwork(emulatorAt(stack.awsEndpoint));
    const interrupted = interruption();
    const networkFile = await writeNetworkFile(network);
    print([...settingLines(stack, inTheWay), ...comments(guide(network, networkFile))]);
    say(`Ready, with the web UI at ${stack.uiUrl ?? ''}. Ctrl-C stops everything, and nothing is kept.`, 'green');

    const broken = await Promise.race([interrupted, stack.broken]);
    if (broken) throw new CommandError('Failed', `${broken} stopped unexpectedly.`);
    say('Stopping.');
  });
}

function interruption(): Promise<undefined> {
  return new Promise((resolve) => {
    // They stay in place, so that a signal repeated by npm or a shell does not cut the shutdown short.
    for (const signal of ['SIGINT', 'SIGTERM', 'SIGHUP']) process.on(signal, () => resolve(undefined));
  });
}

async function writeNetworkFile(network: Network): Promise<string> {
  const folder = await mkdtemp(join(tmpdir(), 'millwright-dev-'));
  process.once('exit', () => rmSync(folder, { recursive: true, force: true }));
  const file = join(folder, 'network.json');
  await writeFile(file, JSON.stringify({ cluster: { region: REGION, ...network } }, null, 2));
  return file;
}

function settingLines({ uiUrl = '', settings }: LocalStack, inTheWay: string[]): string[] {
  const toUnset = inTheWay.filter((name) => !(name in settings));
  return [
    ...comments([`Web UI: ${uiUrl}`, '', 'Paste these settings into another terminal:']),
    ...(toUnset.length > 0 ? [`unset ${toUnset.join(' ')}`] : []),
    ...Object.entries(settings).map(([name, value]) => `export ${name}=${shellWord(value)}`),
  ];
}

function guide({ subnets, securityGroups, controlPlaneTargetGroups }: Network, networkFile: string): string[] {
  const example = (name: string): string => shellWord(join(EXAMPLES, name));
  const ids = table([
    ['subnets', subnets.map(({ id }) => id).join(' ')],
    ...Object.entries(securityGroups).map(([role, id]) => [`${role} group`, id]),
    ...controlPlaneTargetGroups.map(({ arn }) => ['target group', arn]),
  ]);
  return [
    '',
    `The emulator has these in ${REGION}. ${networkFile} lists them, for use with -f.`,
    ...ids.map((line) => `  ${line}`),
    '',
    'Then try:',
    `  millwright create -f ${example('request.json')}`,
    `  millwright create -f ${example('openshift')} ${shellWord(networkFile)}`,
    `  millwright delete-cluster -f ${example('openshift')} ${shellWord(networkFile)}`,
    '',
  ];
}

function comments(lines: string[]): string[] {
  return lines.map((line) => line && `# ${line}`);
}
