import type { BootstrapFinder } from './bootstrap.js';
import type { ClusterDraft } from './cluster.js';
import { type Draft, isSet, isTrue, open } from './draft.js';
import { type MachineDraft, type MachineDrafts, nameOfDraft } from './machines.js';
import type { ManifestOptions } from './options.js';
import { placedSpec } from './placement.js';

/** The machines to act on: those that the files define, or those that the options name. */
export function selectMachines(drafts: MachineDrafts, { names, template }: ManifestOptions): MachineDraft[] {
  if (!names) return drafts.machines;
  const byName = new Map(drafts.machines.map((machine) => [nameOfDraft(machine), machine]));
  const patterns = patternsIn(drafts, template);
  const [pattern] = patterns;

  return [...new Set(names)].map((name) => {
    const defined = byName.get(name);
    if (defined) return defined;
    if (pattern && patterns.length === 1) return { ...pattern, fields: { ...pattern.fields, name } };
    const message = `"${name}" is not a machine in the files, and ${whyNoPattern(drafts, template)}`;
    return { fields: { name }, missing: { path: 'name', message } };
  });
}

/** With no template, a lone machine serves as one. */
function patternsIn({ machines, templates }: MachineDrafts, wanted: string | undefined): MachineDraft[] {
  if (wanted !== undefined) return templates.filter(({ templateName }) => templateName === wanted);
  return templates.length > 0 ? templates : machines;
}

function whyNoPattern({ templates }: MachineDrafts, wanted: string | undefined): string {
  if (templates.length === 0) return 'they hold no template to make it from';
  const choices = templates.map(({ templateName }) => templateName ?? 'a request with no name').join(', ');
  return `${wanted === undefined ? 'they hold several templates' : `"${wanted}" is not a template`}: pick from ${choices}`;
}

/** The machine's entry in a `createMachines` request. */
export function entryFor(
  machine: MachineDraft,
  cluster: ClusterDraft,
  bootstraps: BootstrapFinder,
  options: ManifestOptions,
): Draft {
  const { fields } = machine;
  const { role = fields.role, kubernetesVersion = fields.kubernetesVersion } = options;
  const entry = { ...fields, role, kubernetesVersion };
  const { providerID, instanceID } = open(fields.spec) ?? {};

  if (options.adopt && (isSet(providerID) || isSet(instanceID))) return { ...entry, adopt: true, bootstrap: undefined };
  if (isTrue(fields.adopt)) return entry;
  return { ...entry, spec: placedSpec(machine, cluster), bootstrap: bootstraps.find(machine) };
}
