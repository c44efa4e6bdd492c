import { generationOf } from '../../model/compare-and-set.js';
import { fieldChanges } from '../../model/fields.js';
import { disownedMessage, isDisowned } from '../../model/instance.js';
import { type Incarnation, instanceOf } from '../../model/ledger.js';
import type { RecordInput } from '../../model/record.js';
import type { AcceptedHooks, KeptRequest } from '../../model/requests.js';
import { certificatesEndOf } from '../../planning/age.js';
import { healSettingsOf } from '../../planning/disruptions.js';
import { fieldsOf } from '../../planning/fields.js';
import { judgeMachines, repairsInARow, type Trouble, type WatchedMachine } from '../../planning/machine-healing.js';
import type { ClusterSession } from '../engine.js';
import type { UnusableData } from '../health/stored-data.js';
import { amendCluster } from '../records/cluster.js';
import { recordedInput } from '../runtime/recorded-input.js';
import type { Survey, SurveyedMachine } from '../surveys/survey.js';
import { healingRollout, isRunning, startOnce } from './start.js';

const HEALING = { type: 'healMachine', verb: 'heal' } as const;

interface Terms {
  busy: Set<unknown>;
  hold?: string;
  unusable: UnusableData[];
  hooks?: AcceptedHooks;
}

interface Candidate extends WatchedMachine {
  surveyed: SurveyedMachine;
  current: Incarnation;
  request?: KeptRequest;
}

/** Starts the replacements that are due. Returns what needs attention, and the shortest `heal.every`. */
export async function healMachines(
  session: ClusterSession,
  { machines: surveyed, ledger }: Survey,
  terms: Terms,
): Promise<{ attention: Trouble[]; everyMs: number }> {
  const { hold, hooks } = terms;
  const now = Date.now();
  const machines = (await Promise.all(surveyed.map((machine) => candidatesIn(session, machine, terms)))).flat();
  const repairs = repairsInARow(ledger.repairs ?? {}, machines, now);
  const isEtcdLookedAfter = hooks?.beforeDelete !== undefined;
  const { toHeal, attention } = judgeMachines(machines, { now, repairs, hold, isEtcdLookedAfter });

  // Counted first, so that a crash cannot buy another try.
  for (const { name } of toHeal) repairs[name] = { count: (repairs[name]?.count ?? 0) + 1, at: now };
  if (JSON.stringify(repairs) !== JSON.stringify(ledger.repairs ?? {}))
    await amendCluster(session, { watched: { repairs } });
  for (const machine of machines) {
    const { reason } = toHeal.find(({ name }) => name === machine.name) ?? {};
    if (reason) await startReplacement(session, machine, reason, hooks);
  }
  return {
    attention: [...attention, ...machines.flatMap((machine) => certificateTroubles(machine, now))],
    everyMs: Math.min(...machines.map(({ heal }) => heal?.everyMs ?? Infinity)),
  };
}

async function candidatesIn(
  session: ClusterSession,
  surveyed: SurveyedMachine,
  { busy, unusable }: Terms,
): Promise<Candidate[]> {
  const { name, record, current, successor, life, instance } = surveyed;
  if (!current) return [];
  const id = instanceOf(current)?.id;
  const disruptions = record.disruptions?.filter(({ instanceId }) => instanceId === id) ?? [];
  // A successor that has passed its gate is what the machine is meant to be.
  const meant = successor?.stage === 'established' ? successor : current;
  const heal = meant.heal && healSettingsOf(meant.heal);
  const isUnfinished = life !== 'established' || !id;
  const machine = {
    name,
    role: current.role,
    heal,
    disruptions,
    isBusy: busy.has(surveyed),
    isUnfinished,
    surveyed,
    current,
  };
  if (!heal || disruptions.length === 0 || !record.run) return [machine];

  const { request } = (await recordedInput(session.engine, record.run)) as RecordInput & { request?: KeptRequest };
  const isCurrent = request && fieldChanges(meant.applied?.fields ?? {}, fieldsOf(request)).length === 0;
  const obstacle = isDisowned(instance, session.cluster.name)
    ? `Its ${disownedMessage(id ?? '', session.cluster.name)}.`
    : isCurrent
      ? unusable.find((data) => data.kind === 'machine' && data.name === name)?.nextStep
      : 'Healing does not have its latest request. Apply its files, with --allow-replace.';
  // A try that has yet to take the lock, or has just let it go, must not be counted again.
  const isBusy = machine.isBusy || (await isRunning(session, { ...HEALING, name }));
  return [{ ...machine, isBusy, request, obstacle }];
}

/** It acts for the request that it launches from, so it has that request's time, and loses to whatever came later. */
async function startReplacement(
  session: ClusterSession,
  { name, role, current, request, surveyed }: Candidate,
  reason: string,
  hooks: AcceptedHooks | undefined,
): Promise<void> {
  const input = {
    reason,
    source: { ...surveyed.record.run, objectDigest: request?.kept.objectDigest },
    requestedAt: request?.kept.at,
    rollout: healingRollout(session, hooks),
    step: { action: 'replace', role, planned: generationOf(current) },
    savesFirst: role === 'control-plane' && session.cluster.snapshots ? { cluster: session.cluster } : undefined,
  };
  await startOnce(session, { ...HEALING, name, words: `Heal machine ${name}`, input });
}

function certificateTroubles({ name, current, surveyed }: Candidate, now: number): Trouble[] {
  const end = certificatesEndOf(current, surveyed.instance, now);
  const nextStep = 'Apply the files with --allow-replace, which gives it a successor with new ones.';
  return end ? [{ kind: 'machine', name, cause: `The certificates of ${name} end on ${end}.`, nextStep }] : [];
}
