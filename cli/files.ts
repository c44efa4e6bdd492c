// Loading client/index.js would bring in Temporal's client, which doubles the time of a command that needs no server.
import { asCallersSee, MillwrightError } from '../client/errors.js';
import type { BootstrapInput, Cluster, ManifestOptions } from '../client/index.js';
import { loadFromSources } from '../client/manifests/load.js';
import type { LoadedManifests } from '../client/manifests/manifests.js';
import { ManifestError } from '../client/manifests/problems.js';
import { readAtMost } from '../client/manifests/sources.js';
import { MAX_BOOTSTRAP_BYTES } from '../contract/core/limits.js';
import { someOf } from '../contract/core/lists.js';
import { machineEntrySchema } from '../contract/schemas/requests.js';
import { inBatch } from '../contract/validation/index.js';
import { usageError } from './exit.js';
import type { Flags } from './flags.js';
import { warn } from './output/terminal.js';

/** The files that `-f` names, with the other flags laid over them. */
export async function loadFiles(flags: Flags): Promise<LoadedManifests> {
  const { file: files = [], name: names, template, role, kubernetesVersion, adopt } = flags;
  const defaults = {
    name: setting('MILLWRIGHT_CLUSTER'),
    region: setting('AWS_REGION') ?? setting('AWS_DEFAULT_REGION'),
  };
  if (files.length === 0 && !flags.cluster && !defaults.name) {
    throw usageError('Say which cluster: give -f with a file, or --cluster and --region.');
  }
  const cluster = {
    name: flags.cluster,
    region: flags.region,
    identity: flags.roleArn === undefined ? undefined : { roleArn: flags.roleArn },
    s3Bucket: flags.bucket === undefined ? undefined : { name: flags.bucket },
    snapshots: flags.snapshots === undefined ? undefined : { s3Uri: flags.snapshots },
    subnets: flags.subnet?.map((id) => ({ id })),
    securityGroups: flags.securityGroup,
    controlPlaneTargetGroups: flags.targetGroup,
  };
  const options = { cluster, defaults, names, template, role, kubernetesVersion, adopt };
  return loadFromSources(files, { ...options, ...(await bootstrapOptions(flags)) });
}

export async function loadCluster(flags: Flags): Promise<Cluster> {
  return (await loadFiles(flags)).cluster();
}

export function requireFiles({ file }: Flags): void {
  if (!file) throw usageError('Give -f with a file, a folder, or - for standard input.');
}

/** A variable that is set to nothing counts as unset. */
function setting(name: string): string | undefined {
  return process.env[name]?.trim() || undefined;
}

async function bootstrapOptions(flags: Flags): Promise<Pick<ManifestOptions, 'bootstrap' | 'bootstrapFor'>> {
  const { file = [], bootstrap = [], bootstrapFormat: format } = flags;
  const byName = new Map<string, Partial<BootstrapInput>>();
  let isInputTaken = file.includes('-');

  for (const value of bootstrap) {
    const [, name = '', source = value] = /^([a-z0-9.-]+)=(.*)$/s.exec(value) ?? [];
    if (byName.has(name)) {
      throw usageError(`--bootstrap is given twice for ${name || 'all machines'}.`);
    }
    if (source === '-' && isInputTaken) throw usageError('Standard input can be read once.');
    isInputTaken ||= source === '-';
    const data = source.startsWith('s3://')
      ? { s3Uri: source }
      : { text: await readAtMost(source, MAX_BOOTSTRAP_BYTES) };
    byName.set(name, { format, ...data });
  }
  if (format && byName.size === 0) throw usageError('--bootstrap-format needs --bootstrap.');

  const { '': forAll, ...bootstrapFor } = Object.fromEntries(byName);
  return { bootstrap: forAll, bootstrapFor };
}

const MACHINE_FIELD = new RegExp(`^(${Object.keys(machineEntrySchema.shape).join('|')})\\b`);

/** Waits for `work`, and gives each problem of an `InvalidRequest` its line in the files. */
export async function withFileLines<T>(manifests: LoadedManifests, work: Promise<T>): Promise<T> {
  try {
    return await work;
  } catch (thrown) {
    const error = asCallersSee(thrown);
    if (!(error instanceof MillwrightError) || error.type !== 'InvalidRequest') throw error;
    const { problems = [], machines, cleanup } = error.details;
    if (problems.length === 0 || machines || cleanup?.resources.length) throw error;
    // A request for one machine has that machine's fields at its top.
    const paths = problems.map((problem) => (MACHINE_FIELD.test(problem.path) ? inBatch(problem, 0, true) : problem));
    throw new ManifestError(manifests.locate(paths));
  }
}

const IGNORED_SHOWN = 3;

/** One line, for the commands that launch from the files. Only `validate` gives the costs. */
export function warnOfIgnored({ ignored }: LoadedManifests): void {
  const paths = ignored.map(({ path }) => path.replace(/^spec\.(template\.spec\.)?/, ''));
  if (paths.length > 0)
    warn([`Ignored: ${someOf(paths, IGNORED_SHOWN, ', ')}. millwright validate says what that costs`]);
}
