import type { Tags } from '../../contract/core/ec2.js';
import type { FieldChange } from '../../contract/schemas/results.js';
import { adoptedSettings, type Applied, fieldChanges } from '../../model/fields.js';
import { type InstanceView, isEnding } from '../../model/instance.js';
import { type Incarnation, instanceOf } from '../../model/ledger.js';
import type { AcceptedCreate } from '../../model/requests.js';
import { balancerName, type Registration, resourceIds } from '../../model/resources.js';
import { ADOPTED, clientToken } from '../../model/tags.js';
import { type CurrentMachine, planMachine, sharesInterfaces } from '../../planning/changes.js';
import { driftOf, forAdopted, lostTags } from '../../planning/drift.js';
import { fieldsOf } from '../../planning/fields.js';
import { type Clock, instanceStateOf } from '../../planning/machine-state.js';
import { recoverSpec } from '../../planning/recover.js';
import { moveOf } from '../admission/placement.js';
import type { Aws } from '../aws/sessions.js';
import { addressDriftOf } from '../ec2/address-drift.js';
import { shownOf } from '../ec2/disks.js';
import { hasLeft, targetHealthOf } from '../ec2/health.js';
import { describeInstance } from '../ec2/instances.js';
import { wantedSettings } from '../ec2/update.js';
import type { Engine } from '../engine.js';
import { clockOf, keepTrying, NotYet } from '../runtime/waiting.js';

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
  const { fields } = request;
  const state = instanceStateOf(incarnation, instance, clock);
  const live = instance && !isEnding(instance) ? instance : undefined;
  const isAdopted = incarnation.adoption !== undefined || live?.facts?.token === clientToken(incarnation.id, ADOPTED);
  const applied = incarnation.applied ?? (await recoverApplied(aws, request, incarnation, live, isAdopted));
  const all = await wantedSettings(aws, request, live?.vpcId ?? '');
  const wanted = isAdopted && applied ? forAdopted(all, applied.settings, fieldChanges(applied.fields, fields)) : all;
  const lost = live ? lostTags(request.name, incarnation, live) : {};
  const { strayAddress, releasedAddress } = request.spec.elasticIpPool
    ? await addressDriftOf(aws, request.name, incarnation, live)
    : {};
  const drift = live ? driftOf({ ...wanted, tags: { ...wanted.tags, ...lost } }, live, applied?.settings) : [];
  return {
    account: aws.account,
    releasedAddress,
    incarnation,
    applied,
    instance,
    wanted,
    lostTags: lost,
    isGone: state === 'gone',
    isStopped: state === 'stopped',
    isAdopted,
    shown: live && applied && (await shownOf(aws, live, fields, applied.fields)),
    drift: strayAddress ? [...drift, strayAddress] : drift,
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
  const earlier = { name, cluster, role, spec, kubernetesVersion, kubeadm: request.kubeadm };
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
  const aws = await engine.aws.open(request.cluster);
  const instance = await awaitInstanceShown(engine, aws, incarnation);
  const compared = await compareMachine(aws, request, incarnation, instance, clockOf(engine));
  const change = planMachine(request, { ...compared, drift: [], move: await moveOf(aws, request, compared) });
  return change.action !== 'replace' && change.fields.every(({ path }) => path.startsWith('cluster.'));
}

export function awaitInstanceShown(
  engine: Engine,
  aws: Aws,
  incarnation: Incarnation,
): Promise<InstanceView | undefined> {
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
