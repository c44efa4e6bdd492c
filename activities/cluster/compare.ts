import type { FieldChange } from '../../contract/schemas/results.js';
import type { Tags } from '../../contract/core/ec2.js';
import {
  editionOf,
  newEdition,
  type Observation,
  type Planned,
  refuseIfOvertaken,
} from '../../model/compare-and-set.js';
import { failure } from '../../model/failure.js';
import { adoptedSettings, type Applied, fieldChanges, pathsOf, type SettingsChange } from '../../model/fields.js';
import { describeState, type InstanceView, isEnding, toMachine } from '../../model/instance.js';
import { type Incarnation, instanceOf, type MachineRef } from '../../model/ledger.js';
import type { AcceptedCreate } from '../../model/requests.js';
import { balancerName, ofKind, type Registration, registrationsFor, resourceIds } from '../../model/resources.js';
import { ADOPTED, clientToken, factTags, readFacts } from '../../model/tags.js';
import { type CurrentMachine, planMachine, repairsIn, sharesInterfaces } from '../../planning/changes.js';
import { digestOf } from '../../planning/digest.js';
import { driftOf, forAdopted, lostTags } from '../../planning/drift.js';
import { fieldsOf, versionOf } from '../../planning/fields.js';
import { type Clock, instanceStateOf } from '../../planning/machine-state.js';
import { recoverSpec } from '../../planning/recover.js';
import type { Aws } from '../aws/sessions.js';
import { shownOf } from '../ec2/disks.js';
import { hasLeft, targetHealthOf } from '../ec2/health.js';
import { describeInstance } from '../ec2/instances.js';
import { applySettings, wantedSettings, whileReadsLag } from '../ec2/update.js';
import type { Engine } from '../engine.js';
import { clockOf, currentWorkflow, keepTrying, NotYet } from '../runtime/waiting.js';
import { moveOf } from './placement.js';

/** A machine as it is, beside what the engine would make of it for a request. */
export interface Compared extends CurrentMachine {
  lostTags: Tags;
}

/** Compares a machine with a request. Lookups are cached, so many machines cost no more AWS calls than one. */
export async function compareMachine(
  aws: Aws,
  request: AcceptedCreate,
  incarnation: Incarnation,
  instance: InstanceView | undefined,
  clock: Clock,
): Promise<Compared> {
  const { fields = {} } = request;
  const state = instanceStateOf(incarnation, instance, clock);
  const live = instance && !isEnding(instance) ? instance : undefined;
  const isAdopted = incarnation.adoption !== undefined || live?.facts?.token === clientToken(incarnation.id, ADOPTED);
  const applied = incarnation.applied ?? (await recoverApplied(aws, request, incarnation, live, isAdopted));
  const all = await wantedSettings(aws, request, live?.vpcId ?? '');
  const wanted = isAdopted && applied ? forAdopted(all, applied.settings, fieldChanges(applied.fields, fields)) : all;
  const lost = live ? lostTags(request.name, incarnation, live) : {};
  return {
    incarnation,
    applied,
    instance,
    wanted,
    lostTags: lost,
    isGone: state === 'gone',
    isStopped: state === 'stopped',
    isAdopted,
    shown: live && applied && (await shownOf(aws, live, fields, applied.fields)),
    drift: live ? driftOf({ ...wanted, tags: { ...wanted.tags, ...lost } }, live, applied?.settings) : [],
  };
}

/**
 * Reconstructs what was applied, for a machine whose record lacks it. Tags with no launch digest have no Kubernetes
 * version either, so the request's version is assumed.
 */
async function recoverApplied(
  aws: Aws,
  request: AcceptedCreate,
  incarnation: Incarnation,
  instance: InstanceView | undefined,
  isAdopted: boolean,
): Promise<Applied | undefined> {
  const { name } = request;
  const { launchDigest, kubernetesVersion } = instance?.facts?.launchDigest
    ? instance.facts
    : { ...request, launchDigest: undefined };
  const { role, cluster, adoption } = incarnation;
  const isSameLaunch = launchDigest !== undefined && launchDigest === request.launchDigest;
  const spec =
    recoverSpec({ ...incarnation, name }, request.spec, instance) ?? (isSameLaunch ? request.spec : undefined);
  if (!spec) return undefined;
  const earlier = { name, cluster, role, spec, kubernetesVersion };
  return {
    fields: fieldsOf(earlier),
    settings: isAdopted
      ? adoptedSettings(earlier, adoption?.keys)
      : await wantedSettings(aws, earlier, instance?.vpcId ?? ''),
  };
}

/** The registrations that their balancers do not have. */
export async function missingRegistrations(aws: Aws, registrations: Registration[]): Promise<Registration[]> {
  const health = await targetHealthOf(aws, registrations);
  return registrations.filter((_, index) => health[index] && hasLeft(health[index]));
}

export function balancerDrift(missing: Registration[]): FieldChange[] {
  return missing.map((registration) => ({
    path: `balancers.${balancerName(resourceIds(registration)[0] ?? '')}`,
    from: 'not registered',
    to: 'registered',
  }));
}

/** Whether a create's request would launch the same machine as the one that exists, and is only worded differently. */
export async function isReworded(engine: Engine, request: AcceptedCreate, incarnation: Incarnation): Promise<boolean> {
  const { cluster, fields = {} } = request;
  const aws = await engine.aws.open(cluster);
  const instance = await awaitInstanceShown(engine, aws, incarnation);
  const compared = await compareMachine(aws, request, incarnation, instance, clockOf(engine));
  const change = planMachine(
    { ...request, fields },
    { ...compared, drift: [], move: await moveOf(aws, request, compared) },
  );
  return change.action !== 'replace' && change.fields.every(({ path }) => path.startsWith('cluster.'));
}

/** Says what an update of a machine is to do, or fails if that is more than its plan showed. */
export async function prepareUpdate(
  engine: Engine,
  request: AcceptedCreate,
  incarnation: Incarnation,
  step: Planned = {},
): Promise<SettingsChange & Pick<Applied, 'fields'> & Observation & Pick<Incarnation, 'ready'>> {
  const { cluster, name, role, fields = {} } = request;
  const aws = await engine.aws.open(cluster);
  const instance = await awaitInstanceShown(engine, aws, incarnation);
  const compared = await compareMachine(aws, request, incarnation, instance, clockOf(engine));
  const missing = instance && (await missingRegistrations(aws, registrationsFor(cluster, role, instance.id)));
  compared.drift.push(...balancerDrift(missing ?? []));
  const change = planMachine({ ...request, fields }, compared);
  if (!compared.applied || (change.action !== 'update' && change.action !== 'none')) {
    throw failure(
      'Conflict',
      `Machine ${name} has changed since it was planned, and now differs in ${pathsOf(change.fields)}. Plan again.`,
    );
  }
  const edition = newEdition(digestOf([incarnation.id, fieldChanges({}, fields)]), currentWorkflow().runId);
  refuseIfOvertaken(`Machine ${name}`, step, { edition: editionOf(incarnation), repairs: repairsIn(change) }, edition);
  return {
    edition,
    fields: compared.applied.fields,
    before: compared.applied.settings,
    after: compared.wanted,
    engineTags: instance && engineTagsFor(request, compared, instance),
    ready: instance && readyFromTags(name, incarnation, instance),
  };
}

/** The engine's tags that record what was applied, for a plan to go by if the record is lost. */
function engineTagsFor(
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

function awaitInstanceShown(engine: Engine, aws: Aws, incarnation: Incarnation): Promise<InstanceView | undefined> {
  return keepTrying(engine, { deadline: Infinity }, async () => {
    const instance = await describeInstance(aws, instanceOf(incarnation)?.id ?? '');
    if (!instance && instanceStateOf(incarnation, instance, clockOf(engine)) !== 'gone')
      throw new NotYet('EC2 does not show the instance yet');
    return instance;
  });
}

/** Whether a machine's instance holds an interface that its successor would need. */
export async function holdsInterfaces(
  engine: Engine,
  { cluster, spec }: AcceptedCreate,
  incarnation: Incarnation,
): Promise<boolean> {
  return sharesInterfaces(spec, await awaitInstanceShown(engine, await engine.aws.open(cluster), incarnation));
}
