import { namesOf } from '../../contract/core/lists.js';
import { mayBeWorking } from '../../planning/health.js';
import { readHealth } from '../ec2/health.js';
import type { ClusterSession } from '../engine.js';
import type { OpenKeys } from '../keys/held.js';
import { healthOfMasters } from '../surveys/control-plane.js';
import { masterInstancesIn } from '../surveys/restore.js';
import type { Survey } from '../surveys/survey.js';

/** An API that works answers in milliseconds. It is given longer where AWS too says that it should work. */
const PATIENCE_MS = { ofMinority: 1000, ofMajority: 10_000 };

export interface Quorum {
  /** The API has answered. */
  isProven: boolean;
  /** Why etcd has, or may have, a quorum. */
  reason?: string;
}

/** A worker that is cut off from the API must not take that for a lost quorum, so most masters must also be seen to be down. */
export async function judgeQuorum(
  session: ClusterSession,
  survey: Survey,
  { keys, endpoint }: OpenKeys,
  restored: string[],
): Promise<Quorum> {
  if (!masterInstancesIn(survey).some(({ state }) => state === 'running')) return { isProven: false };
  const instances = restored.map((instanceId) => ({ name: instanceId, instanceId }));
  const masters = await (restored.length > 0
    ? readHealth(session.aws, instances, [])
    : healthOfMasters(session, survey));
  const working = masters.filter(mayBeWorking);
  const isMajority = working.length * 2 > masters.length;

  const [{ connectAsAdministrator }, { answers }] = await Promise.all([
    import('../../kubernetes/api.js'),
    import('../../kubernetes/restore.js'),
  ]);
  if (await answers(connectAsAdministrator(endpoint, keys.ca), PATIENCE_MS[isMajority ? 'ofMajority' : 'ofMinority']))
    return { isProven: true, reason: 'etcd still has its quorum' };
  const reason = `etcd may still have its quorum: ${endpoint} does not answer this worker, but AWS shows nothing wrong with ${namesOf(working)}`;
  return { isProven: false, reason: isMajority ? reason : undefined };
}
