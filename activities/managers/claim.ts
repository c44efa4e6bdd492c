import { CreateTagsCommand } from '@aws-sdk/client-ec2';
import { groupBy, inGroupsOf } from '../../contract/core/lists.js';
import type { Desired } from '../../contract/schemas/requests.js';
import { listsAny } from '../../model/cluster.js';
import { failure } from '../../model/failure.js';
import { type ClusterRef, isOnRecord } from '../../model/ledger.js';
import { TAG, withManager } from '../../model/tags.js';
import { managedRefusal, unclaimedIn } from '../../planning/manager.js';
import { ignoring } from '../aws/errors.js';
import { liveInstancesOf } from '../ec2/instances.js';
import { TAGGED_AT_ONCE } from '../ec2/update.js';
import { type ClusterSession, type Engine, openCluster } from '../engine.js';
import { NotYet, tickMs, untilDeadline } from '../runtime/waiting.js';
import type { Survey } from '../surveys/survey.js';

export interface ManagerReview {
  refusals: string[];
  warnings: string[];
}

/** What an apply or a restore has to do about who manages the cluster. */
export function reviewManager(
  { engine, cluster }: ClusterSession,
  { takeOver }: Desired,
  survey: Survey,
): ManagerReview {
  const { managedBy, machines, ledger } = survey;
  // Records from before the cluster left would have a machine launched again that the other namespace has replaced.
  const isOutdated = machines.some(
    ({ record, instances }) =>
      record.ledger.machine && unclaimedIn(engine.manager, instances).some(({ id }) => !isOnRecord(record.ledger, id)),
  );
  const isRefused = !takeOver || isOutdated;
  return {
    refusals: managedBy && isRefused ? [managedRefusal(cluster.name, managedBy, listsAny(ledger))] : [],
    warnings: managedBy && !isRefused ? [`the cluster is taken over from the Temporal namespace ${managedBy}`] : [],
  };
}

/** Names this namespace in the tags of the cluster's instances, and waits until reads show that. */
export async function claimInstances(engine: Engine, ref: ClusterRef): Promise<void> {
  const { aws, cluster } = await openCluster(engine, ref);
  const { manager, settings } = engine;

  async function step(): Promise<void> {
    const unclaimed = unclaimedIn(manager, await liveInstancesOf(aws, cluster.name));
    for (const [Value, alike] of groupBy(unclaimed, ({ tags }) => withManager(tags[TAG.record] ?? '', manager))) {
      const Tags = [{ Key: TAG.record, Value }];
      for (const some of inGroupsOf(TAGGED_AT_ONCE, alike)) {
        const command = new CreateTagsCommand({ Resources: some.map(({ id }) => id), Tags });
        await aws.clients.ec2.send(command).catch(ignoring('not-found'));
      }
    }
    if (unclaimed.length > 0) throw new NotYet('EC2 does not show the new tags yet', tickMs(engine) / 2);
  }

  await untilDeadline(engine, Date.now() + 2 * settings.lagWindowMs, step, ({ message }) =>
    failure('Timeout', `Cluster ${cluster.name} may be only partly taken over: ${message}. Send the request again.`),
  );
}
