import { someOf } from '../../contract/core/lists.js';
import { hasAnyValue, plannedSubnetProblem } from './aws-cluster.js';
import { dataIn, secretNamesFor } from './bootstrap.js';
import type { Contents } from './contents.js';
import { type EntryDraft, nameOfDraft, ORIGIN, textOf } from './draft.js';
import type { Field } from './field.js';
import { isHosted } from './inventory.js';
import { nameOf } from './objects.js';
import { failureDomainOf, isPinned } from './placement.js';
import { capped, describeProblem, type ManifestProblem, sortedUnique } from './problems.js';

const MOST_IGNORED = 50;

/** What will not be done, and what will be done but is unlikely to be meant. */
export function warningsFor(contents: Contents): string[] {
  const { inventory, cluster, selected, topology, kubernetes } = contents;
  const ignored = [...inventory.ignored, ...unusedObjects(contents)];
  const planned = cluster.subnets.filter(({ exists }) => !exists);
  const doubtful = [
    ...inventory.outdated.values(),
    // These are warnings only if there is something to act on, and a subnet to use. Otherwise they are errors.
    ...(selected.length > 0 ? [...inventory.notMade, ...topology] : []),
    ...(planned.length < cluster.subnets.length ? planned.map(plannedSubnetProblem) : []),
    ...selected.filter(({ ordinal }) => ordinal === 0).flatMap((first) => controlPlaneWarnings(first, contents)),
    ...outrankedSpecs(contents),
    ...ignoredByNodes(contents),
    ...contents.warnings,
    ...(kubernetes?.warnings ?? []),
  ];
  const warnings = capped(sortedUnique(doubtful)).map(describeProblem);
  if (ignored.length === 0) return warnings;
  return [`Ignored, as the engine has no use for them: ${someOf(ignored, MOST_IGNORED, ', ')}`, ...warnings];
}

function controlPlaneWarnings(first: EntryDraft, { given, selected }: Contents): ManifestProblem[] {
  const { owner, fields } = first;
  const others = selected.filter((entry) => entry.owner === owner && entry.ordinal);
  if (!owner || others.length === 0) return [];

  const data = dataIn(given.choose(first));
  const name = nameOfDraft(first) ?? '';
  const messages = [
    data !== undefined &&
      others.some((other) => dataIn(given.choose(other)) === data) &&
      `${name} has the same bootstrap data as the machines that should join it. Give it its own, by its name`,
    (isPinned(fields.spec) || failureDomainOf(first)) &&
      'its template fixes the subnet or the zone, so the whole control plane is in one zone',
  ];
  return messages.filter((message) => typeof message === 'string').map((message) => owner.problem(message));
}

/** One warning for each spec that says something, and that the user's own data keeps from being used. */
function outrankedSpecs({ generated, selected }: Contents): ManifestProblem[] {
  const warnings = new Map<Field, ManifestProblem>();
  for (const entry of selected) {
    const [{ config }, cause] = [entry, generated.outranked.get(entry)];
    if (!config || !cause || !hasAnyValue(config.spec) || warnings.has(config.object)) continue;
    const message = `is not used for ${nameOfDraft(entry) ?? ''}, because ${cause === entry ? 'it' : `the master ${nameOfDraft(cause) ?? ''}`} is given bootstrap data`;
    warnings.set(config.object, config.spec.problem(message));
  }
  return [...warnings.values()];
}

/** The parts of a node's spec that only a master reads. Its `controlPlaneEndpoint` still gives the cluster's. */
function ignoredByNodes({ generated, selected }: Contents): ManifestProblem[] {
  const specs = selected.flatMap((entry) =>
    entry.config?.role === 'node' && generated.data.has(entry) ? [entry.config.spec] : [],
  );
  const harmless = ['apiVersion', 'kind', 'controlPlaneEndpoint'];
  return specs
    .flatMap((spec) => [spec.at('clusterConfiguration'), spec.at('initConfiguration')])
    .filter(({ members }) => Object.entries(members).some(([key, one]) => !harmless.includes(key) && hasAnyValue(one)))
    .map((part) => part.problem('is ignored: a node reads only joinConfiguration, and gets the rest from the cluster'));
}

function unusedObjects({ inventory, defined, templates, selected, kubernetes, generated }: Contents): string[] {
  const read = new Set([
    ...[kubernetes, ...new Set(generated.data.values())].flatMap((reader) => [...(reader?.findings.used ?? [])]),
    ...[...generated.outranked.keys()].map(({ config }) => config?.object),
  ]);
  const unread = (objects: Field[]): Field[] => objects.filter((object) => !read.has(object));
  const hasEndpoint = inventory
    .all('AWSCluster')
    .some((object) => hasAnyValue(object.at('spec', 'controlPlaneEndpoint')));
  const secrets = new Set<unknown>([...defined, ...selected].flatMap(secretNamesFor));
  const placeOf = ({ fields }: EntryDraft): string => fields[ORIGIN]?.place ?? '';
  const used = new Set([...selected.map(placeOf), ...defined.map(({ templateName }) => templateName)]);
  used.delete(undefined);
  return [
    ...(hasEndpoint && !kubernetes ? ['AWSCluster spec.controlPlaneEndpoint'] : []),
    ...unread(inventory.all('KubeadmConfig', 'KubeadmConfigTemplate', 'ClusterResourceSet', 'ConfigMap')).map(
      (object) => `${object.at('kind').text ?? ''} ${nameOf(object).text ?? ''}`,
    ),
    ...(unread(inventory.all('Secret')).some((secret) => !secrets.has(nameOf(secret).text)) ? ['other Secrets'] : []),
    ...templates
      .filter((template) => selected.length > 0 && !used.has(placeOf(template)) && !used.has(template.templateName))
      .map((template) => `the template at ${placeOf(template)}`),
  ];
}

/** Warnings that the files may stand for more machines than the loader could read. */
export function unreadIn({ inventory, defined, topology }: Contents): string[] {
  const hasMasters =
    inventory.all('ControlPlane').length > 0 || defined.some(({ fields }) => textOf(fields.role) === 'control-plane');
  const absent = inventory
    .all('Cluster')
    .map((object) => object.at('spec', 'controlPlaneRef', 'kind'))
    .filter(({ text }) => text && !hasMasters && !isHosted(text))
    .map((kind) => kind.problem(`the files do not hold this ${kind.text ?? ''}, so its machines are not made`));
  return capped(sortedUnique([...inventory.notMade, ...topology, ...absent, ...inventory.outdated.values()])).map(
    describeProblem,
  );
}
