import { listsAny } from '../../model/cluster.js';
import { failure } from '../../model/failure.js';
import type { InstanceView } from '../../model/instance.js';
import type { ClusterRef } from '../../model/ledger.js';
import { managedRefusal, otherManagerOfCluster } from '../../planning/manager.js';
import { AwsError } from '../aws/errors.js';
import { liveInstancesOf } from '../ec2/instances.js';
import { type Engine, openCluster } from '../engine.js';
import { isBeingDeleted, readCluster } from '../records/cluster.js';
import { keepTrying, unlessCancelled, untilDeadline } from '../runtime/waiting.js';

const SEARCHES_BEFORE_GOING_ON = 3;

/** Fails if another namespace manages the cluster. A create gives no `timeoutMs`, and waits for as long as AWS is down. */
export async function checkManager(engine: Engine, ref: ClusterRef, timeoutMs?: number): Promise<void> {
  const { name } = ref.cluster;
  const session = await openCluster(engine, ref);
  const ledger = await readCluster(session);
  const deadline = Date.now() + (timeoutMs ?? Infinity);
  const search = (): Promise<InstanceView[]> => unlessCancelled(liveInstancesOf(session.aws, name));
  const searchBriefly = (): Promise<InstanceView[]> =>
    keepTrying(engine, { deadline, maxErrors: SEARCHES_BEFORE_GOING_ON, outlastThrottling: true }, search).catch(
      (error: unknown) => {
        if (!(error instanceof AwsError)) throw error;
        return [];
      },
    );

  // While EC2 is down, a delete must still remove stored data, and a create must still meet a fence. Terminations check again.
  const mayGoOn = timeoutMs === undefined ? await isBeingDeleted(engine, ledger) : listsAny(ledger);
  const instances = await (mayGoOn
    ? searchBriefly()
    : untilDeadline(engine, deadline, search, (error) =>
        failure('Timeout', `Could not search EC2 for cluster ${name}: ${error.message}. Try again.`),
      ));
  const other = otherManagerOfCluster(engine.manager, instances, ledger);
  if (other) throw failure('Conflict', managedRefusal(name, other, listsAny(ledger)));
}
