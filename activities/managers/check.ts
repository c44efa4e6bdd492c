import { listsAny } from '../../model/cluster.js';
import { failure } from '../../model/failure.js';
import type { InstanceView } from '../../model/instance.js';
import type { ClusterRef } from '../../model/ledger.js';
import { managedRefusal, otherManagerOfCluster } from '../../planning/manager.js';
import { AwsError } from '../aws/errors.js';
import { liveInstancesOf } from '../ec2/instances.js';
import { type Engine, openCluster } from '../engine.js';
import { readCluster } from '../records/cluster.js';
import { keepTrying, unlessCancelled, untilDeadline } from '../runtime/waiting.js';

const SEARCHES_OF_A_KNOWN_CLUSTER = 3;

/**
 * Fails if another namespace manages the cluster. While EC2 cannot be searched, a create waits, with no `timeoutMs`.
 * Other requests go on if the cluster is on record here, so that a delete still removes stored data. Each termination looks
 * at its instance's tags again.
 */
export async function checkManager(engine: Engine, ref: ClusterRef, timeoutMs?: number): Promise<void> {
  const { name } = ref.cluster;
  const session = await openCluster(engine, ref);
  const ledger = await readCluster(session);
  const deadline = Date.now() + (timeoutMs ?? Infinity);
  const search = (): Promise<InstanceView[]> => unlessCancelled(liveInstancesOf(session.aws, name));
  const instances = await (timeoutMs !== undefined && listsAny(ledger)
    ? keepTrying(engine, { deadline, maxErrors: SEARCHES_OF_A_KNOWN_CLUSTER, outlastThrottling: true }, search).catch(
        (error: unknown) => {
          if (!(error instanceof AwsError)) throw error;
          return [];
        },
      )
    : untilDeadline(engine, deadline, search, (error) =>
        failure('Timeout', `Could not search EC2 for cluster ${name}: ${error.message}. Try again.`),
      ));
  const other = otherManagerOfCluster(engine.manager, instances, ledger);
  if (other) throw failure('Conflict', managedRefusal(name, other, listsAny(ledger)));
}
