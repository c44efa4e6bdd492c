import { MAX_LIST_BYTES } from '../../contract/core/limits.js';
import { firstThatFit, groupBy } from '../../contract/core/lists.js';
import type { CleanupEntry } from '../../contract/schemas/results.js';
import type { Comparison, Discrepancy, KnownUse } from '../../model/inventory.js';
import type { ClusterRef } from '../../model/ledger.js';
import { dataOwnerOf } from '../../model/pool.js';
import { ofKind, REGISTRATION_KINDS } from '../../model/resources.js';
import { TAG } from '../../model/tags.js';
import { copyWarnings } from '../../planning/ownership.js';
import { AwsError } from '../aws/errors.js';
import { addressDriftOf } from '../ec2/address-drift.js';
import { type ClusterSession, type Engine, openCluster } from '../engine.js';
import { missingRegistrations } from '../plans/compare-machine.js';
import { describeWorkflow } from '../runtime/executions.js';
import { retryLimitFor } from '../runtime/remover.js';
import { keepTrying, readPromptly } from '../runtime/waiting.js';
import { knownUse, type Survey, surveyCluster, type SurveyedMachine, type SurveyedPool } from '../surveys/survey.js';
import { machineFindings, poolFindings, resourceFindings } from './findings.js';
import { healthFindings } from './health.js';
import { searchesFor } from './search.js';

/** Searches every store, and compares what AWS holds with the records. A delete gives what it knew before it began. */
export async function compareWithRecords(
  engine: Engine,
  ref: ClusterRef,
  cleanupMs: number,
  earlier?: KnownUse,
): Promise<Comparison> {
  if (earlier) return compare(await openCluster(engine, ref), cleanupMs, earlier);
  return readPromptly(engine, ref, (session) => compare(session, cleanupMs));
}

async function compare(session: ClusterSession, cleanupMs: number, earlier?: KnownUse): Promise<Comparison> {
  const { engine, aws, cluster } = session;
  const { kinds, buckets } = earlier ?? knownUse(cluster, await surveyCluster(session));
  const unsearched: CleanupEntry[] = [];
  const warnings: string[] = [];

  /** A search that fails is reported. It counts as left behind only for a store that the cluster is known to use. */
  async function attempt<T>(
    kind: CleanupEntry['kind'],
    id: string,
    isUsed: boolean,
    search: () => Promise<T>,
  ): Promise<T | undefined> {
    try {
      return await keepTrying(engine, retryLimitFor(cluster, kind, { cleanupMs, briefly: !isUsed }), search);
    } catch (error) {
      if (!(error instanceof AwsError)) throw error;
      const reason = `could not search for any ${kind} that is left: ${error.message}`;
      if (isUsed) unsearched.push({ kind, id, outcome: 'left-behind', reason, awsCode: error.code });
      else warnings.push(reason);
      return undefined;
    }
  }

  const searches = searchesFor(aws, cluster.name, buckets).map(({ kind, id, run }) =>
    attempt(kind, id, kinds.includes(kind), run),
  );
  const results = (await Promise.all(searches)).flatMap((items) => items ?? []);
  const found = groupBy(results, ({ owner }) => owner.machine);
  const look = (): Promise<Survey> =>
    surveyCluster(session, { alsoNamed: [...found.keys()], liveOnly: earlier !== undefined });
  const survey = await (earlier ? attempt('instance', `tag:${TAG.cluster}=${cluster.name}`, true, look) : look());
  const ofHealth = survey && !earlier ? await healthFindings(session, survey) : [];
  const { machines: surveyed = [], pools = [], copies = [] } = survey ?? {};
  const machines = await Promise.all(surveyed.map((machine) => withoutVanishedHolders(engine, machine)));

  const registrations = machines.flatMap(({ record }) =>
    ofKind(record.ledger.machine?.resources ?? [], ...REGISTRATION_KINDS),
  );
  const missing = earlier ? [] : await missingRegistrations(aws, registrations);
  // In a replacement, the address may rightly be on the successor.
  const addresses = await Promise.all(
    machines.map(async ({ name, current, instance, life }) =>
      current && life === 'established' && !earlier ? addressDriftOf(aws, name, current, instance) : {},
    ),
  );

  const ofResources = (owner: SurveyedMachine | SurveyedPool, name: string): Discrepancy[] =>
    (found.get(name) ?? []).flatMap((item) => resourceFindings(item, owner));
  const all = [
    ...ofHealth,
    ...machines.flatMap((machine, index) => [
      ...machineFindings(machine, missing, addresses[index]),
      ...ofResources(machine, machine.name),
    ]),
    ...pools.flatMap((pool) => [...poolFindings(pool), ...ofResources(pool, dataOwnerOf(pool.name))]),
  ];

  const discrepancies = firstThatFit(all, MAX_LIST_BYTES);
  const reason = `${all.length - discrepancies.length} more findings do not fit in one report. Mend these, and run this again`;
  if (discrepancies.length < all.length) unsearched.push({ kind: 'machine', id: '*', outcome: 'left-behind', reason });
  const untidy = machines
    .filter(({ record }) => record.isOpen && record.ledger.leftovers.length > 0)
    .map(({ name }) => name);
  return { discrepancies, unsearched, untidy, warnings: [...warnings, ...copyWarnings(copies)] };
}

/** A terminated workflow stays in a machine's queue, and must not make its unfinished work look busy. */
async function withoutVanishedHolders({ temporal }: Engine, machine: SurveyedMachine): Promise<SurveyedMachine> {
  const { queue } = machine.record;
  const states = await Promise.all(queue.map(({ workflowId, runId }) => describeWorkflow(temporal, workflowId, runId)));
  // A holder that completed has done so since the record was read. The record is then out of date, so it counts as busy.
  const isAccountedFor = (index: number): boolean =>
    !['TERMINATED', 'TIMED_OUT', undefined].includes(states[index]?.status.name);
  const live = queue.filter((_, index) => isAccountedFor(index));
  return { ...machine, record: { ...machine.record, queue: live }, lockedFor: live[0]?.intent };
}
