import { MAX_LIST_BYTES } from '../../contract/limits.js';
import { firstThatFit, uniqueBy } from '../../contract/lists.js';
import type { Desired } from '../../contract/schemas/requests.js';
import type { Change, Plan } from '../../contract/schemas/results.js';
import { failure } from '../../model/failure.js';
import { fieldChanges } from '../../model/fields.js';
import type { Step } from '../../model/inventory.js';
import { type ClusterRef, instanceOf } from '../../model/ledger.js';
import { asNode, formerSubnetsOf } from '../../model/pool.js';
import type { AcceptedCreate } from '../../model/requests.js';
import { registrationsFor } from '../../model/resources.js';
import {
  changeOf,
  type CurrentMachine,
  fitChanges,
  objectionTo,
  planMachine,
  planPool,
} from '../../planning/changes.js';
import { driftOf } from '../../planning/drift.js';
import { fieldsOf, revisionOf, stampOf } from '../../planning/fields.js';
import { isOutdated } from '../../planning/pool-stock.js';
import { Aws } from '../aws/sessions.js';
import { launchOptions } from '../ec2/pool-options.js';
import { wantedSettings } from '../ec2/update.js';
import type { Engine } from '../engine.js';
import { withDefaults } from '../requests/accept.js';
import { blamingEntry } from '../runtime/failures.js';
import { machineAt, poolAt, recordedInput } from '../runtime/recorded-input.js';
import { clockOf, currentWorkflow, readPromptly } from '../runtime/waiting.js';
import { balancerDrift, compareMachine, missingRegistrations } from './compare.js';
import { unhealthyOf } from './control-plane.js';
import { currentIncarnation, type Survey, surveyCluster } from './survey.js';

export interface ClusterPlan extends Plan {
  /** In the order in which replacements must go. Every pool of the request has one, to keep its latest values. */
  steps: Step[];
}

interface Row {
  change: Change;
  step: Omit<Step, 'kind' | 'name' | 'action'>;
  warnings: string[];
}

/** The rest of a result is left for the machines. */
const PLAN_BYTES = MAX_LIST_BYTES / 2;

/** Compares the calling workflow's request with the records and AWS. For an apply, it fails if that must not go ahead. */
export async function planChanges(engine: Engine, ref: ClusterRef, isToApply: boolean): Promise<ClusterPlan> {
  const desired = (await recordedInput(engine, currentWorkflow())) as Desired;
  const plan = async (aws: Aws): Promise<ClusterPlan> => {
    const survey = await surveyCluster(engine, aws, ref.cluster);
    const rows = [
      ...(await machineRows(engine, aws, desired, survey)),
      ...(await poolRows(aws, desired, survey)),
      ...(desired.prune ? prunedRows(desired, survey) : []),
    ];
    const changes = rows.map(({ change }) => change);
    const objection = isToApply && objectionTo(changes, desired);
    if (objection) throw failure('Conflict', objection);

    const isRolling = rows.some(({ change, step }) => change.action === 'replace' && step.role === 'control-plane');
    const unhealthy = isRolling ? await unhealthyOf(engine, aws, ref.cluster, survey.machines) : [];
    const rank = ({ name, role }: Step): number =>
      unhealthy.some((machine) => machine.name === name) ? 0 : role === 'control-plane' ? 1 : 2;
    const steps = rows
      .filter(({ change, step }) => change.action !== 'none' || change.kind === 'pool' || step.isRevocable)
      .map(({ change: { kind, name, action }, step }) => ({ kind, name, action, ...step }));
    const warnings = [
      ...rows.flatMap((row) => row.warnings),
      ...unhealthy.map(
        ({ name, reason }) => `${name} is ${reason}, and no healthy control-plane machine is replaced while it is`,
      ),
    ];
    return {
      account: aws.account,
      changes: fitChanges(changes, PLAN_BYTES),
      warnings: firstThatFit([...new Set(warnings)], PLAN_BYTES / 10),
      steps: isToApply ? steps.sort((a, b) => rank(a) - rank(b)) : [],
    };
  };
  return readPromptly(engine, ref, plan);
}

async function machineRows(engine: Engine, aws: Aws, desired: Desired, { ledger, machines }: Survey): Promise<Row[]> {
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
        change.action === 'create' && ledger.deleted.includes(name),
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
        planned: current?.incarnation.id,
        isRevocable: isRevocable(request, current),
      },
      warnings: notes.flatMap(([isSo, text]) => (isSo ? [text] : [])),
    };
  });
}

function poolRows(aws: Aws, desired: Desired, { pools }: Survey): Promise<Row[]> {
  return Promise.all(
    (desired.pools ?? []).map(async ({ name, replicas }, index) => {
      const request = poolAt(desired, index);
      const fields = fieldsOf(asNode(request));
      const { ledger: { settings } = { settings: undefined }, members = [] } =
        pools.find((pool) => pool.name === name)?.stock ?? {};
      const step = { index, planned: stampOf(settings) };
      if (!settings && members.length === 0)
        return { change: planPool({ name, replicas, fields }), step, warnings: [] };

      const wanted = {
        revision: revisionOf(fields),
        options: await launchOptions(aws, request).catch(blamingEntry('pools', index)),
        formerSubnets: formerSubnetsOf(settings),
      };
      const instances = members.flatMap(({ instance }) => instance ?? []);
      const instanceSettings = await wantedSettings(aws, asNode(request), instances[0]?.vpcId ?? '');
      const current = {
        settings,
        members: members.length,
        outdated: members.filter(({ revision, subnetId }) => isOutdated(wanted, revision, subnetId)).length,
        drift: uniqueBy(
          instances.flatMap((instance) => driftOf(instanceSettings, instance)),
          ({ path }) => path,
        ),
      };
      return { change: planPool({ name, replicas, fields }, current), step, warnings: [] };
    }),
  );
}

function prunedRows(
  { cluster, machines: named = [], pools: namedPools = [] }: Desired,
  { machines, pools }: Survey,
): Row[] {
  const kept = new Set(named.map(({ name }) => name));
  const ofMachines = machines.flatMap((machine) => {
    const incarnation = kept.has(machine.name) ? undefined : currentIncarnation(cluster, machine);
    if (!incarnation) return [];
    const change = changeOf(
      'machine',
      machine.name,
      'delete',
      fieldChanges({ instance: instanceOf(incarnation)?.id }, {}),
      incarnation.id,
    );
    return [
      {
        change,
        step: { index: -1, role: incarnation.role, planned: incarnation.id, instanceId: instanceOf(incarnation)?.id },
        warnings: [],
      },
    ];
  });
  const ofPools = pools
    .filter(
      ({ name, stock }) =>
        !namedPools.some((pool) => pool.name === name) &&
        (stock.ledger.settings !== undefined || stock.members.length > 0),
    )
    .map(({ name, stock }) => ({
      change: changeOf('pool', name, 'delete', [
        { path: 'replicas', from: stock.ledger.settings?.replicas ?? stock.members.length },
      ]),
      step: { index: -1 },
      warnings: [],
    }));
  return [...ofMachines, ...ofPools];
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
