import { isFalse } from './draft.js';
import type { Field } from './field.js';
import type { Inventory } from './inventory.js';
import type { Budget } from './limits.js';
import { annotationOf, nameOf } from './objects.js';
import { parseDocuments } from './parse.js';
import { ManifestError, type ManifestProblem } from './problems.js';

export const HEAL = 'millwright/heal';
export const FALLBACKS = 'millwright/fallbacks';
export const WATCH = 'millwright/watch';
export const SNAPSHOTS = 'millwright/snapshots';
export const PAUSED = 'cluster.x-k8s.io/paused';

const OF_MACHINES = [HEAL, FALLBACKS];
const OF_CLUSTER = [WATCH, SNAPSHOTS];

/** The YAML or JSON that an annotation holds. Its problems are reported at the annotation. */
export function parseAnnotation(annotation: Field, budget: Budget, problems: ManifestProblem[]): Field | undefined {
  if (!annotation.isPresent) return undefined;
  if (annotation.isMap || annotation.isList) return annotation;
  try {
    const [document, second] = parseDocuments(annotation.file, annotation.text ?? '', budget);
    if (document && !second) return annotation.withContent(document);
    problems.push(annotation.problem('must hold one YAML or JSON value'));
  } catch (error) {
    if (!(error instanceof ManifestError)) throw error;
    problems.push(...error.details.problems.map(({ message }) => annotation.problem(message)));
  }
  return undefined;
}

/** The template of a control plane's or a MachineDeployment's Machines. */
export function machineTemplateOf(owner: Field): Field {
  return owner.at('spec', owner.at('kind').text === 'MachineDeployment' ? 'template' : 'machineTemplate');
}

/** Refuses each annotation of ours that is misspelt, or that stands where it would do nothing. */
export function annotationProblems(inventory: Inventory): ManifestProblem[] {
  const owners = inventory.all('ControlPlane', 'MachineDeployment');
  const templates = inventory.all('AWSMachineTemplate');
  const others = inventory.all('AWSCluster', 'AWSManagedControlPlane', 'AWSMachine', 'MachineHealthCheck');
  const places: [holders: Field[], read: string[]][] = [
    [inventory.all('Cluster'), OF_CLUSTER],
    [[...owners, ...owners.map(machineTemplateOf), ...inventory.all('Machine')], OF_MACHINES],
    [[...others, ...templates, ...templates.map((object) => object.at('spec', 'template'))], []],
  ];
  return places.flatMap(([holders, read]) => holders.flatMap((holder) => strayAnnotations(holder, read)));
}

function strayAnnotations(holder: Field, read: string[]): ManifestProblem[] {
  return Object.entries(holder.at('metadata', 'annotations').members)
    .filter(([key]) => /^millwright\//i.test(key) && !read.includes(key))
    .map(([key, annotation]) => {
      if (OF_CLUSTER.includes(key)) return annotation.problem('belongs on the Cluster');
      if (OF_MACHINES.includes(key))
        return annotation.problem('belongs on a MachineDeployment, a control plane or a Machine');
      return annotation.problem(`is none of Millwright's annotations: ${[...OF_MACHINES, ...OF_CLUSTER].join(', ')}`);
    });
}

/** Where the files pause the Cluster, the control plane or a MachineDeployment. */
export function pausesIn(inventory: Inventory): ManifestProblem[] {
  return inventory.all('Cluster', 'ControlPlane', 'MachineDeployment').flatMap((object) => {
    const [paused, annotation] = [object.at('spec', 'paused'), annotationOf(object, PAUSED)];
    const what = `${object.at('kind').text ?? ''} ${nameOf(object).text ?? ''}`;
    const message = `pauses ${what}, so the files cannot be applied. Remove it once no other controller manages the cluster`;
    // To Cluster API, the annotation pauses whatever its value is.
    const pauses = [
      ...(paused.isSet && !isFalse(paused) ? [paused] : []),
      ...(annotation.isPresent ? [annotation] : []),
    ];
    return pauses.map((field) => field.problem(message));
  });
}
