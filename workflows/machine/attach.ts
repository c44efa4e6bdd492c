import type { Machine } from '../../contract/schemas/results.js';
import { failure } from '../../model/failure.js';
import { privateIpOf } from '../../model/instance.js';
import type { Gate } from '../../model/inventory.js';
import { type Incarnation, instanceOf } from '../../model/ledger.js';
import type { WriteAhead } from '../../model/record.js';
import type { AcceptedRollout } from '../../model/requests.js';
import {
  type InstanceResource,
  ofKind,
  type Registration,
  REGISTRATION_KINDS,
  registrationKey,
  registrationsFor,
} from '../../model/resources.js';
import { associateAddress, registerWithBalancer, waitUntilRunning } from '../support/activities.js';
import { throwIfCancelled } from '../support/failures.js';
import type { Newcomers } from '../support/gate.js';
import type { Creation } from './lock.js';

/** An incarnation whose instance runs, and the time by which it is to be ready. */
export interface Running {
  incarnation: Incarnation;
  instance: InstanceResource;
  machine: Machine;
  deadline: number;
}

export async function awaitRunning(
  { lock, request, progress }: Creation,
  incarnation: Incarnation,
  ahead: WriteAhead = {},
): Promise<Running> {
  const instance = instanceOf(incarnation);
  if (!instance)
    throw failure('Conflict', `Machine ${request.name} has lost its instance. Replace it, or delete it first.`);
  const deadline = Date.now() + request.readyMs;
  progress.enter('starting', `waiting for instance ${instance.id} to run`, instance.id);
  const machine = await waitUntilRunning({ ...lock.ref, ...ahead }, instance, {
    deadline,
    isEstablished: incarnation.stage === 'established',
  });
  instance.keptVolumeIds ??= machine.keptVolumeIds;
  lock.masterHasRun = request.role === 'control-plane';
  return { incarnation, instance, machine, deadline };
}

/** Every step can be run again, so a create can finish what an earlier one began. */
export async function attachAddressAndBalancers(
  creation: Creation,
  { incarnation, instance, machine, deadline }: Running,
): Promise<Machine> {
  const { lock, request, progress } = creation;
  if (incarnation.ready) return incarnation.ready.machine;
  const isEstablished = incarnation.stage === 'established';

  for (const address of ofKind(incarnation.resources, 'address')) {
    progress.enter('attaching', 'attaching the Elastic IP');
    const publicIp = await associateAddress(lock.ref, address, instance.id, deadline);
    machine = await waitUntilRunning(lock.ref, instance, { deadline, isEstablished, publicIp });
  }
  const registrations = registrationsFor(request.cluster, request.role, instance.id, privateIpOf(machine));
  await register(creation, incarnation, registrations, deadline);

  throwIfCancelled();
  incarnation.ready = { machine: { ...machine, role: request.role, warnings: incarnation.warnings }, at: Date.now() };
  return incarnation.ready.machine;
}

export async function register(
  { lock, progress }: Creation,
  incarnation: Incarnation,
  registrations: Registration[],
  deadline: number,
): Promise<void> {
  if (registrations.length === 0) return;
  progress.enter('attaching', 'registering with the load balancers');
  const recorded = ofKind(incarnation.resources, ...REGISTRATION_KINDS).map(registrationKey);
  incarnation.resources.push(
    ...registrations.filter((registration) => !recorded.includes(registrationKey(registration))),
  );
  await lock.save();
  for (const registration of registrations) await registerWithBalancer(lock.ref, registration, deadline);
}

/** The gate's time runs from the launch. */
export function gateFor({ incarnation, instance }: Running, machine: Machine, rollout: AcceptedRollout): Newcomers {
  return { ...gateOf(incarnation), machine, deadline: instance.launchedAt + rollout.healthyMs };
}

export function gateOf({ resources }: Incarnation): Omit<Gate, 'deadline'> {
  return {
    ids: ofKind(resources, 'instance').map(({ id }) => id),
    registrations: ofKind(resources, ...REGISTRATION_KINDS),
  };
}
