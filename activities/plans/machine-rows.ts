import { RequestError } from '../../contract/core/failures.js';
import type { Desired } from '../../contract/schemas/requests.js';
import type { Change, FieldChange } from '../../contract/schemas/results.js';
import { generationOf } from '../../model/compare-and-set.js';
import { fieldChanges, type Fields } from '../../model/fields.js';
import type { Basis, PlanRow } from '../../model/inventory.js';
import { instanceOf, otherDataMessage } from '../../model/ledger.js';
import type { RecordInput } from '../../model/record.js';
import type { AcceptedCreate, KeptRequest } from '../../model/requests.js';
import { registrationsFor, resourceIds } from '../../model/resources.js';
import { madeAtOf, overdueChange } from '../../planning/age.js';
import {
  changeOf,
  type CurrentMachine,
  destroyedWith,
  isToBeMade,
  planMachine,
  repairsIn,
} from '../../planning/changes.js';
import { describeMismatches } from '../../planning/launch-form.js';
import { standingChanges } from '../../planning/standing.js';
import { moveOf, zonesOfMasters } from '../admission/placement.js';
import { isAws } from '../aws/errors.js';
import { Aws } from '../aws/sessions.js';
import { dataDigestOf, hasOtherData } from '../bootstrap/payload.js';
import { lostAddressWarnings } from '../ec2/address-drift.js';
import { managerWarnings, mismatchesOf } from '../ec2/adoption.js';
import { resolveCandidates } from '../ec2/candidates.js';
import { describeInstance } from '../ec2/instances.js';
import { NO_PRIMARY_IPV6 } from '../ec2/network.js';
import type { ClusterSession, Engine } from '../engine.js';
import { sameImageWarnings } from '../images/upgrades.js';
import { withDefaults } from '../requests/accept.js';
import { blamingEntry } from '../runtime/failures.js';
import { machineAt, recordedInput, recordedRequest } from '../runtime/recorded-input.js';
import { clockOf, currentWorkflow } from '../runtime/waiting.js';
import type { Survey, SurveyedMachine } from '../surveys/survey.js';
import { balancerDrift, compareMachine, missingRegistrations } from './compare-machine.js';

export async function machineRows(
  session: ClusterSession,
  desired: Desired,
  { ledger, machines }: Survey,
): Promise<PlanRow[]> {
  const { engine, aws, cluster } = session;
  const surveyed = new Map(machines.map((machine) => [machine.name, machine]));
  const zones = await zonesOfMasters(aws, desired, machines);

  const compared = await Promise.all(
    (desired.machines ?? []).map(async ({ name }, index) => {
      const request = withDefaults(machineAt(desired, index), { ...currentWorkflow(), index }, false);
      const current = await currentOf(session, request, surveyed.get(name), zones.get(name)).catch(
        blamingEntry('machines', index),
      );
      const instance = current && !current.isGone ? current.instance : undefined;
      return { request, current, registrations: instance ? registrationsFor(cluster, request.role, instance.id) : [] };
    }),
  );
  const wanted = compared.flatMap(({ registrations }) => registrations);
  const missing = await missingRegistrations(aws, wanted);

  const addsMachines = compared.some(({ current }) => isToBeMade(current));

  return Promise.all(
    compared.map(async ({ request, current, registrations }, index): Promise<PlanRow> => {
      const { name, role, spec } = request;
      if (current) current.isUnfit = ledger.unfit?.includes(current.instance?.id ?? '');
      current?.drift.push(...balancerDrift(registrations.filter((registration) => missing.includes(registration))));
      const { change, warnings } =
        current && !isToBeMade(current)
          ? await planExisting(aws, request, current)
          : await (request.adopts ? planAdopted(aws, request) : planNew(aws, request, zones.get(name)));

      const madeWith = addsMachines && change.action !== 'replace' && current?.incarnation.bootstrapDigest;
      if (madeWith && (await hasOtherData(engine, request, madeWith))) warnings.push(otherDataMessage(name));
      if (change.action === 'create' && role === 'node' && ledger.deleted.includes(name))
        warnings.push(`machine ${name} was deleted on purpose, and this would make it again`);
      if (change.deletesFirst)
        warnings.push(
          `machine ${name} is deleted before its successor launches, because the two cannot share its interfaces`,
        );
      if (current?.isStopped) warnings.push(`machine ${name} is stopped`);
      const imageId = (current?.instance ?? current?.incarnation.ready?.machine)?.imageId;
      warnings.push(...(await sameImageWarnings(aws, request, change, [imageId])));
      const hasNoVersion = current && !current.incarnation.applied && !current.instance?.facts?.launchDigest;
      if (hasNoVersion && !spec.ami?.id && !request.adopts)
        warnings.push('some machines have no Kubernetes version on record, so only replaceMachine can change theirs');

      const step = {
        index,
        role: current?.incarnation.role === 'control-plane' ? 'control-plane' : role,
        planned: current && generationOf(current.incarnation),
        repairs: change.action === 'update' || change.action === 'recover' ? repairsIn(change) : undefined,
        isRevocable: isRevocable(request, current),
      };
      return { change, step, warnings, basis: current && basisOf(change, current), found: current?.incarnation };
    }),
  );
}

/** An attempt that fails changes what a plan says of the instance, and an update's also the generation. */
function basisOf({ action, fields }: Change, { incarnation }: CurrentMachine): Basis | undefined {
  if (action !== 'replace' && action !== 'update') return undefined;
  const seen = generationOf(incarnation);
  const goal = [action, action === 'replace' ? seen : incarnation.id, fields.filter(({ path }) => path !== 'instance')];
  return { seen, goal, finishes: action === 'replace' || incarnation.isHalfUpdated ? [goal] : [] };
}

async function currentOf(
  { engine, aws }: ClusterSession,
  request: AcceptedCreate,
  surveyed?: SurveyedMachine,
  zone?: string,
): Promise<CurrentMachine | undefined> {
  if (!surveyed?.current) return undefined;
  const { record, current: incarnation, life, instance } = surveyed;
  const compared = await compareMachine(aws, request, incarnation, instance, clockOf(engine));
  // A record that was rebuilt from tags has no `applied`. Nor has one of 0.1.0, but that has `ready` and no launch digest.
  const isFromTags = !incarnation.applied && (!incarnation.ready || instance?.facts?.launchDigest !== undefined);
  return {
    ...compared,
    hasSuccessor: life === 'replacing',
    leftovers: record.ledger.leftovers.flatMap(({ resource, forgiven }) =>
      forgiven ? [] : resourceIds(resource).slice(0, 1),
    ),
    isUnrecorded: !record.isOpen || isFromTags,
    overdue: overdueChange(request, madeAtOf(incarnation, instance), Date.now()),
    standing: await standingOf(engine, request, surveyed),
    move: await moveOf(aws, request, compared, zone),
  };
}

/** For a machine that heals, or is to: what differs from the request that its record keeps. */
async function standingOf(
  engine: Engine,
  { heal, source }: AcceptedCreate,
  { record, current }: SurveyedMachine,
): Promise<FieldChange[]> {
  const input = heal && current?.heal && record.run && ((await recordedInput(engine, record.run)) as RecordInput);
  const kept = input ? (input.request as KeptRequest | undefined) : undefined;
  if (!kept || !record.run) return heal || current?.heal ? [{ path: 'heal', from: !heal, to: Boolean(heal) }] : [];

  const wanted = await dataDigestOf(engine, { ...source, joins: true });
  const stored = await dataDigestOf(engine, { ...record.run, joins: true, objectDigest: kept.kept.objectDigest });
  const data = wanted && wanted !== stored ? [{ path: 'bootstrap' }] : [];
  return [...standingChanges(kept, await recordedRequest(engine, source)), ...data];
}

export type Row = Omit<PlanRow, 'step'>;

async function planExisting(aws: Aws, request: AcceptedCreate, current: CurrentMachine): Promise<Row> {
  const { instance, isAdopted, isGone, releasedAddress } = current;
  const change = planMachine(request, current);
  const stays = instance && isAdopted && !isGone && change.action !== 'replace';
  return {
    change,
    warnings: [
      ...(stays ? describeMismatches(instance.id, await mismatchesOf(aws, request, instance)) : []),
      ...(instance && isAdopted && !isGone ? managerWarnings(instance) : []),
      ...(change.action === 'replace' ? await lostAddressWarnings(aws, `machine ${request.name}`, instance) : []),
      ...(releasedAddress ? [releasedAddress] : []),
    ],
  };
}

async function planAdopted(aws: Aws, request: AcceptedCreate): Promise<Row> {
  const { name, adopts: instanceId = '' } = request;
  const instance = await describeInstance(aws, instanceId);
  const fields = instance ? await mismatchesOf(aws, request, instance) : [];
  return {
    change: { ...changeOf('machine', name, 'adopt', fields, instanceId), instanceId },
    warnings: instance
      ? [...managerWarnings(instance), ...describeMismatches(instanceId, fields)]
      : [`instance ${instanceId} does not exist, so ${name} cannot adopt it`],
  };
}

function planNew(aws: Aws, request: AcceptedCreate, zone?: string): Promise<Row> {
  return createRow('machine', request.name, request.fields, async (notes) => {
    const { candidates, warnings } = await resolveCandidates(aws, {
      ...request,
      preferred: zone ? { zone } : undefined,
    });
    notes.push(...warnings.filter((text) => text === NO_PRIMARY_IPV6));
    const { availabilityZone, subnetId, imageId } = candidates[0] ?? {};
    return { availabilityZone, subnetId, imageId };
  });
}

/** The row of a new machine or pool. A plan can be asked for before the network exists, so a failed lookup is only a warning. */
export async function createRow(
  kind: Change['kind'],
  name: string,
  fields: Fields,
  lookUp: (warnings: string[]) => Promise<Fields>,
): Promise<Row> {
  const change = (found: Fields): Change => changeOf(kind, name, 'create', fieldChanges({}, { ...fields, ...found }));
  try {
    const warnings: string[] = [];
    return { change: change(await lookUp(warnings)), warnings };
  } catch (error) {
    if (!(error instanceof RequestError || isAws(error, 'denied'))) throw error;
    return { change: change({}), warnings: [`${kind} ${name} cannot be launched as things are: ${error.message}`] };
  }
}

/** The rows with which a prune would delete the machines that the request does not name. */
export function unnamedMachineRows({ machines: named = [] }: Desired, { machines }: Survey): PlanRow[] {
  const kept = new Set(named.map(({ name }) => name));
  return machines.flatMap(({ name, current: incarnation, successor, instances }) => {
    if (!incarnation || kept.has(name)) return [];
    const fields = fieldChanges({ instance: instanceOf(incarnation)?.id }, {});
    return {
      change: { ...changeOf('machine', name, 'delete', fields, incarnation.id), ...destroyedWith(instances) },
      step: { index: -1, role: incarnation.role, planned: generationOf(successor ?? incarnation) },
      warnings: [],
      found: successor ?? incarnation,
    };
  });
}

/** Whether the batch that made the machine could still roll it back. */
function isRevocable({ digest }: AcceptedCreate, current?: CurrentMachine): boolean {
  const { incarnation, isStopped } = current ?? {};
  return incarnation?.isRevocable === true && !incarnation.isShared && incarnation.digest === digest && !isStopped;
}
