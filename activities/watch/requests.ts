import { RequestError } from '../../contract/core/failures.js';
import { plainLine } from '../../contract/core/workflows.js';
import type { RequestOf } from '../../contract/schemas/requests.js';
import type { ResultOf } from '../../contract/schemas/results.js';
import { isWatched, listsAny } from '../../model/cluster.js';
import type { ClusterRef } from '../../model/ledger.js';
import { type Engine, openCluster } from '../engine.js';
import { conditionsWanted, recordSightings, sightingOf } from '../health/sightings.js';
import { amendCluster, amendPastEndedDeletes, readCluster } from '../records/cluster.js';
import { recordedInput } from '../runtime/recorded-input.js';
import { currentWorkflow, readPromptly } from '../runtime/waiting.js';
import { surveyCluster } from '../surveys/survey.js';
import { disrupt } from './disrupt.js';

// The activities of the requests that tell the watch something.

export async function setPaused(engine: Engine, ref: ClusterRef, paused: boolean): Promise<ResultOf<'pauseCluster'>> {
  const session = await openCluster(engine, ref);
  const { by, reason } = (await recordedInput(engine, currentWorkflow())) as RequestOf<'pauseCluster'>;
  const ledger = await readCluster(session);
  // Someone who misspells the name must not believe that the cluster is frozen.
  if (!ledger.paused && !listsAny(ledger))
    throw RequestError.at('cluster', `${ref.cluster.name} has no machines on record in ${ref.cluster.region}`);
  await amendPastEndedDeletes(session, { paused: paused && { by, reason, at: Date.now() } });
  return { paused };
}

export async function noteDisruption(engine: Engine, ref: ClusterRef): Promise<ResultOf<'reportDisruption'>> {
  const request = (await recordedInput(engine, currentWorkflow())) as RequestOf<'reportDisruption'>;
  const { instanceId } = request;
  const reason = `reported as disrupted (${plainLine(request.reason, Infinity)})`;
  const deadline = request.deadline ? Date.parse(request.deadline) : undefined;
  const noted = await disrupt(await openCluster(engine, ref), [
    { instanceId, source: 'report', reason, since: Date.now(), deadline },
  ]);
  const warning = `cluster ${ref.cluster.name} has no live instance ${instanceId}, so nothing is done`;
  return noted.length > 0 ? {} : { warnings: [warning] };
}

export async function noteNodes(engine: Engine, ref: ClusterRef): Promise<ResultOf<'reportNodes'>> {
  const { taskQueue, ...report } = (await recordedInput(engine, currentWorkflow())) as RequestOf<'reportNodes'>;
  const nodeReport = { taskQueue, problem: report.problem && plainLine(report.problem, Infinity) };
  return readPromptly(engine, ref, async (session) => {
    const survey = await surveyCluster(session);
    if (JSON.stringify(nodeReport) !== JSON.stringify(survey.ledger.nodeReport))
      await amendCluster(session, { nodeReport });
    // With no watch, nothing would clear a master's entry once the sender has gone.
    const machines = isWatched(survey.ledger) ? survey.machines : [];
    await recordSightings(session, { ...survey, machines }, [sightingOf(report, survey)]);
    return { conditions: conditionsWanted(survey) };
  });
}
