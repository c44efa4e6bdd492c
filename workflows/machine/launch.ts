import { sleep } from '@temporalio/workflow';
import { formatDuration } from '../../contract/duration.js';
import { failure, toError } from '../../model/failure.js';
import type { Attempt, Candidate, PreparedLaunch } from '../../model/launch.js';
import type { Incarnation } from '../../model/ledger.js';
import type { Failure, Sent } from '../../model/messages.js';
import type { AcceptedCreate } from '../../model/requests.js';
import { type Allocation, DATA_KINDS, type FrozenLaunch, ofKind, storedData } from '../../model/resources.js';
import { clientToken } from '../../model/tags.js';
import {
  allocateAddress,
  allocateHost,
  freezeLaunch,
  launchInstance,
  planLaunch,
  uploadBootstrapData,
} from '../support/activities.js';
import { forget, type MachineLock } from './lock.js';
import { DEFAULT_REMOVAL } from './removal.js';
import type { MachineStatus } from './status.js';
import { launchedInstance, remains, tearDown } from './teardown.js';

/** What the steps of one create share. */
export interface Job {
  lock: MachineLock;
  request: AcceptedCreate;
  status: MachineStatus;
}

export function beginIncarnation({ lock, request }: Job, warnings: string[] = []): Incarnation {
  const { incarnation: id, role, digest, cluster, ttlMs } = request;
  const allWarnings = [...request.warnings, ...warnings];
  lock.ledger.machine = { id, role, digest, cluster, ttlMs, stage: 'making', resources: [], warnings: allWarnings };
  return lock.ledger.machine;
}

/** Stores the bootstrap data and launches an instance. The instance is not yet running. */
export async function launchMachine(job: Job): Promise<Incarnation> {
  const { lock, request, status } = job;
  const plan = await planLaunch(request);
  const machine = beginIncarnation(job, plan.warnings);

  if (plan.data) {
    status.enter('uploading');
    const data = storedData(plan.data, request.role, {
      cluster: request.cluster.name,
      machine: request.name,
      incarnation: machine.id,
    });
    // Should this workflow vanish before the launch, the data still expires.
    machine.dataExpiresAt = Date.now() + request.capacityMs + request.ttlMs;
    await lock.make(machine, data, () => uploadBootstrapData(request, data, plan.dataDigest));
  }

  status.enter('launching');
  if (request.spec.elasticIpPool) {
    const address: Allocation = { kind: 'address', token: clientToken(machine.id, 'address'), unsettled: true };
    recordAllocation(address, await lock.make(machine, address, () => allocateAddress(request, address.token)));
  }
  await findCapacity(job, machine, plan);
  await lock.save();
  return machine;
}

function recordAllocation(allocation: Allocation, id: string): void {
  Object.assign(allocation, { id, allocatedAt: Date.now(), unsettled: undefined });
}

export function recordLaunch(machine: Incarnation, launch: FrozenLaunch, instanceId: string): void {
  forget(machine, launch);
  machine.resources.push(launchedInstance(launch, instanceId));
  if (ofKind(machine.resources, ...DATA_KINDS).length > 0) machine.dataExpiresAt = Date.now() + machine.ttlMs;
}

/** However long `timeouts.capacity` is, the pauses grow so that the history holds about this many attempts. */
const ATTEMPTS_IN_A_LONG_WAIT = 100;

/** Tries each candidate in turn, and goes round again until one has capacity or `timeouts.capacity` is over. */
async function findCapacity(job: Job, machine: Incarnation, plan: PreparedLaunch): Promise<void> {
  const { request, status } = job;
  const { candidates } = plan;
  const longestPauseMs = Math.max(30_000, (request.capacityMs * candidates.length) / ATTEMPTS_IN_A_LONG_WAIT);
  let deadline: number | undefined;
  let attempts = 0;

  for (let round = 0; ; round++) {
    let refusal: Failure | undefined;
    for (const [index, candidate] of candidates.entries()) {
      const startedAt = Date.now();
      let sent: Sent<string>;
      let replacesSince: number | undefined;
      do {
        const token = clientToken(machine.id, attempts++);
        sent = await tryCandidate(job, machine, plan, { candidate, token, replacesSince });
        replacesSince ??= Date.now();
      } while (sent.outcome === 'not-sent');
      if (sent.outcome === 'made') return;
      refusal = sent.refusal;
      if (refusal.type !== 'NoCapacity') throw toError(refusal);
      // Time spent queueing for a turn to launch is not time spent waiting for capacity.
      deadline = deadline === undefined ? Date.now() + request.capacityMs : deadline + queuedMs(startedAt);
      const next = candidates[index + 1];
      if (next) status.explain(`no capacity for ${describe(candidate)}, trying ${describe(next, candidate)}`);
    }

    const tried = candidates.map((candidate) => describe(candidate)).join(', ');
    const timeLeft = (deadline ?? 0) - Date.now();
    if (timeLeft <= 0) {
      const waited = `No capacity for ${tried} within timeouts.capacity (${formatDuration(request.capacityMs)})`;
      throw failure('NoCapacity', `${waited}. ${refusal?.message ?? ''}`, refusal?.details);
    }
    status.explain(`no capacity for ${tried} (${refusal?.details.awsCode ?? ''}), waiting to try again`);
    const pauseMs = Math.min(timeLeft, longestPauseMs, 1000 * 2 ** round * (1 + Math.random()));
    await sleep(pauseMs, { summary: 'Before asking for capacity again' });
  }
}

const UNQUEUED_ATTEMPT_MS = 2000;

function queuedMs(attemptStartedAt: number): number {
  return Math.max(0, Date.now() - attemptStartedAt - UNQUEUED_ATTEMPT_MS);
}

/** Names only what differs from the candidate before, where there is one. */
function describe({ instanceType, availabilityZone, marketType }: Candidate, before?: Candidate): string {
  const market = marketType === (before?.marketType ?? 'OnDemand') ? '' : `${marketType} `;
  return `${market}${instanceType}${availabilityZone === before?.availabilityZone ? '' : ` in ${availabilityZone}`}`;
}

/** A dedicated host fits one instance type in one zone, so it is allocated for an attempt and released if that fails. */
async function tryCandidate(
  job: Job,
  machine: Incarnation,
  plan: PreparedLaunch,
  attempt: Attempt,
): Promise<Sent<string>> {
  const { lock, request, status } = job;
  if (!request.spec.dynamicHostAllocation) return tryLaunch(job, machine, plan, attempt);

  const host: Allocation = { kind: 'host', token: attempt.token, unsettled: true };
  const allocated = await lock.tryToMake(machine, host, () => allocateHost(request, attempt));
  if (allocated.outcome !== 'made') return allocated;
  recordAllocation(host, allocated.value);
  const sent = await tryLaunch(job, machine, plan, { ...attempt, allocatedHostId: allocated.value });
  if (sent.outcome === 'made') return sent;

  // One that cannot be released is kept on record, and no second one is allocated beside it.
  const [released] = await tearDown(lock.ref, [host], DEFAULT_REMOVAL, status);
  if (released && remains(released)) {
    const why = `Host ${allocated.value} could not be used or released: ${released.entries[0]?.reason ?? ''}.`;
    throw sent.outcome === 'refused'
      ? toError({ ...sent.refusal, message: `${sent.refusal.message} ${why}` })
      : failure('LaunchFailed', why);
  }
  forget(machine, host);
  return sent;
}

async function tryLaunch(
  { lock, request }: Job,
  machine: Incarnation,
  plan: PreparedLaunch,
  attempt: Attempt,
): Promise<Sent<string>> {
  const launch = await freezeLaunch(request, plan.dataDigest, attempt);
  const sent = await lock.tryToMake(machine, launch, () => launchInstance(lock.ref, launch));
  if (sent.outcome === 'made') recordLaunch(machine, launch, sent.value);
  return sent;
}
