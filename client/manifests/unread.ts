import type { Contents } from './contents.js';
import { textOf } from './draft.js';
import { Inventory, isHosted } from './inventory.js';
import { capped, describeProblem, type ManifestProblem, tidy } from './problems.js';

// What the files say of machines, and the loader cannot read.

/** A ClusterClass makes the owners, and patches their templates, only in a management cluster. */
export function topologyProblems(inventory: Inventory): ManifestProblem[] {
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

/** Why what the files define may not be all that they mean to keep. */
export function unreadIn({ inventory, defined, topology }: Contents): string[] {
  const hasMasters =
    inventory.all('ControlPlane').length > 0 || defined.some(({ fields }) => textOf(fields.role) === 'control-plane');
  const absent = inventory
    .all('Cluster')
    .map((object) => object.at('spec', 'controlPlaneRef', 'kind'))
    .filter(({ text }) => text && !hasMasters && !isHosted(text))
    .map((kind) => kind.problem(`the files do not hold this ${kind.text ?? ''}, so its machines are not made`));
  return capped(tidy([...inventory.notMade, ...topology, ...absent, ...inventory.outdated.values()])).map(
    describeProblem,
  );
}
