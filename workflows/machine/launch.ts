import { failure, toError } from '../../model/failure.js';
import { settingsFor } from '../../model/fields.js';
import type { Attempt, JoinTerms, PreparedLaunch } from '../../model/launch.js';
import { forget, type Incarnation, instanceOf } from '../../model/ledger.js';
import type { Failure, Sent } from '../../model/messages.js';
import { type AcceptedCreate, DEFAULT_CLEANUP } from '../../model/requests.js';
import {
  type Allocation,
  DATA_KINDS,
  type FrozenLaunch,
  type InstanceResource,
  ofKind,
  storedData,
} from '../../model/resources.js';
import { clientToken, type StoreLocation } from '../../model/tags.js';
import {
  admitLaunch,
  allocateAddress,
  allocateHost,
  freezeLaunch,
  launchInstance,
  uploadBootstrapData,
} from '../support/activities.js';
import { failureIn } from '../support/failures.js';
import { runHook } from '../support/hooks.js';
import { awaitRunning, type Running } from './attach.js';
import { tryCandidates } from './capacity.js';
import { beginIncarnation, type Creation } from './lock.js';
import { launchedInstance, remains, tearDown } from './teardown.js';

/** Calls `beforeLaunch` if the launch needs that, and returns the launch as it then is. Nothing is written to AWS yet. */
export async function runBeforeLaunch(
  creation: Creation,
  terms: JoinTerms,
  admitted: PreparedLaunch,
): Promise<PreparedLaunch> {
  const { predecessor, hookLaunch: launch } = admitted;
  if (!launch || !terms.rollout) return admitted;
  const machines = predecessor ? [predecessor] : [];
  creation.ifAbandoned = { machines, abandoned: { kind: launch.kind, name: launch.name, role: launch.role } };
  const hookResult = await runHook('beforeLaunch', creation.lock.ref, terms.rollout, { machines, launch });
  // A presigned URL has aged while the hook ran, so the launch is prepared again whatever the hook returned.
  return admitLaunch(creation.request, { ...terms, joins: true, hookResult: hookResult ?? null });
}

/** Stores the bootstrap data, allocates the address, launches an instance and waits until it runs. */
export async function launch(
  { lock, request: accepted, progress }: Creation,
  prepared: PreparedLaunch,
  ofSuccessor: Pick<Incarnation, 'awaitsAddress' | 'hasBeforeDelete'> = {},
): Promise<Running> {
  const request = { ...accepted, ...prepared.chosen };
  const creation = { lock, request, progress };
  const { candidates, data: location, dataDigest, bootstrapDigest, firstLaunch, warnings } = prepared;
  const { awaitsAddress } = ofSuccessor;
  const incarnation = beginIncarnation(creation, settingsFor(request, candidates[0]?.securityGroupIds ?? []), warnings);
  Object.assign(incarnation, ofSuccessor, { bootstrapDigest });
  if (request.source.joins === false) incarnation.isFounder = true;
  const launching = { ...creation, request: withoutLookups(request), incarnation, dataDigest, firstLaunch };

  if (location) await storeData(launching, location);
  progress.enter('launching');
  if (request.spec.elasticIpPool && !awaitsAddress) await allocateElasticIp(launching, candidates[0]?.availabilityZone);
  let attempts = 0;
  return tryCandidates(creation, candidates, (candidate, replacesSince) => {
    const token = clientToken(incarnation.id, attempts++);
    return tryCandidate(launching, { candidate, token, replacesSince, awaitsAddress });
  });
}

interface Launching extends Creation {
  incarnation: Incarnation;
  dataDigest: string;
  firstLaunch?: FrozenLaunch;
}

/** Drops the filters, which the candidates have resolved. They can be long, and each attempt adds the request to the history. */
function withoutLookups({ spec, fallbacks, kubeadm, ...request }: AcceptedCreate): AcceptedCreate {
  const { subnet, additionalSecurityGroups, ...rest } = spec;
  return { ...request, fields: {}, spec: rest, fallbacks: fallbacks?.map(({ subnet, ...fallback }) => fallback) };
}

async function storeData(
  { lock, request, progress, incarnation, dataDigest }: Launching,
  location: StoreLocation,
): Promise<void> {
  progress.enter('uploading');
  const owner = { cluster: request.cluster.name, machine: request.name, incarnation: incarnation.id };
  const data = storedData(location, request.role, owner);
  // Set now so that the data expires even if this workflow is terminated before the launch, which sets it again.
  incarnation.dataExpiresAt = Date.now() + request.ttlMs;
  await lock.make(incarnation, data, (ahead) => uploadBootstrapData({ ...request, ...ahead }, data, dataDigest));
}

async function allocateElasticIp({ lock, request, incarnation }: Launching, zone?: string): Promise<void> {
  const token = clientToken(incarnation.id, 'address');
  const address: Allocation = { kind: 'address', token, unsettled: true };
  const id = await lock.make(incarnation, address, (ahead) => allocateAddress({ ...request, ...ahead }, token, zone));
  recordAllocation(address, id);
}

function recordAllocation(allocation: Allocation, id: string): void {
  Object.assign(allocation, { id, allocatedAt: Date.now(), unsettled: undefined });
}

export function recordLaunch(incarnation: Incarnation, launch: FrozenLaunch, instanceId: string): void {
  forget(incarnation, launch);
  incarnation.resources.push(launchedInstance(launch, instanceId));
  if (ofKind(incarnation.resources, ...DATA_KINDS).length > 0)
    incarnation.dataExpiresAt = Date.now() + incarnation.ttlMs;
}

/** A dedicated host fits one instance type in one zone, so it is allocated for an attempt and released if that fails. */
async function tryCandidate(launching: Launching, attempt: Attempt): Promise<Sent<Running>> {
  const { lock, request, incarnation } = launching;
  if (!request.spec.dynamicHostAllocation) return tryLaunch(launching, attempt);

  const host: Allocation = { kind: 'host', token: attempt.token, unsettled: true };
  const allocated = await lock.tryToMake(incarnation, host, (ahead) => allocateHost({ ...request, ...ahead }, attempt));
  if (allocated.outcome !== 'made') return allocated;
  recordAllocation(host, allocated.value);
  const sent = await tryLaunch(launching, { ...attempt, allocatedHostId: allocated.value });
  if (sent.outcome !== 'made') await discard(launching, host, sent.outcome === 'refused' ? sent.refusal : undefined);
  return sent;
}

async function tryLaunch(launching: Launching, attempt: Attempt): Promise<Sent<Running>> {
  const { lock, request, progress, incarnation, dataDigest, firstLaunch } = launching;
  const launch = firstLaunch?.token === attempt.token ? firstLaunch : await freezeLaunch(request, dataDigest, attempt);
  const sent = await lock.tryToMake(incarnation, launch, (ahead) => launchInstance({ ...lock.ref, ...ahead }, launch));
  if (sent.outcome !== 'made') return sent;
  recordLaunch(incarnation, launch, sent.value);
  try {
    return { outcome: 'made', value: await awaitRunning(launching, incarnation, lock.writeAhead()) };
  } catch (error) {
    // EC2 can take a launch, and only then find that it has no room.
    const [refusal, instance] = [failureIn(error), instanceOf(incarnation)];
    if (refusal?.type !== 'NoCapacity' || !instance) throw error;
    await discard(launching, instance, refusal);
    progress.enter('launching');
    return { outcome: 'refused', refusal };
  }
}

/** Removes what a failed attempt made. If that fails it stays on record and the create fails, so that there is never a twin. */
async function discard(
  { lock, progress, incarnation }: Launching,
  resource: Allocation | InstanceResource,
  refusal?: Failure,
): Promise<void> {
  const [removed] = await tearDown(lock.ref, [resource], DEFAULT_CLEANUP, progress);
  if (!removed || !remains(removed)) {
    forget(incarnation, resource);
    return;
  }
  const why = `The ${resource.kind} ${resource.id ?? ''} could not be used or released: ${removed.entries[0]?.reason ?? ''}.`;
  throw refusal ? toError({ ...refusal, message: `${refusal.message} ${why}` }) : failure('LaunchFailed', why);
}
