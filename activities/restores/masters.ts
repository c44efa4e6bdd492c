import { StopInstancesCommand } from '@aws-sdk/client-ec2';
import { someOf } from '../../contract/core/lists.js';
import { failure } from '../../model/failure.js';
import { type InstanceView, isEnding } from '../../model/instance.js';
import { type ClusterRef, incarnationsIn, resourcesOf } from '../../model/ledger.js';
import { ofKind } from '../../model/resources.js';
import { type Generations, isRestoring, type Restore, waysOn } from '../../model/restore.js';
import { instanceState } from '../../planning/machine-state.js';
import { ignoring } from '../aws/errors.js';
import { type ClusterSession, type Engine, openCluster } from '../engine.js';
import { describeWorkflow } from '../runtime/executions.js';
import { clockOf, explainWait, NotYet, readPromptly, untilDeadline } from '../runtime/waiting.js';
import { type Survey, surveyMasters } from '../surveys/survey.js';

// The old masters and the new ones, while a restore is under way.

/** The masters' instances that have not ended. */
export function masterInstancesIn({ machines }: Survey): InstanceView[] {
  const masters = machines.filter(({ current }) => current?.role === 'control-plane');
  return masters.flatMap(({ instances }) => instances).filter((instance) => !isEnding(instance));
}

/** The ids of the old masters' instances, by their records or their tags. */
export function formerInstancesIn(survey: Survey, restore = survey.ledger.restore): string[] {
  const known = survey.machines.flatMap(({ resources }) => ofKind(resources, 'instance'));
  return known.flatMap(({ id, incarnation }) => (restore?.former.includes(incarnation) ? id : []));
}

export function generationsIn(survey: Survey, restore?: Restore): Generations {
  const former = formerInstancesIn(survey, restore);
  const live = masterInstancesIn(survey).map(({ id }) => id);
  return { former: live.filter((id) => former.includes(id)), restored: live.filter((id) => !former.includes(id)) };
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

/** A host that hangs ignores its power button, and EC2 would wait for minutes. */
const FORCE_AFTER_MS = 45_000;

/** Returns once no old master runs. They share the authorities with the new ones, and would be taken for them. */
export async function stopFormerMasters(
  engine: Engine,
  ref: ClusterRef,
  restore: Restore,
  deadline: number,
): Promise<void> {
  const session = await openCluster(engine, ref);
  const forceAt = Date.now() + FORCE_AFTER_MS;
  const told = new Set<string>();

  async function stop({ id }: InstanceView): Promise<void> {
    const Force = Date.now() > forceAt;
    if (told.has(`${id} ${Force}`)) return;
    const command = new StopInstancesCommand({ InstanceIds: [id], Force });
    // One that is still pending cannot be stopped yet.
    if (await session.aws.clients.ec2.send(command).catch(ignoring('IncorrectInstanceState', 'not-found')))
      told.add(`${id} ${Force}`);
  }

  async function step(): Promise<void> {
    const survey = await surveyMasters(session);
    const { former } = generationsIn(survey, restore);
    const up = masterInstancesIn(survey).filter(({ id, state }) => former.includes(id) && state !== 'stopped');
    for (const instance of up) await stop(instance);
    const ids = [...up.map(({ id }) => id), ...unshownIn(engine, survey, restore)];
    if (ids.length === 0) return;
    await explainWait(engine, 'waiting for the old masters to stop');
    throw new NotYet(`${someOf(ids, 10, ', ')} did not stop`, session.aws.pollIntervalMs / 2);
  }

  await untilDeadline(engine, deadline, step, ({ message }) =>
    failure('Timeout', `No master was launched, because within rollout.healthy ${message}.`),
  );
}

/** The old masters that are too new for reads to show. */
function unshownIn(engine: Engine, { machines }: Survey, { former }: Restore): string[] {
  return machines.flatMap(({ record, instances }) =>
    resourcesOf(incarnationsIn(record.ledger), 'instance')
      .filter(({ id, incarnation }) => former.includes(incarnation) && !instances.some((shown) => shown.id === id))
      .flatMap(({ id, launchedAt }) => (instanceState(undefined, launchedAt, clockOf(engine)) === 'gone' ? [] : id)),
  );
}
