import { failure, toError } from '../../model/failure.js';
import { settingsFor } from '../../model/fields.js';
import type { Attempt } from '../../model/launch.js';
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
import { clientToken } from '../../model/tags.js';
import {
  allocateAddress,
  allocateHost,
  freezeLaunch,
  launchInstance,
  uploadBootstrapData,
} from '../support/activities.js';
import { failureIn } from '../support/failures.js';
import type { ReadyToLaunch } from './arrive.js';
import { awaitRunning, type Running } from './bring-up.js';
import { findCapacity } from './capacity.js';
import { beginIncarnation, type Creation } from './creation.js';
import { launchedInstance, remains, tearDown } from './teardown.js';

/** Stores the bootstrap data, launches an instance and waits until it runs. */
export async function launchMachine(
  { creation, prepared }: ReadyToLaunch,
  ofSuccessor: Pick<Incarnation, 'awaitsAddress' | 'hasBeforeDelete'> = {},
): Promise<Running> {
  const { lock, request, progress } = creation;
  const { candidates, data: location, dataDigest, bootstrapDigest, firstLaunch } = prepared;
  const incarnation = beginIncarnation(
    creation,
    settingsFor(request, candidates[0]?.securityGroupIds ?? []),
    prepared.warnings,
  );
  const { awaitsAddress } = Object.assign(incarnation, ofSuccessor, { bootstrapDigest });
  if (request.source.joins === false) incarnation.isFounder = true;
  const launching = { ...creation, request: withoutLookups(request), incarnation, dataDigest, firstLaunch };

  if (location) {
    progress.enter('uploading');
    const data = storedData(location, request.role, {
      cluster: request.cluster.name,
      machine: request.name,
      incarnation: incarnation.id,
    });
    // Should this workflow vanish before the launch, the data still expires. An expiry waits for the lock, and looks again.
    incarnation.dataExpiresAt = Date.now() + request.ttlMs;
    await lock.make(incarnation, data, (ahead) =>
      uploadBootstrapData({ ...launching.request, ...ahead }, data, dataDigest),
    );
  }

  progress.enter('launching');
  if (request.spec.elasticIpPool && !awaitsAddress) {
    const address: Allocation = { kind: 'address', token: clientToken(incarnation.id, 'address'), unsettled: true };
    const zone = candidates[0]?.availabilityZone;
    recordAllocation(
      address,
      await lock.make(incarnation, address, (ahead) =>
        allocateAddress({ ...launching.request, ...ahead }, address.token, zone),
      ),
    );
  }
  let attempts = 0;
  return findCapacity(creation, candidates, (candidate, replacesSince) =>
    tryCandidate(launching, {
      candidate,
      token: clientToken(incarnation.id, attempts++),
      replacesSince,
      awaitsAddress,
    }),
  );
}

interface Launching extends Creation {
  incarnation: Incarnation;
  dataDigest: string;
  firstLaunch?: FrozenLaunch;
}

/** Filters can be long, and the request goes into the history again with every attempt. The candidates have their answers. */
function withoutLookups({ spec, fallbacks, fields, ...request }: AcceptedCreate): AcceptedCreate {
  const { subnet, additionalSecurityGroups, ...rest } = spec;
  return { ...request, spec: rest, fallbacks: fallbacks?.map(({ subnet, ...fallback }) => fallback) };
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
    return { outcome: 'made', value: await awaitRunning(launching, incarnation, await lock.writeAhead()) };
  } catch (error) {
    // EC2 can take a launch, and only then find that it has no room.
    const [refusal, instance] = [failureIn(error), instanceOf(incarnation)];
    if (refusal?.type !== 'NoCapacity' || !instance) throw error;
    await discard(launching, instance, refusal);
    progress.enter('launching');
    return { outcome: 'refused', refusal };
  }
}

/** What cannot be removed is kept on record, and ends the attempts: no second one is made beside it. */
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
