import type { Desired } from '../../contract/schemas/requests.js';
import { editionOf } from '../../model/compare-and-set.js';
import { fieldChanges } from '../../model/fields.js';
import type { PlanRow } from '../../model/inventory.js';
import { instanceOf } from '../../model/ledger.js';
import type { AcceptedCreate } from '../../model/requests.js';
import { registrationsFor } from '../../model/resources.js';
import { changeOf, type CurrentMachine, planMachine, repairsIn } from '../../planning/changes.js';
import type { Aws } from '../aws/sessions.js';
import type { Engine } from '../engine.js';
import { withDefaults } from '../requests/accept.js';
import { blamingEntry } from '../runtime/failures.js';
import { machineAt } from '../runtime/recorded-input.js';
import { clockOf, currentWorkflow } from '../runtime/waiting.js';
import { balancerDrift, compareMachine, missingRegistrations } from './compare.js';
import { currentIncarnation, type Survey } from './survey.js';

export async function machineRows(
  engine: Engine,
  aws: Aws,
  desired: Desired,
  { ledger, machines }: Survey,
): Promise<PlanRow[]> {
  const { cluster } = desired;
  const surveyed = new Map(machines.map((machine) => [machine.name, machine]));
  const compared = await Promise.all(
    (desired.machines ?? []).map(async ({ name }, index) => {
      const request = withDefaults(machineAt(desired, index), currentWorkflow(), false);
      const machine = surveyed.get(name);
      const incarnation = machine && currentIncarnation(cluster, machine);
      if (!machine || !incarnation) return { request, registrations: [] };
      const instance = machine.instances.find(({ id }) => id === instanceOf(incarnation)?.id);
      const current = await compareMachine(aws, request, incarnation, instance, clockOf(engine)).catch(
        blamingEntry('machines', index),
      );
      const registrations = instance && !current.isGone ? registrationsFor(cluster, request.role, instance.id) : [];
      return {
        request,
        registrations,
        current: { ...current, hasSuccessor: machine.record.ledger.successor !== undefined },
      };
    }),
  );
  const missing = await missingRegistrations(
    aws,
    compared.flatMap(({ registrations }) => registrations),
  );

  return compared.map(({ request, current, registrations }, index) => {
    const { name, role, fields = {}, spec } = request;
    current?.drift.push(...balancerDrift(registrations.filter((registration) => missing?.includes(registration))));
    const change = planMachine({ ...request, fields }, current);
    const notes: [unknown, string][] = [
      [
        change.action === 'create' && role === 'node' && ledger.deleted.includes(name),
        `machine ${name} was deleted on purpose, and this would make it again`,
      ],
      [
        change.deletesFirst,
        `machine ${name} is deleted before its successor launches, because the two cannot share its interfaces`,
      ],
      [current?.instance?.state.startsWith('stop'), `machine ${name} is stopped`],
      [!missing, 'the worker may not read the balancers, so a machine that has left one is not seen'],
      [
        current && current.incarnation.cluster.sshKeyName !== cluster.sshKeyName,
        'cluster.sshKeyName has changed, which only a new instance can follow',
      ],
      [
        current && !current.incarnation.applied && !spec.ami?.id && !request.adopts,
        'some machines have no Kubernetes version on record, so only replaceMachine can change theirs',
      ],
    ];
    return {
      change,
      step: {
        index,
        role: current?.incarnation.role === 'control-plane' ? 'control-plane' : role,
        planned: current && editionOf(current.incarnation),
        repairs: change.action === 'update' ? repairsIn(change) : undefined,
        isRevocable: isRevocable(request, current),
      },
      warnings: notes.flatMap(([isSo, text]) => (isSo ? [text] : [])),
    };
  });
}

export function prunedMachineRows({ cluster, machines: named = [] }: Desired, { machines }: Survey): PlanRow[] {
  const kept = new Set(named.map(({ name }) => name));
  return machines.flatMap((machine) => {
    const incarnation = kept.has(machine.name) ? undefined : currentIncarnation(cluster, machine);
    if (!incarnation) return [];
    const instanceId = instanceOf(incarnation)?.id;
    return {
      change: changeOf('machine', machine.name, 'delete', fieldChanges({ instance: instanceId }, {}), incarnation.id),
      step: { index: -1, role: incarnation.role, planned: editionOf(machine.record.ledger.successor ?? incarnation) },
      warnings: [],
    };
  });
}

function isRevocable({ digest }: AcceptedCreate, current?: CurrentMachine): boolean {
  const { incarnation, instance } = current ?? {};
  return (
    incarnation?.isRevocable === true &&
    !incarnation.isShared &&
    incarnation.digest === digest &&
    !instance?.state.startsWith('stop')
  );
}
