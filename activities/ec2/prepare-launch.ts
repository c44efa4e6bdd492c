import { descriptiveTags } from '../../contract/core/ec2.js';
import type { MachineSpec } from '../../contract/schemas/spec.js';
import { candidateSpecs } from '../../contract/spec.js';
import type { Attempt, PreparedLaunch } from '../../model/launch.js';
import type { AcceptedCreate } from '../../model/requests.js';
import type { FrozenLaunch } from '../../model/resources.js';
import { clientToken, factTags, type MachineFacts } from '../../model/tags.js';
import { factsOf } from '../../planning/fields.js';
import { seal } from '../../sealing/seal.js';
import { type Delivery, prepareDelivery } from '../bootstrap/delivery.js';
import { loadPayload } from '../bootstrap/payload.js';
import type { Engine } from '../engine.js';
import { resolveCandidates } from './candidates.js';
import { launchParameters } from './launch-parameters.js';
import type { ZoneChoice } from './subnets.js';

/** Checks the bootstrap data and looks up all that a launch needs. It writes nothing. */
export async function resolveLaunch(
  engine: Engine,
  request: AcceptedCreate & ZoneChoice,
): Promise<Omit<PreparedLaunch, 'chosen'>> {
  const aws = await engine.aws.open(request.cluster);
  const payload = await loadPayload(engine, request.source);
  const delivery = await prepareDelivery(aws, request, payload);
  const { candidates, spares, warnings } = await resolveCandidates(aws, request);
  const [candidate] = candidates;
  const isKnown = candidate && !request.spec.dynamicHostAllocation && !request.spec.elasticIpPool;
  const token = clientToken(request.incarnation, 0);
  return {
    firstLaunch: isKnown ? await freeze(engine, request, delivery, { candidate, token }) : undefined,
    data: delivery.location,
    dataDigest: payload.digest,
    candidates: [...candidates, ...spares],
    warnings: [...delivery.warnings, ...warnings],
  };
}

/** Fixes every parameter of one launch, with a freshly signed URL if its user data holds one. */
export async function freezeLaunch(
  engine: Engine,
  request: AcceptedCreate,
  dataDigest: string,
  attempt: Attempt,
): Promise<FrozenLaunch> {
  const aws = await engine.aws.open(request.cluster);
  const payload = await loadPayload(engine, request.source, dataDigest);
  return freeze(engine, request, await prepareDelivery(aws, request, payload), attempt);
}

async function freeze(
  engine: Engine,
  request: AcceptedCreate,
  delivery: Delivery,
  attempt: Attempt,
): Promise<FrozenLaunch> {
  return {
    kind: 'launch',
    token: attempt.token,
    parameters: JSON.stringify(parametersFor(request, delivery, attempt, engine.manager)),
    sealedUserData: await seal(delivery.userData, engine.keys),
    usableUntil: delivery.usableUntil,
    replacesSince: attempt.replacesSince,
  };
}

export function parametersFor(
  request: AcceptedCreate,
  { location }: Delivery,
  { candidate, token, allocatedHostId, awaitsAddress }: Attempt,
  manager?: string,
): ReturnType<typeof launchParameters> {
  const { cluster } = request;
  const spec: MachineSpec = candidateSpecs(request)[candidate.index] ?? request.spec;
  const extras: MachineFacts['extras'] = [];
  if (spec.elasticIpPool) extras.push('address');
  if (spec.dynamicHostAllocation) extras.push('host');
  const facts = { ...factsOf(request), token, extras, data: location, instanceType: spec.instanceType, manager };
  const tags = { ...descriptiveTags(cluster, request), ...factTags(facts) };
  return launchParameters({
    spec: awaitsAddress ? { ...spec, elasticIpPool: undefined } : spec,
    placement: candidate,
    token,
    tags,
    clusterKeyName: cluster.sshKeyName,
    allocatedHostId,
  });
}
