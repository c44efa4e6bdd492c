import type { Tags } from '../../contract/core/ec2.js';
import {
  generationOf,
  newGeneration,
  type Observation,
  type Planned,
  refuseIfOvertaken,
} from '../../model/compare-and-set.js';
import { failure } from '../../model/failure.js';
import { type Applied, fieldChanges, pathsOf, type SettingsChange } from '../../model/fields.js';
import { describeState, type InstanceView, isEnding, toMachine } from '../../model/instance.js';
import type { Incarnation, MachineRef } from '../../model/ledger.js';
import type { AcceptedCreate } from '../../model/requests.js';
import { ofKind, registrationsFor } from '../../model/resources.js';
import { factTags, readFacts } from '../../model/tags.js';
import { planMachine, repairsIn } from '../../planning/changes.js';
import { digestOf } from '../../planning/digest.js';
import { versionOf } from '../../planning/fields.js';
import { applySettings, whileReadsLag } from '../ec2/update.js';
import type { Engine } from '../engine.js';
import {
  awaitInstanceShown,
  balancerDrift,
  type Compared,
  compareMachine,
  missingRegistrations,
} from '../plans/compare-machine.js';
import { clockOf, currentWorkflow } from '../runtime/waiting.js';

/** Says what an update of a machine is to do, or fails if that is more than its plan showed. */
export async function prepareUpdate(
  engine: Engine,
  request: AcceptedCreate,
  incarnation: Incarnation,
  step: Planned = {},
): Promise<SettingsChange & Pick<Applied, 'fields'> & Observation & Pick<Incarnation, 'ready'> & { attaches?: true }> {
  const { cluster, name, role, fields, heal } = request;
  const aws = await engine.aws.open(cluster);
  const instance = await awaitInstanceShown(engine, aws, incarnation);
  const compared = await compareMachine(aws, request, incarnation, instance, clockOf(engine));
  const missing = instance && (await missingRegistrations(aws, registrationsFor(cluster, role, instance.id)));
  compared.drift.push(...balancerDrift(missing ?? []));
  const change = planMachine(request, compared);
  if (!compared.applied || (change.action !== 'update' && change.action !== 'none')) {
    throw failure(
      'Conflict',
      `Machine ${name} has changed since it was planned, and now differs in ${pathsOf(change.fields)}. Plan again.`,
    );
  }
  const generation = newGeneration(
    digestOf([incarnation.id, fieldChanges({}, fields), ...(heal ? [heal] : [])]),
    currentWorkflow().runId,
  );
  refuseIfOvertaken(
    `Machine ${name}`,
    step,
    { generation: generationOf(incarnation), repairs: repairsIn(change) },
    generation,
  );
  return {
    generation,
    fields: compared.applied.fields,
    before: compared.applied.settings,
    after: compared.wanted,
    engineTags: instance && engineTagsFor(engine, request, compared, instance),
    ready: instance && readyFromTags(name, incarnation, instance),
    ...(repairsIn(change).includes('elasticIp') && { attaches: true }),
  };
}

/** The engine's tags that record what was applied, for a plan to go by if the record is lost. */
function engineTagsFor(
  { manager }: Engine,
  request: AcceptedCreate,
  { incarnation, lostTags, isAdopted }: Compared,
  instance: InstanceView,
): Tags {
  const { digest, launchDigest, spec } = request;
  const facts = readFacts({ ...instance.tags, ...lostTags });
  if (!facts) return {};

  const launchedAs = facts.instanceType ?? incarnation.ready?.machine.instanceType;
  const instanceType = instance.instanceType === spec.instanceType ? spec.instanceType : launchedAs;
  const instanceId = isAdopted ? instance.id : facts.instanceId;
  const tags = factTags({
    ...facts,
    digest,
    launchDigest,
    instanceType,
    instanceId,
    manager,
    kubernetesVersion: versionOf(request),
  });
  // Reads may lag an update that has just been made, or was cut short.
  const isTagged = digest === incarnation.digest && !incarnation.isHalfUpdated;
  return Object.fromEntries(Object.entries(tags).filter(([key, value]) => !isTagged || instance.tags[key] !== value));
}

/** Rebuilds `ready` for a machine whose record was lost, unless its Elastic IP is still to be attached. */
function readyFromTags(
  name: string,
  { applied, ready, resources }: Incarnation,
  instance: InstanceView,
): Incarnation['ready'] {
  const lacksAddress = ofKind(resources, 'address').length > 0 && !instance.shown['spec.publicIP'];
  if (applied || ready || lacksAddress || instance.state === 'pending') return undefined;
  return { machine: toMachine(name, instance, []), at: instance.launchedAt };
}

export async function updateInstance(
  engine: Engine,
  { cluster }: MachineRef,
  incarnation: Incarnation,
  change: SettingsChange,
): Promise<void> {
  const aws = await engine.aws.open(cluster);
  await whileReadsLag(engine, async () => {
    const instance = await awaitInstanceShown(engine, aws, incarnation);
    if (!instance || isEnding(instance))
      throw failure('Conflict', `The instance is ${describeState(instance)}. Plan again.`);
    await applySettings(aws, cluster, [instance], change);
  });
}
