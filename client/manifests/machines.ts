import { machineTemplateOf } from './annotations.js';
import { asDraft, type EntryDraft, type EntryDrafts, ORIGIN } from './draft.js';
import type { Field } from './field.js';
import type { Inventory } from './inventory.js';
import { configOfControlPlane, configOfMachine } from './kubeadm-config.js';
import { duplicateProblems, envelopeProblems, labelOf, misspeltMembers, nameOf, templateProblems } from './objects.js';
import type { ManifestProblem } from './problems.js';
import { CONTROL_PLANE_LABEL, DEPLOYMENT_LABEL, labelsOf } from './selectors.js';
import { timeoutsIn } from './timeouts.js';

/** What is read from a Machine's spec, which a MachineDeployment has too. */
export const MACHINE_FIELDS = ['clusterName', 'bootstrap', 'infrastructureRef', 'version', 'failureDomain'];

/** An entry for each Machine, AWSMachine, or pair of the two. */
export function draftMachines(inventory: Inventory): EntryDrafts {
  const machineOf = new Map<string | undefined, Field>();
  const withoutAwsMachine: EntryDraft[] = [];

  for (const machine of inventory.all('Machine')) {
    const reference = machine.at('spec', 'infrastructureRef');
    const kind = reference.at('kind').text ?? 'AWSMachine';
    if (kind !== 'AWSMachine' && kind !== 'AWSMachineTemplate') {
      inventory.ignored.add(`Machine (on ${kind})`);
      machine.at('spec').markRead();
      continue;
    }
    const target = reference.at('name').isSet ? reference.at('name') : nameOf(machine);
    const [object] = inventory.named(kind, target.text);
    const name = kind === 'AWSMachine' ? target : nameOf(machine);
    if (!object) {
      machine.at('spec').markRead();
      const missing = reference.problem(`names an ${kind} that the files do not hold`);
      withoutAwsMachine.push({
        fields: { [ORIGIN]: machine, name },
        missing,
        metadata: metadataOf(machine, inventory),
      });
    } else if (kind === 'AWSMachine') {
      machineOf.set(target.text, machine);
    } else {
      withoutAwsMachine.push(fromSpec(object.at('spec', 'template'), name, machine, inventory));
    }
  }

  const awsMachines = inventory
    .all('AWSMachine')
    .map((object) => fromSpec(object, nameOf(object), machineOf.get(nameOf(object).text), inventory));
  return { entries: [...awsMachines, ...withoutAwsMachine], problems: objectProblems(inventory) };
}

/** Reads the `spec` of an AWSMachine or a template, and takes out the `failureDomain` that CAPA's v1beta1 has there. */
export function specFields(holder: Field): { spec: unknown; failureDomain?: Field } {
  const spec = holder.at('spec');
  const failureDomain = spec.at('failureDomain');
  if (!failureDomain.isPresent) return { spec };
  return { spec: { ...asDraft(spec), failureDomain: undefined }, failureDomain };
}

/** A bootstrap provider gives the Secret the name of its own config. */
export function secretNameIn(machineSpec: Field): Field | undefined {
  const bootstrap = machineSpec.at('bootstrap');
  return [bootstrap.at('dataSecretName'), bootstrap.at('configRef', 'name')].find(({ isSet }) => isSet);
}

export function isControlPlane(object: Field | undefined): boolean {
  return object !== undefined && labelOf(object, CONTROL_PLANE_LABEL).isPresent;
}

function fromSpec(holder: Field, name: Field, machine: Field | undefined, inventory: Inventory): EntryDraft {
  const role = [holder, machine].some(isControlPlane) ? 'control-plane' : 'node';
  // All masters must have the same data, and the configs in an export differ: only the first starts the cluster.
  const shared = role === 'control-plane' ? configOfControlPlane(inventory.all('ControlPlane')[0]) : undefined;
  return {
    fields: {
      [ORIGIN]: holder,
      name,
      role,
      ...specFields(holder),
      kubernetesVersion: machine?.at('spec', 'version'),
      timeouts: machine && timeoutsIn(machine.at('spec')),
    },
    secretName: machine && secretNameIn(machine.at('spec')),
    config: shared ?? (machine && configOfMachine(machine.at('spec'), role, inventory)),
    zone: machine?.at('spec', 'failureDomain'),
    metadata: machine && metadataOf(machine, inventory),
  };
}

/** An export's Machines stand in for their owner's replicas, so the owner's annotations are theirs too. */
function metadataOf(machine: Field, inventory: Inventory): EntryDraft['metadata'] {
  const [owner] = isControlPlane(machine)
    ? inventory.all('ControlPlane')
    : inventory.named('MachineDeployment', labelOf(machine, DEPLOYMENT_LABEL).text);
  return { labels: labelsOf(machine), holders: owner ? [owner, machineTemplateOf(owner), machine] : [machine] };
}

function objectProblems(inventory: Inventory): ManifestProblem[] {
  const kinds = ['AWSMachine', 'AWSMachineTemplate', 'Machine', 'ControlPlane', 'MachineDeployment'] as const;
  const problems = kinds.flatMap((kind) =>
    inventory.all(kind).flatMap((object) => {
      const [first = object] = inventory.named(kind, nameOf(object).text);
      return [...envelopeProblems(object), ...(first === object ? [] : duplicateProblems([first, object]))];
    }),
  );
  const inTemplates = inventory.all('AWSMachineTemplate').flatMap(templateProblems);
  const inMachines = inventory.all('Machine').flatMap((object) => misspeltMembers(object.at('spec'), MACHINE_FIELDS));
  return [...problems, ...inTemplates, ...inMachines];
}
