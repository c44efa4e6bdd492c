import { candidateSpecs, marketOf } from '../../contract/candidates.js';
import { RequestError } from '../../contract/failures.js';
import type { FrozenLaunch } from '../../contract/resources.js';
import type { MachineSpec } from '../../contract/schemas/spec.js';
import { descriptiveTags, factTags, type StoreLocation } from '../../contract/tags.js';
import { seal } from '../../sealing/seal.js';
import type { Aws } from '../aws/sessions.js';
import { type Delivery, prepareDelivery } from '../bootstrap/delivery.js';
import { loadPayload } from '../bootstrap/payload.js';
import type { Engine } from '../engine.js';
import type { MachineOrder } from '../requests/accept.js';
import { resolveImage } from './images.js';
import { launchParameters, type Placement } from './launch-parameters.js';
import { resolveNetwork } from './network.js';

export interface Candidate extends Placement {
  /** 0 for the spec itself, then each fallback. */
  index: number;
  instanceType: string;
  marketType: string;
}

export interface LaunchPlan {
  data?: StoreLocation;
  /** Guards against an `s3Uri` object that changes while the machine is being made. */
  dataDigest: string;
  candidates: Candidate[];
  warnings: string[];
}

/** Checks the bootstrap data and looks up all that a launch needs. It writes nothing. */
export async function planLaunch(engine: Engine, order: MachineOrder): Promise<LaunchPlan> {
  const aws = await engine.aws.open(order.cluster);
  const payload = await loadPayload(engine, order.source);
  const delivery = await prepareDelivery(aws, order, payload);
  const { candidates, warnings } = await resolveCandidates(aws, order);
  return {
    data: delivery.location,
    dataDigest: payload.digest,
    candidates,
    warnings: [...delivery.warnings, ...warnings],
  };
}

export async function resolveCandidates(
  aws: Aws,
  order: MachineOrder,
): Promise<Pick<LaunchPlan, 'candidates' | 'warnings'>> {
  const candidates: Candidate[] = [];
  const warnings = new Set(ignoredFields(order.spec));
  for (const [index, spec] of candidateSpecs(order).entries()) {
    const [image, { warnings: noted, ...network }] = await Promise.all([
      resolveImage(aws, order.cluster, spec, order.kubernetesVersion),
      resolveNetwork(aws, order.cluster, order.role, spec),
    ]).catch((error: unknown) =>
      Promise.reject(index > 0 ? blameFallback(error as Error, index - 1) : (error as Error)),
    );
    candidates.push({ index, instanceType: spec.instanceType ?? '', marketType: marketOf(spec), ...image, ...network });
    for (const warning of noted) warnings.add(warning);
  }
  return { candidates, warnings: [...warnings] };
}

/** CAPA takes these and does nothing with them, so they are not refused. */
function ignoredFields({ ami, ignition }: MachineSpec): string[] {
  const isInline = ignition?.storageType === 'UnencryptedUserData';
  const pointerFields = (['proxy', 'tls'] as const).filter((field) => Object.keys(ignition?.[field] ?? {}).length > 0);
  return [
    ...(ami?.id && ami.eksLookupType ? ['spec.ami.eksLookupType is ignored: spec.ami.id names the image'] : []),
    ...(isInline ? pointerFields : []).map(
      (field) => `spec.ignition.${field} is ignored: with UnencryptedUserData, it belongs in the config itself`,
    ),
  ];
}

/** The spec itself has resolved by now, so the fault lies in what the fallback changed. */
function blameFallback(error: Error, index: number): Error {
  if (!(error instanceof RequestError)) return error;
  const problems = error.problems.map(({ path, message }) => ({
    path: /^spec\.(subnet|instanceType)/.test(path)
      ? path.replace('spec', `fallbacks[${index}]`)
      : `fallbacks[${index}]`,
    message,
  }));
  return new RequestError(problems, error.awsCode);
}

export interface Attempt {
  candidate: Candidate;
  token: string;
  allocatedHostId?: string;
  replacesSince?: number;
}

/** Fixes every parameter of one launch, with a freshly signed URL if its user data holds one. */
export async function freezeLaunch(
  engine: Engine,
  order: MachineOrder,
  dataDigest: string,
  attempt: Attempt,
): Promise<FrozenLaunch> {
  const aws = await engine.aws.open(order.cluster);
  const delivery = await prepareDelivery(aws, order, await loadPayload(engine, order.source, dataDigest));
  return {
    kind: 'launch',
    token: attempt.token,
    parameters: JSON.stringify(parametersFor(order, delivery, attempt)),
    sealedUserData: await seal(delivery.userData, engine.keys),
    usableUntil: delivery.usableUntil,
    replacesSince: attempt.replacesSince,
  };
}

export function parametersFor(
  order: MachineOrder,
  { location }: Delivery,
  { candidate, token, allocatedHostId }: Attempt,
): ReturnType<typeof launchParameters> {
  const { cluster, name, incarnation, role, digest, ttlMs } = order;
  const spec: MachineSpec = candidateSpecs(order)[candidate.index] ?? order.spec;
  const extras = [spec.elasticIpPool && ('address' as const), spec.dynamicHostAllocation && ('host' as const)].filter(
    (extra) => extra !== undefined,
  );
  const facts = {
    cluster: cluster.name,
    machine: name,
    incarnation,
    token,
    role,
    digest,
    ttlMs,
    extras,
    data: location,
  };
  const tags = { ...descriptiveTags(cluster, order), ...factTags(facts) };
  return launchParameters({
    spec,
    placement: candidate,
    token,
    tags,
    clusterKeyName: cluster.sshKeyName,
    allocatedHostId,
  });
}
