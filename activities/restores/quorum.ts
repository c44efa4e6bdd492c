import { namesOf } from '../../contract/core/lists.js';
import { instanceOf } from '../../model/ledger.js';
import { mayBeWorking } from '../../planning/health.js';
import { readHealth } from '../ec2/health.js';
import type { ClusterSession } from '../engine.js';
import type { OpenKeys } from '../keys/held.js';
import { masterInstancesIn } from '../surveys/restore.js';
import type { Survey } from '../surveys/survey.js';

/** An API that works answers in milliseconds. It is given longer where EC2 too says that it should work. */
const PATIENCE_MS = { ofMinority: 1000, ofMajority: 10_000 };

export interface Quorum {
  /** The API has answered. */
  isProven: boolean;
  /** Why etcd has, or may have, a quorum. */
  reason?: string;
}

/**
 * An API can be silent while etcd is whole, so most masters' instances must also be seen to be down. A balancer's check
 * does not count, since it too asks the API. `restored` are the instances of an unfinished restore, if it has any.
 */
export async function judgeQuorum(
  session: ClusterSession,
  survey: Survey,
  { keys, endpoint }: OpenKeys,
  { restored, wanted }: { restored: string[]; wanted: number },
): Promise<Quorum> {
  if (!masterInstancesIn(survey).some(({ state }) => state === 'running')) return { isProven: false };
  const masters =
    restored.length > 0
      ? restored.map((instanceId) => ({ name: instanceId, instanceId }))
      : survey.machines.flatMap(({ name, current, instanceState }) =>
          current?.role === 'control-plane'
            ? { name, instanceId: instanceOf(current)?.id ?? '', isGone: instanceState === 'gone' }
            : [],
        );
  const working = (await readHealth(session.aws, masters, [])).filter(mayBeWorking);
  // Tags alone do not tell of masters that have been terminated.
  const isRecorded = Object.values(survey.ledger.machines).includes('control-plane');
  const isMajority = working.length * 2 > Math.max(masters.length, isRecorded ? 0 : wanted);

  const [{ connectAsAdministrator }, { answers }] = await Promise.all([
    import('../../kubernetes/api.js'),
    import('../../kubernetes/restore.js'),
  ]);
  if (await answers(connectAsAdministrator(endpoint, keys.ca), PATIENCE_MS[isMajority ? 'ofMajority' : 'ofMinority']))
    return { isProven: true, reason: 'etcd still has its quorum' };
  const reason = `etcd may still have its quorum: ${endpoint} does not answer this worker, but EC2 shows nothing wrong with ${namesOf(working)}`;
  return { isProven: false, reason: isMajority ? reason : undefined };
}
