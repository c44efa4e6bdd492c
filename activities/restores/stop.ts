import { StopInstancesCommand } from '@aws-sdk/client-ec2';
import { someOf } from '../../contract/core/lists.js';
import { failure } from '../../model/failure.js';
import type { InstanceView } from '../../model/instance.js';
import { type ClusterRef, incarnationsIn, resourcesOf } from '../../model/ledger.js';
import type { Restore } from '../../model/restore.js';
import { instanceState } from '../../planning/machine-state.js';
import { ignoring } from '../aws/errors.js';
import { type Engine, openCluster } from '../engine.js';
import { clockOf, explainWait, NotYet, untilDeadline } from '../runtime/waiting.js';
import { generationsIn, masterInstancesIn } from '../surveys/restore.js';
import { type Survey, surveyMasters } from '../surveys/survey.js';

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
