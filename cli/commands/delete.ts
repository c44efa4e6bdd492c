import { once } from 'node:events';
import { createInterface } from 'node:readline';
import type { Cluster, InputOf } from '../../client/index.js';
import { assumedAccount } from '../../contract/identity.js';
import { CommandError } from '../exit.js';
import { loadFiles } from '../files.js';
import type { DeleteFlags, FileFlags, WaitFlags } from '../flags.js';
import { warn } from '../output/terminal.js';
import { run } from '../run.js';

type DeleteOptions = Pick<InputOf<'deleteCluster'>, 'force' | 'timeouts'>;

export async function deleteMachines(flags: DeleteFlags): Promise<void> {
  const manifests = await loadFiles(flags);
  warn(manifests.warnings);
  const requests = manifests.deleteRequests().map((request) => ({ ...request, ...deleteOptions(flags, request) }));
  await run('deleteMachine', requests, flags);
}

export async function completeBootstrap(flags: FileFlags & WaitFlags): Promise<void> {
  const requests = (await loadFiles(flags)).deleteRequests().map(({ cluster, name }) => ({ cluster, name }));
  await run('completeBootstrap', requests, flags);
}

export async function deleteBootstrapBucket(flags: FileFlags & WaitFlags): Promise<void> {
  await run('deleteBootstrapBucket', [{ cluster: (await loadFiles(flags)).cluster() }], flags);
}

export async function deleteCluster(flags: DeleteFlags & { yes?: boolean }): Promise<void> {
  const cluster = (await loadFiles(flags)).cluster();
  const request = { cluster, ...deleteOptions(flags) };
  if (!flags.yes) await confirm(cluster);
  await run('deleteCluster', [request], flags);
}

function deleteOptions({ force, drain, cleanupTimeout }: DeleteFlags, inFile: DeleteOptions = {}): DeleteOptions {
  return {
    force: force ?? inFile.force,
    timeouts: { drain: drain ?? inFile.timeouts?.drain, cleanup: cleanupTimeout ?? inFile.timeouts?.cleanup },
  };
}

async function confirm(cluster: Cluster): Promise<void> {
  if (!process.stdin.isTTY) {
    throw new CommandError(
      'InvalidRequest',
      'delete-cluster asks first, and there is no terminal to ask on. Add --yes.',
    );
  }
  const { name, region } = cluster;
  const account = assumedAccount(cluster);
  const where = account ? `${region} of account ${account}` : region;
  const prompt = `Terminate every machine of cluster ${name} in ${where}, and remove all else made for it? [y/N] `;
  const reader = createInterface({ input: process.stdin, output: process.stderr, prompt });
  reader.prompt();
  // Ctrl-C and Ctrl-D close the reader.
  const [answer] = (await Promise.race([once(reader, 'line'), once(reader, 'close')])) as [string?];
  reader.close();
  if (answer === undefined) process.stderr.write('\n');
  if (!/^y(es)?$/i.test(answer?.trim() ?? '')) throw new CommandError('Interrupted', 'Nothing was deleted.');
}
