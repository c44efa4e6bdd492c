import { z } from 'zod';
import { type Addons, addonsSchema, type KubernetesObject } from '../../contract/schemas/kubernetes.js';
import { schemaProblems } from '../../contract/validation/parse.js';
import type { Field } from './field.js';
import type { Inventory } from './inventory.js';
import { BUDGET, type Budget } from './limits.js';
import { duplicateProblems, nameOf, readSpec } from './objects.js';
import { parseDocuments } from './parse.js';
import { ManifestError, type ManifestProblem } from './problems.js';
import { bytesOf, fieldOf, type Findings, keysOf, UNREADABLE } from './secrets.js';
import { labelsOf, selectorSchema, selects } from './selectors.js';
import { fileText } from './sources.js';

const { strategy, objects } = addonsSchema.element.shape;

const setSchema = z.strictObject({
  clusterSelector: selectorSchema,
  resources: z.array(z.strictObject({ kind: z.enum(['ConfigMap', 'Secret']), name: z.string() })).optional(),
  strategy,
});

/** Within one value, the kinds that other objects depend on go first, in this order. */
const FIRST_KINDS = [
  ...['Namespace', 'CustomResourceDefinition', 'StorageClass', 'PersistentVolume', 'PersistentVolumeClaim'],
  ...['Secret', 'ConfigMap', 'ServiceAccount', 'LimitRange'],
];

/** A ClusterResourceSet that selects the Cluster, with the ConfigMaps and Secrets that it names. */
export interface ResourceSet {
  object: Field;
  strategy: z.infer<typeof strategy>;
  holders: Field[];
}

/** Returns the sets that select the Cluster, and a warning for each that does not. Their values are not yet parsed. */
export function selectSets(
  inventory: Inventory,
  findings: Findings,
): { sets: ResourceSet[]; warnings: ManifestProblem[] } {
  const [cluster] = inventory.all('Cluster');
  const warnings: ManifestProblem[] = [];
  const sets = inventory.all('ClusterResourceSet').flatMap((object): ResourceSet[] => {
    findings.used.add(object);
    findings.problems.push(...duplicateProblems(inventory.named('ClusterResourceSet', nameOf(object).text)));
    const spec = readSpec(object, setSchema, findings.problems);
    if (!spec) return [];
    if (!cluster || !selects(spec.clusterSelector, labelsOf(cluster))) {
      const why = cluster ? "does not match the Cluster's labels" : 'has no Cluster in the files to select';
      warnings.push(
        object.at('spec', 'clusterSelector').problem(`${why}, so ${nameOf(object).text ?? ''} is not applied`),
      );
      return [];
    }
    const holders = (spec.resources ?? []).flatMap(
      ({ kind }, index) => findings.take(kind, object.at('spec', 'resources', index, 'name')) ?? [],
    );
    return [{ object, strategy: spec.strategy, holders }];
  });
  return { sets, warnings };
}

export function parseAddons(sets: ResourceSet[], problems: ManifestProblem[]): Addons {
  const budget = { ...BUDGET };
  return sets.map(({ object, strategy, holders }) => ({
    name: nameOf(object).text ?? '',
    strategy,
    objects: holders.flatMap((holder) => keysOf(holder).flatMap((key) => objectsIn(holder, key, budget, problems))),
  }));
}

function objectsIn(holder: Field, key: string, budget: Budget, problems: ManifestProblem[]): KubernetesObject[] {
  const bytes = bytesOf(holder, key, problems);
  const report = ({ line, path, message }: ManifestProblem): void =>
    void problems.push(
      fieldOf(holder, key).problem([line && `its line ${line}`, path, message].filter(Boolean).join(': ')),
    );
  try {
    const documents = bytes === UNREADABLE ? [] : parseDocuments(key, fileText(key, bytes), budget, 'kubectl');
    const found = documents.flatMap(flattened).map((field) => {
      const value = plainValue(field);
      for (const { path, message } of schemaProblems(objects.element, value))
        report({ line: field.line, path, message });
      const rank = FIRST_KINDS.indexOf(field.at('kind').text ?? '');
      return { value: value as KubernetesObject, rank: rank < 0 ? FIRST_KINDS.length : rank };
    });
    return found.sort((a, b) => a.rank - b.rank).map(({ value }) => value);
  } catch (error) {
    if (!(error instanceof ManifestError)) throw error;
    error.details.problems.forEach(report);
    return [];
  }
}

function flattened(document: Field): Field[] {
  const list = document.at('kind').text?.endsWith('List') ? document.at('items') : document;
  return list.isList ? list.items.flatMap(flattened) : [document];
}

function plainValue(field: Field): unknown {
  if (field.isList) return field.items.map(plainValue);
  if (!field.isMap) return field.scalar;
  return Object.fromEntries(Object.entries(field.members).map(([key, member]) => [key, plainValue(member)]));
}
