import type { Problem } from '../../contract/failures.js';
import type { Cluster } from '../../contract/schemas/cluster.js';
import type { WorkflowName } from '../../contract/schemas/requests.js';
import { withoutBlanks } from '../../contract/validation/parse.js';
import type { InputOf, MachineInput } from '../inputs.js';
import { check, checkCreate, type Checked, type Contents } from './checks.js';
import { draftCluster } from './cluster.js';
import { isSet, ORIGIN } from './draft.js';
import { type Inventory, nameOf } from './inventory.js';
import { draftMachines, type MachineDraft, nameOfDraft } from './machines.js';
import type { ManifestOptions } from './options.js';
import { ManifestError, type ManifestProblem, tidy } from './problems.js';
import { selectMachines } from './selection.js';

/** What a set of files says. Each method checks only what it returns, and throws a `ManifestError`. */
export interface Manifests {
  /** At most one, which lists what the files hold that the engine has no use for. */
  readonly warnings: string[];
  cluster(): Cluster;
  /** For `createMachines`. */
  createRequest(): InputOf<'createMachines'>;
  /** For `deleteMachine`, one for each machine. Specs and bootstrap data are not read. */
  deleteRequests(): InputOf<'deleteMachine'>[];
  /** Checks all that the files hold, templates included. Returns what a create would need besides. */
  validate(): { missing: ManifestProblem[] };
}

/** Its further methods are for the command line. */
export class LoadedManifests implements Manifests {
  readonly warnings: string[];
  private readonly contents: Contents;
  private readonly selected: MachineDraft[];

  constructor(inventory: Inventory, options: ManifestOptions) {
    this.contents = { inventory, options, cluster: draftCluster(inventory, options), ...draftMachines(inventory) };
    this.selected = selectMachines(this.contents, options);
    const ignored = [...inventory.ignored, ...unusedObjects(this.contents, this.selected)];
    this.warnings = ignored.length > 0 ? [`Ignored, as the engine has no use for them: ${ignored.join(', ')}`] : [];
  }

  cluster(): Cluster {
    return accepted(check('listMachines', {}, this.contents)).cluster;
  }

  createRequest(): InputOf<'createMachines'> {
    return accepted(checkCreate(this.selected, this.contents), this.noMachines());
  }

  deleteRequests(): InputOf<'deleteMachine'>[] {
    const checks = this.selected.map((machine) => this.checkDelete(machine));
    const all = [check('listMachines', {}, this.contents), ...checks];
    refuse([...this.noMachines(), ...all.flatMap(({ problems, missing }) => [...problems, ...missing])]);
    return checks.map((checked) => accepted(checked));
  }

  validate(): { missing: ManifestProblem[] } {
    const { machines, templates, cluster } = this.contents;
    const all = [...new Set([...this.selected, ...machines])];
    const creates = checkCreate(
      all.filter((machine) => !isDeleteRequest(machine)),
      this.contents,
    );
    const deletes = all.filter(isDeleteRequest).map((machine) => this.checkDelete(machine));
    // Options that name machines say nothing about templates.
    const options = all.length > 0 ? { role: this.contents.options.role } : this.contents.options;
    const patterns = checkCreate(withStandInNames(templates), { ...this.contents, options });

    const isEmpty = all.length + templates.length === 0 && !cluster.isDescribed;
    refuse([...[creates, patterns, ...deletes].flatMap(({ problems }) => problems), ...(isEmpty ? [EMPTY] : [])]);
    return { missing: tidy(all.length > 0 ? creates.missing : [...patterns.missing, ...this.noMachines()]) };
  }

  /** The machines as far as the files go, once `validate` has passed. Without any, the templates stand in. */
  machinesSoFar(): MachineInput[] {
    const { machines } = this.checkWhatThereIs().resolved.value as InputOf<'createMachines'>;
    return machines.map(
      ({ bootstrap, ...rest }) => ({ spec: {}, ...(withoutBlanks(rest) as object), bootstrap }) as MachineInput,
    );
  }

  /** Places problems with a `createMachines` request for those machines. */
  locate(problems: Problem[]): ManifestProblem[] {
    if (problems.length === 0) return [];
    const { resolved } = this.checkWhatThereIs();
    return tidy(problems.map((problem) => resolved.locate(problem)));
  }

  private checkWhatThereIs(): Checked<'createMachines'> {
    const machines = this.selected.length > 0 ? this.selected : withStandInNames(this.contents.templates);
    return checkCreate(machines, this.contents);
  }

  private checkDelete(machine: MachineDraft): Checked<'deleteMachine'> {
    const { fields } = machine;
    const request = isDeleteRequest(machine) ? fields : { [ORIGIN]: fields[ORIGIN], name: fields.name };
    return check('deleteMachine', request, this.contents);
  }

  private noMachines(): ManifestProblem[] {
    if (this.selected.length > 0) return [];
    const reason = this.contents.templates.length > 0 ? 'the files hold only a template' : 'no file defines a machine';
    return [{ path: 'name', message: `is required: ${reason}` }];
  }
}

const EMPTY: ManifestProblem = { path: '', message: 'The files hold no cluster, machine or template' };

function accepted<W extends WorkflowName>(checked: Checked<W>, others: ManifestProblem[] = []): InputOf<W> {
  refuse([...checked.problems, ...checked.missing, ...others]);
  return checked.request as InputOf<W>;
}

function refuse(problems: ManifestProblem[]): void {
  if (problems.length > 0) throw new ManifestError(tidy(problems));
}

function withStandInNames(templates: MachineDraft[]): MachineDraft[] {
  return templates.map((template, index) => ({
    ...template,
    fields: { ...template.fields, name: `template-${index}` },
  }));
}

function isDeleteRequest({ fields: { role, spec, bootstrap }, missing, sharedBootstrap }: MachineDraft): boolean {
  return !missing && !sharedBootstrap && ![role, spec, bootstrap].some(isSet);
}

function unusedObjects({ inventory, machines, templates }: Contents, selected: MachineDraft[]): string[] {
  const secrets = new Set([...machines, ...selected].map((one) => one.secretName?.text ?? nameOfDraft(one)));
  const placeOf = ({ fields }: MachineDraft): string => fields[ORIGIN]?.place ?? '';
  const used = new Set(selected.map(placeOf));
  return [
    ...(inventory.all('Secret').some((secret) => !secrets.has(nameOf(secret).text)) ? ['other Secrets'] : []),
    ...templates
      .filter((template) => used.size > 0 && !used.has(placeOf(template)))
      .map((template) => `the template at ${placeOf(template)}`),
  ];
}
