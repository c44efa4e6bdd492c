import type { Problem } from '../../contract/core/failures.js';
import type { Cluster } from '../../contract/schemas/cluster.js';
import type { Addons, ClusterKeys } from '../../contract/schemas/kubernetes.js';
import { bootstrapSchema, type WorkflowName } from '../../contract/schemas/requests.js';
import { withoutBlanks } from '../../contract/validation/parse.js';
import type { BootstrapInput, InputOf, MachineInput, PoolInput } from '../inputs.js';
import { pausesIn } from './annotations.js';
import { BootstrapChooser, dataIn } from './bootstrap.js';
import { type Checked, checkEntries, checkRequest, lackingForKubeadm } from './checks.js';
import { type Contents, contentsOf } from './contents.js';
import { type EntryDraft, isSet, isTrue, nameOfDraft, ORIGIN, Resolved, textOf } from './draft.js';
import { ignoredFields } from './ignored.js';
import type { Inventory } from './inventory.js';
import type { ManifestOptions } from './options.js';
import { firstZoneOf, zoneOfSubnet } from './placement.js';
import { capped, describeProblem, ManifestError, type ManifestProblem, sortedUnique } from './problems.js';
import { hasList } from './requests.js';
import { unreadIn, warningsFor } from './warnings.js';

/** What a set of files says. Each method checks only what it returns, and throws a `ManifestError`. */
export interface Manifests {
  /** What the files hold that the engine has no use for, and what is unlikely to be meant. */
  readonly warnings: string[];
  /** The fields of Cluster API and CAPA that have no effect, each with what that costs. */
  readonly ignored: ManifestProblem[];
  cluster(): Cluster;
  /** For `applyCluster`: the machines and the pools. Files that are paused are refused. */
  desiredRequest(): InputOf<'applyCluster'>;
  /** For `planCluster`: like `desiredRequest`, but bootstrap data and machines may be absent. */
  planRequest(): InputOf<'planCluster'>;
  /** For `restoreCluster`: like `desiredRequest`, but files that are paused will do. */
  restoreRequest(): InputOf<'restoreCluster'>;
  /** For `createMachines`. Files that hold pools are refused: use `desiredRequest()`. */
  createRequest(): InputOf<'createMachines'>;
  /** For `deleteMachine`, one for each machine. Specs and bootstrap data are not read. */
  deleteRequests(): InputOf<'deleteMachine'>[];
  /** For `deletePool`, one for each pool. */
  deletePoolRequests(): InputOf<'deletePool'>[];
  /** Checks all that the files hold, templates included. Returns what a create would need besides. */
  validate(): { missing: ManifestProblem[] };
}

/** A request that may still lack what `validate` lists as missing. */
interface RequestSoFar {
  cluster: Partial<Cluster>;
  machines: MachineInput[];
  pools: PoolInput[];
}

/** The methods that `Manifests` lacks are for the command line. */
export class LoadedManifests implements Manifests {
  readonly warnings: string[];
  readonly ignored: ManifestProblem[];
  readonly hasPools: boolean;
  readonly poolNames: string[];
  /** The warnings about machines that could not be read. A plan shows them, and they stop a prune. */
  readonly unread: string[];
  /** Where the files are paused. That refuses their apply, so a plan warns of it. */
  readonly pauses: string[];
  /** False when there are only templates, or only a cluster. */
  readonly hasEntries: boolean;
  private readonly contents: Contents;
  private readonly machines: EntryDraft[];
  private readonly pools: EntryDraft[];

  constructor(inventory: Inventory, options: ManifestOptions) {
    this.contents = contentsOf(inventory, options);
    this.machines = this.contents.selected.filter(({ isPool }) => !isPool);
    this.pools = this.contents.selected.filter(({ isPool }) => isPool);
    this.hasPools = this.pools.length > 0;
    this.poolNames = this.pools.flatMap((pool) => nameOfDraft(pool) ?? []);
    this.hasEntries = this.contents.selected.length > 0;
    this.warnings = warningsFor(this.contents);
    this.unread = options.names ? [] : unreadIn(this.contents);
    this.pauses = pausesIn(inventory).map(describeProblem);
    // This comes last, when all else has been read.
    this.ignored = capped(ignoredFields(this.contents));
  }

  cluster(): Cluster {
    return this.accepted(checkRequest('listMachines', {}, this.contents)).cluster;
  }

  desiredRequest(): InputOf<'applyCluster'> {
    const { inventory, options } = this.contents;
    const mayBeEmpty = !options.names && inventory.requests.some(hasList);
    return this.accepted(this.checkDesired('applyCluster'), [
      ...pausesIn(inventory),
      ...(mayBeEmpty ? [] : this.nothingToDo()),
    ]);
  }

  planRequest(): InputOf<'planCluster'> {
    return this.accepted(this.checkDesired('planCluster'), this.hasEntries ? [] : this.contents.topology);
  }

  restoreRequest(): InputOf<'restoreCluster'> {
    return this.accepted(this.checkDesired('applyCluster'), this.nothingToDo());
  }

  createRequest(): InputOf<'createMachines'> {
    const { onFailure, by, reason } = this.contents.settings;
    if (this.hasPools) {
      const message = `The files hold pools, which need desiredRequest(): ${this.poolNames.join(', ')}`;
      this.refuse([{ path: '', message }]);
    }
    const checked = checkEntries('createMachines', this.machines, this.contents, { onFailure, by, reason });
    return this.accepted(checked, [...pausesIn(this.contents.inventory), ...this.nothingToDo()]);
  }

  /** For the one machine that the options name. Paused files will do, since whoever is on call may need it. */
  replaceMachineRequest(): InputOf<'replaceMachine'> {
    const { cluster, machines: [machine] = [], rollout, by, reason } = this.accepted(this.checkDesired('applyCluster'));
    return { cluster, ...(machine as MachineInput), rollout, by, reason };
  }

  /** A member's successor is made from its pool's record, so no spec or data is read. */
  replaceMemberRequest(name: string): InputOf<'replacePool'> {
    const { rollout, by, reason } = this.contents.settings;
    return this.accepted(checkRequest('replacePool', { name, rollout, by, reason }, this.contents));
  }

  defines(name: string): boolean {
    return this.contents.defined.some((entry) => nameOfDraft(entry) === name);
  }

  onFailure(): InputOf<'createMachines'>['onFailure'] {
    const { onFailure } = this.contents.settings;
    return this.accepted(checkRequest('createMachines', { machines: [], onFailure }, this.contents)).onFailure;
  }

  deleteRequests(): InputOf<'deleteMachine'>[] {
    return this.acceptedDeletes(this.machines.map((machine) => this.checkDelete(machine)));
  }

  deletePoolRequests(): InputOf<'deletePool'>[] {
    const { rollout, by, reason } = this.contents.settings;
    const requests = this.pools.map(({ fields }) => ({
      [ORIGIN]: fields[ORIGIN],
      name: fields.name,
      rollout,
      by,
      reason,
    }));
    return this.acceptedDeletes(requests.map((request) => checkRequest('deletePool', request, this.contents)));
  }

  validate(): { missing: ManifestProblem[] } {
    const { inventory, defined, selected, templates, cluster, settings, topology } = this.contents;
    const all = [...new Set([...selected, ...defined.filter((entry) => !isShadowed(entry, selected))])];
    // A ClusterClass is refused first, or the placeholders in its templates would be reported as mistakes.
    if (all.length === 0) this.refuse(topology);

    const { onFailure, ...rest } = settings;
    const wanted = all.filter((entry) => !isDeleteRequest(entry));
    const creates = checkEntries('applyCluster', wanted, this.contents, rest);
    const deletes = all.filter(isDeleteRequest).map((machine) => this.checkDelete(machine));
    // Options that name machines say nothing about templates.
    const options = all.length > 0 ? { role: this.contents.options.role } : this.contents.options;
    const given = all.length > 0 ? new BootstrapChooser(inventory, options, defined) : this.contents.given;
    const patterns = checkEntries(
      'createMachines',
      asNamedEntries(templates),
      { ...this.contents, options, given },
      { onFailure },
    );

    const hasCluster = cluster.isDescribed || inventory.all('AWSManagedControlPlane').length > 0;
    const isEmpty = all.length + templates.length === 0 && !hasCluster;
    const problems = [creates, patterns, ...deletes].flatMap((checked) => checked.problems);
    this.refuse(isEmpty && problems.length === 0 ? [EMPTY, ...inventory.notMade] : problems);
    const { missing } = this.contents.options.names ? this.checkSoFar() : creates;
    return { missing: sortedUnique(all.length > 0 ? missing : [...patterns.missing, ...this.nothingToDo()]) };
  }

  /** The request as far as the files give it. Call `validate` first. With no machine or pool, templates stand in. */
  requestSoFar(): RequestSoFar {
    const { cluster, machines, pools } = this.checkSoFar().resolved.value as RequestSoFar;
    const clean = <T extends Partial<MachineInput>>({ bootstrap, joinBootstrap, ...rest }: T): T =>
      ({ spec: {}, ...(withoutBlanks(rest) as object), bootstrap, ...(joinBootstrap && { joinBootstrap }) }) as T;
    return {
      cluster: withoutBlanks(cluster) as Partial<Cluster>,
      machines: machines.map(clean),
      pools: pools.map(clean),
    };
  }

  /** The machines of `requestSoFar`, and then one node for each pool. */
  machinesSoFar(): MachineInput[] {
    const { machines, pools } = this.requestSoFar();
    return [
      ...machines,
      ...pools.map(({ replicas, subnets, heal, rollout, ...rest }) => ({ ...rest, role: 'node' as const })),
    ];
  }

  /** Whether the files are one machine's request, as `createMachine` takes it. */
  get isOneRequest(): boolean {
    const { inventory, selected } = this.contents;
    return selected.length === 1 && inventory.requests.some((request) => request.at('name').isSet);
  }

  /** The subnet's zone, if the AWSCluster gives it. */
  zoneOfSubnet(id: string | undefined): string | undefined {
    return zoneOfSubnet(id, this.contents.cluster);
  }

  /** The zone that a control-plane machine of a new cluster gets, if the AWSCluster says which there are. */
  zoneOfMachine(name: string): string | undefined {
    const entry = this.machines.find((machine) => nameOfDraft(machine) === name);
    return entry && firstZoneOf(entry, this.contents.cluster);
  }

  /** The keys that the files' Secrets hold. */
  get keys(): ClusterKeys | undefined {
    return this.contents.kubernetes?.keys?.value;
  }

  /** The master that starts a new cluster. */
  get firstMaster(): string | undefined {
    const { defined, selected } = this.contents;
    const first = [...defined, ...selected].find(({ fields }) => textOf(fields.role) === 'control-plane');
    return first && nameOfDraft(first);
  }

  /** The ClusterResourceSets. `undefined` for add-ons that a request writes out, which may be sealed. */
  get addons(): Addons | undefined {
    const { kubernetes } = this.contents;
    return kubernetes && !kubernetes.hasWrittenAddons ? kubernetes.forLaunch().addons : undefined;
  }

  /** Warnings that say why `planRequest` has no data from the files' KubeadmConfigSpecs. */
  get uncompared(): string[] {
    const lacking = sortedUnique(lackingForKubeadm(this.contents));
    return lacking.map((problem) => `KubeadmConfigSpecs and add-ons are not compared. ${describeProblem(problem)}`);
  }

  /** The data that a pool is given by the files or the options, whether or not the files define it. */
  bootstrapOfPool(name: string): BootstrapInput | undefined {
    const { given } = this.contents;
    const entry = this.pools.find((pool) => nameOfDraft(pool) === name) ?? { fields: { name } };
    const bootstrap = given.choose(entry);
    this.refuse([...given.problemsIn(bootstrap), ...given.unusedOptions(entry)]);
    return dataIn(bootstrap) ? (new Resolved(bootstrap, bootstrapSchema).value as BootstrapInput) : undefined;
  }

  /** Gives a place in the files to each problem with the request of `requestSoFar`. */
  locate(problems: Problem[]): ManifestProblem[] {
    if (problems.length === 0) return [];
    const { resolved } = this.checkSoFar();
    return sortedUnique(problems.map((problem) => resolved.locate(problem)));
  }

  private checkSoFar(): Checked<'applyCluster'> {
    const { selected, templates } = this.contents;
    const wanted = selected.filter((entry) => !isDeleteRequest(entry));
    return this.checkDesired('applyCluster', this.hasEntries ? wanted : asNamedEntries(templates));
  }

  private checkDesired<W extends 'applyCluster' | 'planCluster'>(
    workflow: W,
    entries = this.contents.selected,
  ): Checked<W> {
    const { onFailure, ...settings } = this.contents.settings;
    const unread = this.unread.length > 0 ? this.unread : settings.unread;
    const checked = checkEntries(workflow, entries, this.contents, { ...settings, unread });
    if (this.contents.options.names && settings.prune && isTrue(settings.prune)) {
      checked.problems.push(settings.prune.problem('cannot go with a choice of names: it would delete all the others'));
    }
    return checked;
  }

  private checkDelete(machine: EntryDraft): Checked<'deleteMachine'> {
    const { fields } = machine;
    const request = isDeleteRequest(machine) ? fields : { [ORIGIN]: fields[ORIGIN], name: fields.name };
    const { rollout, by, reason } = this.contents.settings;
    return checkRequest('deleteMachine', { ...request, rollout, by, reason }, this.contents);
  }

  private acceptedDeletes<W extends WorkflowName>(checks: Checked<W>[]): InputOf<W>[] {
    const { options, definitionProblems } = this.contents;
    const found = [checkRequest('listMachines', {}, this.contents), ...checks].flatMap((one) => [
      one.problems,
      one.missing,
    ]);
    this.refuse([...this.nothingToDo(), ...(options.names ? [] : definitionProblems), ...found.flat()]);
    return checks.map((checked) => this.accepted(checked));
  }

  private nothingToDo(): ManifestProblem[] {
    const { inventory, templates, topology, definitionProblems } = this.contents;
    if (this.hasEntries) return [];
    const causes = [...topology, ...inventory.notMade, ...definitionProblems];
    if (causes.length > 0) return causes;
    const hasOwner = inventory.all('ControlPlane').length > 0;
    const template = hasOwner ? 'the control plane has no replicas' : 'the files hold only a template';
    const message = `is required: ${templates.length > 0 ? template : 'no file defines a machine'}`;
    return [{ path: 'name', message, option: 'names' }];
  }

  private accepted<W extends WorkflowName>(checked: Checked<W>, others: ManifestProblem[] = []): InputOf<W> {
    this.refuse([...checked.problems, ...checked.missing, ...others]);
    return checked.request as InputOf<W>;
  }

  private refuse(problems: ManifestProblem[]): void {
    if (problems.length === 0) return;
    const files = new Set(problems.map(({ file }) => file));
    const { inventory, topology, cluster } = this.contents;
    if (cluster.several.length > 0) throw new ManifestError(sortedUnique(cluster.several));
    const outdated = [...inventory.outdated.values()].filter(({ file }) => files.has(file));
    // A ClusterClass's problem comes first, so that the cap on the number of problems cannot hide it.
    throw new ManifestError([...new Set([...topology, ...sortedUnique([...outdated, ...problems])])]);
  }
}

const EMPTY: ManifestProblem = { path: '', message: 'The files hold no cluster, machine or template' };

function asNamedEntries(templates: EntryDraft[]): EntryDraft[] {
  return templates.map(({ fields, owner, ...rest }, index) => ({
    ...rest,
    fields: { ...fields, name: `template-${index}`, ...(rest.templateName && !fields.role && { role: 'node' }) },
  }));
}

/** Whether an owner's entry has lost its name to a machine that the options make from a template. */
function isShadowed(entry: EntryDraft, selected: EntryDraft[]): boolean {
  return entry.owner !== undefined && selected.some(({ fields }) => fields.name === nameOfDraft(entry));
}

function isDeleteRequest({ fields: { role, spec, bootstrap }, missing, sharedBootstrap }: EntryDraft): boolean {
  return !missing && !sharedBootstrap && ![role, spec, bootstrap].some(isSet);
}
