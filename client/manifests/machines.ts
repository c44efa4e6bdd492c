import { requestSchemas } from '../../contract/schemas/requests.js';
import { type Draft, open, ORIGIN, textOf } from './draft.js';
import type { Field } from './field.js';
import { envelopeProblems, type Inventory, labelOf, nameOf, repeats, unknownMembers } from './inventory.js';
import type { ManifestProblem } from './problems.js';

const CONTROL_PLANE_LABEL = 'cluster.x-k8s.io/control-plane';

/** A machine as the files have it, or a template, whose `fields` have no name. */
export interface MachineDraft {
  /** A `MachineRequest` less its cluster; or, from a request to delete, just that. */
  fields: Draft;
  templateName?: string;
  /** Where a Machine names its bootstrap Secret. */
  secretName?: Field;
  /** A Machine's failure domain. */
  zone?: Field;
  /** The `bootstrap` at the top of its batch. */
  sharedBootstrap?: Field;
  /** A reference to the object that has the spec, if the files do not hold it. */
  missing?: ManifestProblem;
}

export interface MachineDrafts {
  machines: MachineDraft[];
  templates: MachineDraft[];
  onFailure?: Field;
  problems: ManifestProblem[];
}

export function draftMachines(inventory: Inventory): MachineDrafts {
  const drafts = [...inventory.requests.flatMap(fromRequest), ...fromObjects(inventory)];
  const batches = inventory.requests.filter(isBatch);
  return {
    machines: drafts.filter((draft) => !isTemplate(draft)),
    templates: drafts.filter(isTemplate),
    onFailure: batches.map((batch) => batch.at('onFailure')).find(({ isSet }) => isSet),
    problems: [...batches.flatMap(batchProblems), ...objectProblems(inventory)],
  };
}

export function nameOfDraft({ fields }: MachineDraft): string | undefined {
  return textOf(fields.name);
}

/** A request may leave its name to the options. One of several in a list may not. */
function isTemplate({ fields }: MachineDraft): boolean {
  return !('name' in fields);
}

function isBatch(request: Field): boolean {
  return request.at('machines').isPresent || !['name', 'role', 'spec'].some((key) => request.at(key).isPresent);
}

function fromRequest(request: Field): MachineDraft[] {
  if (!isBatch(request)) return [{ fields: { ...open(request), cluster: undefined } }];
  return request.at('machines').items.map((entry) => ({
    fields: { ...open(entry), [ORIGIN]: entry, name: entry.at('name') },
    sharedBootstrap: request.at('bootstrap'),
  }));
}

function batchProblems(batch: Field): ManifestProblem[] {
  const machines = batch.at('machines');
  return [
    ...unknownMembers(batch, Object.keys(requestSchemas.createMachines.shape)),
    ...(machines.isSet && !machines.isList ? [machines.problem('must be a list')] : []),
  ];
}

function fromObjects(inventory: Inventory): MachineDraft[] {
  const owners = new Map<string | undefined, Field>();
  const withoutAwsMachine: MachineDraft[] = [];

  for (const machine of inventory.all('Machine')) {
    const reference = machine.at('spec', 'infrastructureRef');
    const kind = reference.at('kind').text ?? 'AWSMachine';
    if (kind !== 'AWSMachine' && kind !== 'AWSMachineTemplate') {
      inventory.ignored.add(`Machine (on ${kind})`);
      continue;
    }
    const target = reference.at('name').isSet ? reference.at('name') : nameOf(machine);
    const [object] = inventory.named(kind, target.text);
    const name = kind === 'AWSMachine' ? target : nameOf(machine);
    if (!object) {
      const missing = reference.problem(`names an ${kind} that the files do not hold`);
      withoutAwsMachine.push({ fields: { [ORIGIN]: machine, name }, missing });
    } else if (kind === 'AWSMachine') {
      owners.set(target.text, machine);
    } else {
      withoutAwsMachine.push(fromSpec(object.at('spec', 'template'), name, machine));
    }
  }

  return [
    ...inventory.all('AWSMachine').map((object) => fromSpec(object, nameOf(object), owners.get(nameOf(object).text))),
    ...withoutAwsMachine,
    ...inventory.all('AWSMachineTemplate').map(fromTemplate),
  ];
}

function fromTemplate(object: Field): MachineDraft {
  const template = object.at('spec', 'template');
  const fields = { [ORIGIN]: template, role: roleOf(object, template), spec: template.at('spec') };
  return { fields, templateName: nameOf(object).text };
}

/** `holder` has the `spec`: an AWSMachine, or the inside of a template. */
function fromSpec(holder: Field, name: Field, machine: Field | undefined): MachineDraft {
  const bootstrap = machine?.at('spec', 'bootstrap');
  return {
    fields: {
      [ORIGIN]: holder,
      name,
      role: roleOf(holder, machine),
      spec: holder.at('spec'),
      kubernetesVersion: machine?.at('spec', 'version'),
    },
    // A bootstrap provider gives the Secret the name of its own config.
    secretName: [bootstrap?.at('dataSecretName'), bootstrap?.at('configRef', 'name')].find((field) => field?.isSet),
    zone: machine?.at('spec', 'failureDomain'),
  };
}

function roleOf(...objects: (Field | undefined)[]): string {
  const isControlPlane = objects.some((object) => object && labelOf(object, CONTROL_PLANE_LABEL).isPresent);
  return isControlPlane ? 'control-plane' : 'node';
}

function objectProblems(inventory: Inventory): ManifestProblem[] {
  const problems = (['AWSMachine', 'AWSMachineTemplate', 'Machine'] as const).flatMap((kind) =>
    inventory.all(kind).flatMap((object) => {
      const [first = object] = inventory.named(kind, nameOf(object).text);
      return [...envelopeProblems(object), ...(first === object ? [] : repeats([first, object]))];
    }),
  );
  const inTemplates = inventory
    .all('AWSMachineTemplate')
    .flatMap((object) => [
      ...unknownMembers(object.at('spec'), ['template']),
      ...unknownMembers(object.at('spec', 'template'), ['metadata', 'spec']),
    ]);
  return [...problems, ...inTemplates];
}
