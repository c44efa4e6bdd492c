import { type Problem, RequestError } from '../../contract/failures.js';
import { requestSchemas, type WorkflowName } from '../../contract/schemas/requests.js';
import { checkInput } from '../check.js';
import type { InputOf } from '../inputs.js';
import { BootstrapFinder } from './bootstrap.js';
import type { ClusterDraft } from './cluster.js';
import { type Draft, Resolved } from './draft.js';
import type { Inventory } from './inventory.js';
import type { MachineDraft, MachineDrafts } from './machines.js';
import type { ManifestOptions } from './options.js';
import type { ManifestProblem } from './problems.js';
import { entryFor } from './selection.js';

/** All that the files and options say, before any of it is checked. */
export interface Contents extends MachineDrafts {
  inventory: Inventory;
  options: ManifestOptions;
  cluster: ClusterDraft;
}

export interface Checked<W extends WorkflowName> {
  /** Only if the engine would accept it. */
  request?: InputOf<W>;
  resolved: Resolved;
  /** What is wrong with what the files hold. */
  problems: ManifestProblem[];
  /** What they do not hold, and options or more files can supply. */
  missing: ManifestProblem[];
}

const MACHINE_NEEDS = /^machines\[\d+]\.(bootstrap|spec\.subnet|spec\.ami\.id)$/;
const CLUSTER_NEEDS = /^cluster\.(name|region|s3Bucket)$/;

/** Puts a request for the files' cluster through the engine's own checks, and places what they find. */
export function check<W extends WorkflowName>(
  workflow: W,
  fields: Draft,
  { cluster, inventory }: Contents,
  describeAbsence: (problem: Problem) => ManifestProblem | undefined = () => undefined,
): Checked<W> {
  const resolved = new Resolved({ ...fields, cluster: cluster.fields }, requestSchemas[workflow]);
  let request: InputOf<W> | undefined;
  let found: Problem[] = [];
  try {
    request = checkInput(workflow, resolved.value);
  } catch (error) {
    if (!(error instanceof RequestError)) throw error;
    found = error.problems;
  }

  const isAbsence = ({ path, message }: Problem): boolean =>
    message.startsWith('is required') &&
    (MACHINE_NEEDS.test(path) || (!cluster.isDescribed && CLUSTER_NEEDS.test(path)));
  const absences = found.filter(isAbsence).map((problem) => describeAbsence(problem) ?? resolved.locate(problem));
  return {
    request,
    resolved,
    problems: [...inventory.problems, ...cluster.problems, ...resolved.explain(found.filter((one) => !isAbsence(one)))],
    missing: [...cluster.missing, ...absences],
  };
}

export function checkCreate(machines: MachineDraft[], contents: Contents): Checked<'createMachines'> {
  const { inventory, options, cluster, onFailure } = contents;
  const bootstraps = new BootstrapFinder(inventory, options);
  const defined = machines.filter(({ missing }) => !missing);
  const entries = defined.map((machine) => entryFor(machine, cluster, bootstraps, options));

  // Where a Machine names a Secret, the name is a better thing to point at than the absence of data.
  const secretNames = new Map(defined.map(({ secretName }, index) => [`machines[${index}].bootstrap`, secretName]));
  const checked = check('createMachines', { machines: entries, onFailure }, contents, ({ path }) => {
    const name = secretNames.get(path);
    return name?.problem(`names Secret ${name.text ?? ''}, which the files do not hold`);
  });

  const isWhole = defined.length > 0 && defined.length === machines.length;
  const unusedData = isWhole ? bootstraps.unusedOptions(contents.machines) : [];
  return {
    ...checked,
    problems: [...checked.problems, ...contents.problems, ...bootstraps.problems, ...unusedData],
    missing: [...checked.missing, ...machines.flatMap(({ missing }) => missing ?? [])],
  };
}
