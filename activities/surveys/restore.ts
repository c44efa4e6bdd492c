import { type InstanceView, isEnding } from '../../model/instance.js';
import type { ClusterRef } from '../../model/ledger.js';
import { ofKind } from '../../model/resources.js';
import { type Generations, isRestoring, waysOn } from '../../model/restore.js';
import type { ClusterSession, Engine } from '../engine.js';
import { describeWorkflow } from '../runtime/executions.js';
import { readPromptly } from '../runtime/waiting.js';
import { type Survey, surveyMasters } from './survey.js';

// The old masters and the new ones, while a restore is under way.

/** The masters' instances that have not ended. */
export function masterInstancesIn({ machines }: Survey): InstanceView[] {
  const masters = machines.filter(({ current }) => current?.role === 'control-plane');
  return masters.flatMap(({ instances }) => instances).filter((instance) => !isEnding(instance));
}

/** The ids of these incarnations' instances, by their records or their tags. */
export function instancesOf({ machines }: Survey, incarnations: string[] = []): string[] {
  const known = machines.flatMap(({ resources }) => ofKind(resources, 'instance'));
  return known.flatMap(({ id, incarnation }) => (incarnations.includes(incarnation) ? id : []));
}

export function generationsIn(survey: Survey, restore = survey.ledger.restore): Generations {
  const live = masterInstancesIn(survey).map(({ id }) => id);
  const liveOf = (incarnations?: string[]): string[] =>
    live.filter((id) => instancesOf(survey, incarnations).includes(id));
  const former = liveOf(restore?.former);
  return { former, original: liveOf(restore?.original), restored: live.filter((id) => !former.includes(id)) };
}

/** Why no other request may change the masters now. Once the new masters are gone, one may go back to the old. */
export async function restoreRefusals({ engine, cluster }: ClusterSession, survey: Survey): Promise<string[]> {
  const { restore } = survey.ledger;
  if (!restore || !isRestoring(survey.ledger)) return [];
  const { workflowId, runId } = restore.run;
  if ((await describeWorkflow(engine.temporal, workflowId, runId))?.status.name === 'RUNNING')
    return [`The cluster is being restored, by ${workflowId}. Wait for that, or cancel it.`];
  const generations = generationsIn(survey);
  return generations.restored.length > 0 ? [`A restore is unfinished. ${waysOn(generations, cluster.region)}`] : [];
}

export function describeWaysOn(engine: Engine, ref: ClusterRef): Promise<string> {
  return readPromptly(engine, ref, async (session) =>
    waysOn(generationsIn(await surveyMasters(session)), ref.cluster.region),
  );
}
