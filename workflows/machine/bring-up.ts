import { uniqueBy } from '../../contract/lists.js';
import type { Machine } from '../../contract/schemas/results.js';
import { failure } from '../../model/failure.js';
import type { Incarnation } from '../../model/ledger.js';
import { ofKind, registrationsFor, resourceIds } from '../../model/resources.js';
import { associateAddress, registerWithBalancer, waitUntilRunning } from '../support/activities.js';
import { throwIfCancelled } from '../support/failures.js';
import type { Job } from './launch.js';

/** Waits until the instance runs, then attaches its address and balancers. Every step can be run again. */
export async function bringUp({ lock, request, status }: Job, machine: Incarnation): Promise<Machine> {
  const [instance] = ofKind(machine.resources, 'instance');
  if (!instance) throw failure('Conflict', `Machine ${request.name} has lost its instance. Delete it first.`);
  const readiness = { deadline: Date.now() + request.readyMs, isEstablished: machine.stage === 'established' };

  status.enter('starting', `waiting for instance ${instance.id} to run`, instance.id);
  let running = await waitUntilRunning(lock.ref, instance, readiness);
  if (machine.ready) return machine.ready.machine;

  for (const address of ofKind(machine.resources, 'address')) {
    status.enter('attaching', 'attaching the Elastic IP');
    const publicIp = await associateAddress(lock.ref, address, instance.id, readiness.deadline);
    running = await waitUntilRunning(lock.ref, instance, { ...readiness, publicIp });
  }

  const registrations = registrationsFor(request.cluster, request.role, instance.id);
  if (registrations.length > 0) {
    status.enter('attaching', 'registering with the load balancers');
    machine.resources = uniqueBy([...machine.resources, ...registrations], (resource) =>
      [resource.kind, ...resourceIds(resource), 'port' in resource ? resource.port : ''].join(' '),
    );
    await lock.save();
    for (const registration of registrations) await registerWithBalancer(lock.ref, registration, readiness.deadline);
  }

  throwIfCancelled();
  machine.ready = { machine: { ...running, warnings: machine.warnings }, at: Date.now() };
  return machine.ready.machine;
}
