import { RequestError } from '../../contract/failures.js';
import type { Desired } from '../../contract/schemas/requests.js';
import { editionOf } from '../../model/compare-and-set.js';
import { fieldChanges, type Fields } from '../../model/fields.js';
import type { PlanRow } from '../../model/inventory.js';
import { instanceOf, otherDataMessage } from '../../model/ledger.js';
import type { AcceptedCreate } from '../../model/requests.js';
import { registrationsFor, resourceIds } from '../../model/resources.js';
import {
  changeOf,
  type CurrentMachine,
  destroyedWith,
  isToBeMade,
  planMachine,
  repairsIn,
} from '../../planning/changes.js';
import { describeMismatches } from '../../planning/launch-form.js';
import { isAws } from '../aws/errors.js';
import { Aws } from '../aws/sessions.js';
import { hasOtherData } from '../bootstrap/payload.js';
import { mismatchesOf } from '../ec2/adoption.js';
import { resolveCandidates } from '../ec2/candidates.js';
import { describeInstance } from '../ec2/instances.js';
import type { Engine } from '../engine.js';
import { withDefaults } from '../requests/accept.js';
import { blamingEntry } from '../runtime/failures.js';
import { machineAt } from '../runtime/recorded-input.js';
import { clockOf, currentWorkflow } from '../runtime/waiting.js';
import { balancerDrift, compareMachine, missingRegistrations } from './compare.js';
import { moveOf, zonesOfMasters } from './placement.js';
import { incarnationsOf, type Survey, type SurveyedMachine } from './survey.js';

export async function machineRows(
  engine: Engine,
  aws: Aws,
  desired: Desired,
  { ledger, machines }: Survey,
): Promise<PlanRow[]> {
  const { cluster } = desired;
  const surveyed = new Map(machines.map((machine) => [machine.name, machine]));
  const zones = await zonesOfMasters(aws, desired, machines);

  const compared = await Promise.all(
    (desired.machines ?? []).map(async ({ name }, index) => {
      const request = withDefaults(machineAt(desired, index), currentWorkflow(), false);
      const current = await currentOf(engine, aws, request, surveyed.get(name), zones.get(name)).catch(
        blamingEntry('machines', index),
      );
      const instance = current && !current.isGone ? current.instance : undefined;
      return { request, current, registrations: instance ? registrationsFor(cluster, request.role, instance.id) : [] };
    }),
  );
  const missing = await missingRegistrations(
    aws,
    compared.flatMap(({ registrations }) => registrations),
  );

  const addsMachines = compared.some(({ current }) => isToBeMade(current));

  return Promise.all(
    compared.map(async ({ request, current, registrations }, index): Promise<PlanRow> => {
      const { name, role, spec } = request;
      current?.drift.push(...balancerDrift(registrations.filter((registration) => missing?.includes(registration))));
      const { change, warnings } =
        current && !isToBeMade(current)
          ? await planExisting(aws, request, current)
          : await (request.adopts ? planAdopted(aws, request) : planNew(aws, request, zones.get(name)));

      const hasNoVersion = current && !current.incarnation.applied && !current.instance?.facts?.launchDigest;
      const madeWith = addsMachines && change.action !== 'replace' && current?.incarnation.bootstrapDigest;
      const notes: [unknown, string][] = [
        [
          madeWith && (await hasOtherData(engine, { source: { ...request.source, index } }, madeWith)),
          otherDataMessage(name),
        ],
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
          hasNoVersion && !spec.ami?.id && !request.adopts,
          'some machines have no Kubernetes version on record, so only replaceMachine can change theirs',
        ],
      ];
      return {
        change,
        step: {
          index,
          role: current?.incarnation.role === 'control-plane' ? 'control-plane' : role,
          planned: current && editionOf(current.incarnation),
          repairs: change.action === 'update' || change.action === 'recover' ? repairsIn(change) : undefined,
          isRevocable: isRevocable(request, current),
        },
        warnings: [...warnings, ...notes.flatMap(([isSo, text]) => (isSo ? [text] : []))],
      };
    }),
  );
}

async function currentOf(
  engine: Engine,
  aws: Aws,
  request: AcceptedCreate,
  surveyed?: SurveyedMachine,
  zone?: string,
): Promise<CurrentMachine | undefined> {
  const { machine: incarnation, successor } = surveyed ? incarnationsOf(request.cluster, surveyed) : {};
  if (!surveyed || !incarnation) return undefined;

  const { record, instances } = surveyed;
  const instance = instances.find(({ id }) => id === instanceOf(incarnation)?.id);
  const compared = await compareMachine(aws, request, incarnation, instance, clockOf(engine));
  // Whatever else finds a machine by its tags records no more than they say. 0.1.0 recorded what its create returned.
  const isFromTags = !incarnation.applied && (!incarnation.ready || instance?.facts?.launchDigest !== undefined);
  return {
    ...compared,
    hasSuccessor: successor !== undefined,
    leftovers: record.ledger.leftovers.flatMap(({ resource, forgiven }) =>
      forgiven ? [] : resourceIds(resource).slice(0, 1),
    ),
    isUnrecorded: !record.isOpen || isFromTags,
    move: await moveOf(aws, request, compared, zone),
  };
}

type Row = Omit<PlanRow, 'step'>;

async function planExisting(aws: Aws, request: AcceptedCreate, current: CurrentMachine): Promise<Row> {
  const { instance, isAdopted, isGone } = current;
  const change = planMachine({ fields: {}, ...request }, current);
  const stays = instance && isAdopted && !isGone && change.action !== 'replace';
  return {
    change,
    warnings: stays ? describeMismatches(instance.id, await mismatchesOf(aws, request, instance)) : [],
  };
}

async function planAdopted(aws: Aws, request: AcceptedCreate): Promise<Row> {
  const { name, adopts: instanceId = '' } = request;
  const instance = await describeInstance(aws, instanceId);
  const fields = instance ? await mismatchesOf(aws, request, instance) : [];
  return {
    change: { ...changeOf('machine', name, 'adopt', fields, instanceId), instanceId },
    warnings: instance
      ? describeMismatches(instanceId, fields)
      : [`instance ${instanceId} does not exist, so ${name} cannot adopt it`],
  };
}

/** A plan can be asked for before the network exists, so a lookup that fails is only a warning. */
async function planNew(aws: Aws, request: AcceptedCreate, zone?: string): Promise<Row> {
  const row = (place: Fields, warnings: string[]): Row => ({
    change: changeOf('machine', request.name, 'create', fieldChanges({}, { ...request.fields, ...place })),
    warnings,
  });
  try {
    const { candidates } = await resolveCandidates(aws, { ...request, preferred: zone ? { zone } : undefined });
    const { availabilityZone, subnetId, imageId } = candidates[0] ?? {};
    return row({ availabilityZone, subnetId, imageId }, []);
  } catch (error) {
    if (!(error instanceof RequestError || isAws(error, 'denied'))) throw error;
    return row({}, [`machine ${request.name} cannot be launched as things are: ${error.message}`]);
  }
}

/** The rows with which a prune would delete the machines that the request does not name. */
export function unnamedMachineRows({ cluster, machines: named = [] }: Desired, { machines }: Survey): PlanRow[] {
  const kept = new Set(named.map(({ name }) => name));
  return machines.flatMap((machine) => {
    const { machine: incarnation, successor } = kept.has(machine.name) ? {} : incarnationsOf(cluster, machine);
    if (!incarnation) return [];
    const fields = fieldChanges({ instance: instanceOf(incarnation)?.id }, {});
    return {
      change: {
        ...changeOf('machine', machine.name, 'delete', fields, incarnation.id),
        ...destroyedWith(machine.instances),
      },
      step: { index: -1, role: incarnation.role, planned: editionOf(successor ?? incarnation) },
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
