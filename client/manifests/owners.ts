import { z } from 'zod';
import { MAX_MACHINES_IN_REQUEST } from '../../contract/core/limits.js';
import { schemaProblems } from '../../contract/validation/parse.js';
import { machineTemplateOf } from './annotations.js';
import {
  type Draft,
  type EntryDraft,
  type EntryDrafts,
  isSet,
  type KubeadmConfig,
  markRead,
  ORIGIN,
  Resolved,
} from './draft.js';
import type { Field } from './field.js';
import type { Inventory } from './inventory.js';
import { configOfControlPlane, configOfMachine } from './kubeadm-config.js';
import { isControlPlane, MACHINE_FIELDS, secretNameIn, specFields } from './machines.js';
import { annotationOf, labelOf, misspeltMembers, nameOf } from './objects.js';
import { ManifestError } from './problems.js';
import { CONTROL_PLANE_LABEL, DEPLOYMENT_LABEL, labelsOf } from './selectors.js';
import { timeoutsIn } from './timeouts.js';

const AUTOSCALER = 'cluster.x-k8s.io/cluster-api-autoscaler-node-group';

const REFERENCE_KEYS = ['infrastructureRef', 'infrastructureTemplate'];

const controlPlaneReplicas = z.int().min(0).max(MAX_MACHINES_IN_REQUEST);

/** A control plane or a MachineDeployment. Providers and API versions keep these fields in different places. */
interface Owner {
  object: Field;
  role: 'control-plane' | 'node';
  reference: Field;
  version: Field;
  timeouts?: Draft;
  config?: KubeadmConfig;
}

/** Entries for a control plane's machines, a MachineDeployment's pool, and each AWSMachineTemplate. */
export function draftOwned(inventory: Inventory): EntryDrafts {
  const owners = ownersIn(inventory);
  const expanded = owners.filter((owner) => admitOwner(owner, inventory));
  refuseTooMany(expanded);
  const drafts = expanded.map((owner) => (owner.role === 'node' ? fromDeployment : fromControlPlane)(owner, inventory));
  const templates = inventory.all('AWSMachineTemplate').map((object) => fromTemplate(object, owners));
  return {
    entries: [...drafts.flatMap(({ entries }) => entries), ...templates],
    problems: drafts.flatMap(({ problems }) => problems),
  };
}

function ownersIn(inventory: Inventory): Owner[] {
  const controlPlanes = inventory.all('ControlPlane').map((object): Owner => {
    const spec = object.at('spec');
    const holders = [spec.at('machineTemplate', 'spec'), spec.at('machineTemplate'), spec];
    const reference = holders
      .flatMap((holder) => REFERENCE_KEYS.map((key) => holder.at(key)))
      .find(({ isSet }) => isSet);
    const version =
      [spec.at('version'), spec.at('agentConfig', 'version')].find(({ isSet }) => isSet) ?? spec.at('version');
    const usual = holders[0]?.isPresent ? holders[0] : spec.at('machineTemplate');
    return {
      object,
      role: 'control-plane',
      reference: reference ?? usual.at('infrastructureRef'),
      version,
      timeouts: timeoutsIn(...holders),
      config: configOfControlPlane(object),
    };
  });
  const deployments = inventory.all('MachineDeployment').map((object): Owner => {
    const machine = object.at('spec', 'template', 'spec');
    return {
      object,
      role: 'node',
      reference: machine.at('infrastructureRef'),
      version: machine.at('version'),
      timeouts: timeoutsIn(machine),
      config: configOfMachine(machine, 'node', inventory),
    };
  });
  return [...controlPlanes, ...deployments];
}

/**
 * Returns whether to make the owner's machines, and notes in the inventory why not. An export already lists an owner's
 * machines, and a second set must not be made.
 */
function admitOwner({ object, role, reference }: Owner, inventory: Inventory): boolean {
  const name = nameOf(object).text ?? '';
  const kind = reference.at('kind').text ?? 'AWSMachineTemplate';
  const isItsOwn = (machine: Field): boolean =>
    role === 'node' ? labelOf(machine, DEPLOYMENT_LABEL).text === name : isControlPlane(machine);

  if (!reference.isSet && role === 'control-plane' && object.at('kind').text !== 'KubeadmControlPlane') {
    inventory.notMade.push(object.at('kind').problem(`${name} names no AWSMachineTemplate, so it gets no machines`));
  } else if (kind !== 'AWSMachineTemplate') {
    inventory.notMade.push(reference.at('kind').problem(`is not AWSMachineTemplate, so ${name} is not made`));
  } else if (inventory.all('Machine', 'AWSMachine').some(isItsOwn)) {
    inventory.ignored.add(`the replicas of ${name} (its machines are in the files)`);
  } else {
    return true;
  }
  // That note covers what the owner says about its machines.
  markRead([
    machineTemplateOf(object),
    ...['replicas', 'version', 'kubeadmConfigSpec'].map((key) => object.at('spec', key)),
  ]);
  return false;
}

/** Counts machines before any is built. A control plane that is too large by itself is reported elsewhere. */
function refuseTooMany(owners: Owner[]): void {
  let machines = 0;
  for (const { object } of owners.filter(({ role }) => role === 'control-plane')) {
    const replicas = Number(object.at('spec', 'replicas').text ?? 1);
    if (replicas > 0 && replicas <= MAX_MACHINES_IN_REQUEST) machines += replicas;
    if (machines > MAX_MACHINES_IN_REQUEST)
      throw new ManifestError([object.problem(`takes the files past ${MAX_MACHINES_IN_REQUEST} machines`)]);
  }
}

function fromControlPlane(owner: Owner, inventory: Inventory): EntryDrafts {
  const spec = owner.object.at('spec');
  const name = nameOf(owner.object);
  const replicas = new Resolved(spec.at('replicas').isSet ? spec.at('replicas') : 1, controlPlaneReplicas);
  const problems = [
    ...replicas.explain(schemaProblems(controlPlaneReplicas, replicas.value)),
    ...(name.text ? [] : [name.problem('is required')]),
  ];
  const { fields, ...common } = commonTo(owner, inventory);
  // With no replicas, no entry holds these.
  markRead([fields, owner.config?.spec]);
  const entries = Array.from({ length: problems.length > 0 ? 0 : Number(replicas.value) }, (_, ordinal) => ({
    ...common,
    fields: { ...fields, name: name.withText(`${name.text ?? ''}-${ordinal}`), role: owner.role },
    ordinal,
  }));
  return { entries, problems: [...problems, ...misspeltMembers(spec, ['replicas', 'version', 'machineTemplate'])] };
}

function fromDeployment(owner: Owner, inventory: Inventory): EntryDrafts {
  const { object } = owner;
  const spec = object.at('spec');
  const machine = spec.at('template', 'spec');

  const { fields, ...common } = commonTo(owner, inventory);
  const pool: EntryDraft = {
    ...common,
    fields: { ...fields, name: nameOf(object), replicas: replicasOf(object), rollout: rolloutOf(spec) },
    isPool: true,
    secretName: secretNameIn(machine),
    zone: machine.at('failureDomain'),
  };
  const misplaced = [spec, spec.at('template')].flatMap((level) => [level.at('version'), level.at('failureDomain')]);
  const problems = [
    ...misspeltMembers(spec, ['clusterName', 'replicas', 'template']),
    ...misspeltMembers(machine, MACHINE_FIELDS),
    ...misplaced.filter(({ isSet }) => isSet).map((field) => field.problem('belongs under spec.template.spec')),
    ...(machine.at('replicas').isSet ? [machine.at('replicas').problem('belongs directly under spec')] : []),
  ];
  return { entries: [pool], problems };
}

/** Cluster API's default is 1. With both of the autoscaler's bounds, the size is the autoscaler's to set. */
function replicasOf(deployment: Field): unknown {
  const replicas = deployment.at('spec', 'replicas');
  if (replicas.isSet) return replicas;

  const [min, max] = ['min', 'max'].map((end) => {
    const bound = annotationOf(deployment, `${AUTOSCALER}-${end}-size`);
    return /^\d+$/.test(bound.text ?? '') ? Number(bound.text) : bound;
  });
  return isSet(min) && isSet(max) ? { [ORIGIN]: deployment.at('metadata', 'annotations'), min, max } : 1;
}

function rolloutOf(spec: Field): Draft | undefined {
  const strategy = spec.at('rollout', 'strategy').isSet ? spec.at('rollout', 'strategy') : spec.at('strategy');
  const { maxSurge, maxUnavailable } = strategy.at('rollingUpdate').members;
  if (!isSet(maxSurge) && !isSet(maxUnavailable)) return undefined;
  return { [ORIGIN]: strategy.at('rollingUpdate'), maxSurge: isSet(maxSurge) ? maxSurge : 1, maxUnavailable };
}

function commonTo(owner: Owner, inventory: Inventory): EntryDraft {
  const { object, reference, version, timeouts, config } = owner;
  const metadata = metadataOf(owner);
  const fields: Draft = { [ORIGIN]: object, kubernetesVersion: version, timeouts };
  const [template] = inventory.named('AWSMachineTemplate', reference.at('name').text);
  if (!template) {
    const message = reference.isSet ? 'names an AWSMachineTemplate that the files do not hold' : 'is required';
    return { fields, owner: object, metadata, missing: reference.problem(message) };
  }
  return {
    fields: { ...fields, ...specFields(template.at('spec', 'template')) },
    owner: object,
    metadata,
    config,
    templateName: nameOf(template).text,
  };
}

function metadataOf({ object, role }: Owner): EntryDraft['metadata'] {
  const [name, template] = [nameOf(object).text, machineTemplateOf(object)];
  const added =
    role === 'node'
      ? { [DEPLOYMENT_LABEL]: name }
      : { [CONTROL_PLANE_LABEL]: '', [`${CONTROL_PLANE_LABEL}-name`]: name };
  return { labels: labelsOf(template, added), holders: [object, template] };
}

/** A machine that is made from a template by name is like those of the template's owners, where they agree. */
function fromTemplate(object: Field, owners: Owner[]): EntryDraft {
  const template = object.at('spec', 'template');
  const templateName = nameOf(object).text;
  const users = owners.filter(({ reference }) => reference.at('name').text === templateName);
  const agreed = (read: (owner: Owner) => unknown): Owner | undefined =>
    new Set(users.map(read)).size === 1 ? users[0] : undefined;

  const owner = agreed((one) => one);
  const role = users.length > 0 ? agreed((one) => one.role)?.role : 'node';
  // The version is set here only if an image lookup needs it. Otherwise it would make existing machines differ.
  const needsVersion = !template.at('spec', 'ami', 'id').isSet;
  return {
    fields: {
      [ORIGIN]: template,
      role: [object, template].some(isControlPlane) ? 'control-plane' : role,
      ...specFields(template),
      kubernetesVersion: needsVersion ? agreed(({ version }) => version.text)?.version : undefined,
    },
    templateName,
    owner: owner?.object,
    config: owner?.config,
  };
}
