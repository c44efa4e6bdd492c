import type { CleanupEntry } from '../../contract/schemas/results.js';
import { AwsError } from '../aws/errors.js';
import type { Engine } from '../engine.js';
import { describeWorkflow } from '../records/store.js';
import { patienceFor } from '../runtime/remover.js';
import { keepTrying } from '../runtime/waiting.js';
import { type Discrepancy, instanceFindings, resourceFindings, unfinishedFinding } from './findings.js';
import { type ClusterRef, type KnownUse, knownUse } from './inventory.js';
import { type Found, searchesFor } from './search.js';
import { surveyCluster, type SurveyedMachine } from './survey.js';

export interface Comparison {
  discrepancies: Discrepancy[];
  /** Stores that the cluster is known to use, and that could not be searched. */
  unsearched: CleanupEntry[];
  /** Machines whose records stay open for leftovers. */
  untidy: string[];
  warnings: string[];
}

/** Searches every store, and compares what AWS holds with the records. `earlier` is what was known before a delete. */
export async function compareWithRecords(
  engine: Engine,
  { cluster }: ClusterRef,
  cleanupMs: number,
  earlier?: KnownUse,
): Promise<Comparison> {
  const aws = await engine.aws.open(cluster);
  const { kinds, buckets } = earlier ?? knownUse(cluster, await surveyCluster(engine, aws, cluster));
  const comparison: Comparison = { discrepancies: [], unsearched: [], untidy: [], warnings: [] };

  const searches = searchesFor(aws, cluster.name, buckets).map(async ({ kind, id, run }): Promise<Found[]> => {
    const isUsed = kinds.includes(kind);
    try {
      return await keepTrying(engine, patienceFor(cluster, kind, { cleanupMs, briefly: !isUsed }), run);
    } catch (error) {
      if (!(error instanceof AwsError)) throw error;
      const reason = `could not search for any ${kind} that is left: ${error.message}`;
      if (isUsed) comparison.unsearched.push({ kind, id, outcome: 'left-behind', reason });
      else comparison.warnings.push(reason);
      return [];
    }
  });
  const found = (await Promise.all(searches)).flat();

  const clock = { now: Date.now(), lagWindowMs: engine.settings.lagWindowMs };
  const alsoNamed = found.map(({ owner }) => owner.machine);
  for (const surveyed of await surveyCluster(engine, aws, cluster, { alsoNamed, liveOnly: earlier !== undefined })) {
    const machine = await withoutVanishedHolders(engine, surveyed);
    const isUnfinished =
      machine.record?.queue.length === 0 && (machine.record.ledger.machine?.stage ?? 'established') !== 'established';
    if (machine.record?.isOpen && machine.record.ledger.leftovers.length > 0) comparison.untidy.push(machine.name);
    comparison.discrepancies.push(
      ...(isUnfinished ? [unfinishedFinding(machine)] : []),
      ...instanceFindings(machine, clock),
      ...found
        .filter(({ owner }) => owner.machine === machine.name)
        .flatMap((item) => resourceFindings(item, machine, clock)),
    );
  }
  return comparison;
}

async function withoutVanishedHolders({ temporal }: Engine, machine: SurveyedMachine): Promise<SurveyedMachine> {
  if (!machine.record) return machine;
  const { queue } = machine.record;
  const states = await Promise.all(queue.map(({ workflowId, runId }) => describeWorkflow(temporal, workflowId, runId)));
  // One that ended well has done so since the record was read, which is then out of date.
  const isAccountedFor = (index: number): boolean =>
    !['TERMINATED', 'TIMED_OUT', undefined].includes(states[index]?.status.name);
  return { ...machine, record: { ...machine.record, queue: queue.filter((_, index) => isAccountedFor(index)) } };
}
