import { BootstrapChooser } from './bootstrap.js';
import { type ClusterDraft, draftCluster } from './cluster.js';
import { asDraft, type EntryDraft, isSet, isTemplate, nameOfDraft, textOf } from './draft.js';
import { type Generated, generateData, isKubeadm } from './generated.js';
import { HealingDraft } from './healing.js';
import type { Inventory } from './inventory.js';
import { KubernetesDraft } from './kubernetes.js';
import { draftMachines } from './machines.js';
import type { ManifestOptions } from './options.js';
import { draftOwned } from './owners.js';
import type { ManifestProblem } from './problems.js';
import { draftRequests, type Settings } from './requests.js';

/** All that the files and options say, before any of it is checked. */
export interface Contents {
  inventory: Inventory;
  options: ManifestOptions;
  cluster: ClusterDraft;
  /** Set if a machine or pool has kubeadm data, or if `cluster.kubernetes` is written. */
  kubernetes?: KubernetesDraft;
  given: BootstrapChooser;
  generated: Generated;
  settings: Settings;
  /** The machines and pools that the files define. */
  defined: EntryDraft[];
  templates: EntryDraft[];
  /** The machines and pools to act on. */
  selected: EntryDraft[];
  problems: ManifestProblem[];
  warnings: ManifestProblem[];
  /** The problems that make it uncertain which machines the files define. They also stop a delete. */
  definitionProblems: ManifestProblem[];
  /** Holds a problem if the files leave their machines to a ClusterClass. */
  topology: ManifestProblem[];
}

export function contentsOf(inventory: Inventory, options: ManifestOptions): Contents {
  const cluster = draftCluster(inventory, options);
  const requests = draftRequests(inventory.requests);
  const machines = draftMachines(inventory);
  const owned = draftOwned(inventory);
  const healing = new HealingDraft([...machines.entries, ...owned.entries], cluster.ownName, inventory, options);

  const entries = [...requests.entries, ...healing.entries];
  const defined = entries.filter((entry) => !isTemplate(entry));
  const templates = entries.filter(isTemplate);
  const definitionProblems = [...inventory.misspelt, ...owned.problems];
  const selected = select(defined, templates, options);
  const launch = draftLaunch({ defined, selected }, cluster, inventory, options);
  return {
    inventory,
    options,
    ...launch,
    settings: requests.settings,
    defined,
    templates,
    selected,
    problems: [...requests.problems, ...machines.problems, ...healing.problems, ...definitionProblems],
    warnings: healing.warnings,
    definitionProblems,
    topology: topologyProblems(inventory),
  };
}

/** Each entry's bootstrap data, and the cluster with what that data needs. */
function draftLaunch(
  { defined, selected }: Pick<Contents, 'defined' | 'selected'>,
  cluster: ClusterDraft,
  inventory: Inventory,
  options: ManifestOptions,
): Pick<Contents, 'cluster' | 'kubernetes' | 'given' | 'generated'> {
  const { name, kubernetes: written } = cluster.fields;
  const entries = [...new Set([...defined, ...selected])];
  const given = new BootstrapChooser(inventory, options, defined);
  const hasKeys = isSet(asDraft(written)?.keys) || inventory.named('Secret', `${textOf(name) ?? ''}-ca`).length > 0;
  const generated = generateData(entries, { inventory, options, given }, hasKeys);
  const configs = [...generated.data.keys()].flatMap(({ config }) => config ?? []);
  const isUsed = configs.length > 0 || isSet(written) || entries.some((entry) => isKubeadm(given.choose(entry)));
  // A `kubernetes` that is not an object is left as it is, so that validation reports it.
  if (!isUsed || (isSet(written) && !asDraft(written))) return { cluster, given, generated };
  const kubernetes = new KubernetesDraft(cluster, configs, inventory, options);
  return { cluster: kubernetes.cluster, kubernetes, given, generated };
}

/** The machines and pools to act on: those that the files define, or those that the options name. */
function select(defined: EntryDraft[], templates: EntryDraft[], { names, template }: ManifestOptions): EntryDraft[] {
  if (!names) return defined;
  // With the `template` option, a name means a new machine, even if an owner has a machine of that name.
  const candidates = template === undefined ? defined : defined.filter(({ owner }) => !owner);
  const byName = new Map(candidates.map((entry) => [nameOfDraft(entry), entry]));
  const patterns = patternsIn(defined, templates, template);
  const [pattern] = patterns;

  return [...new Set(names)].map((name) => {
    const entry = byName.get(name);
    if (entry) return entry;
    if (pattern && patterns.length === 1) return { ...pattern, fields: { ...pattern.fields, name } };
    const message = `"${name}" is not a machine in the files, and ${whyNoPattern(templates, template)}`;
    return { fields: { name }, missing: { path: 'name', message, option: templates[0] && 'template' } };
  });
}

/** What a named machine can be made from. If the files hold no template, a lone machine serves as one. */
function patternsIn(defined: EntryDraft[], templates: EntryDraft[], wanted: string | undefined): EntryDraft[] {
  if (wanted !== undefined) return templates.filter(({ templateName }) => templateName === wanted);
  return templates.length > 0 ? templates : defined.filter(({ isPool, owner }) => !isPool && !owner);
}

function whyNoPattern(templates: EntryDraft[], wanted: string | undefined): string {
  if (templates.length === 0) return 'they hold no template to make it from';
  const choices = templates.map(({ templateName }) => templateName ?? 'a request with no name').join(', ');
  return `${wanted === undefined ? 'they hold several templates' : `"${wanted}" is not a template`}: pick from ${choices}`;
}

/** Refuses a ClusterClass, because only a management cluster can expand it into machines. */
function topologyProblems(inventory: Inventory): ManifestProblem[] {
  if (inventory.all('ControlPlane', 'AWSManagedControlPlane', 'Machine').length > 0) return [];
  const message =
    'a ClusterClass is not expanded, and its patches are not applied. Give the objects that it makes: ' +
    'the control plane, the MachineDeployments and their AWSMachineTemplates';
  return [
    ...inventory.all('Cluster').map((object) => object.at('spec', 'topology')),
    ...inventory.all('ClusterClass').map((object) => object.at('kind')),
  ]
    .filter(({ isSet }) => isSet)
    .slice(0, 1)
    .map((field) => field.problem(message));
}
