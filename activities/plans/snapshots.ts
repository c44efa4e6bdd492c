import type { Desired } from '../../contract/schemas/requests.js';
import { asFailure } from '../../model/failure.js';
import { unsavable } from '../../model/snapshots.js';
import { planKeys } from '../admission/keys.js';
import type { ClusterSession } from '../engine.js';
import { openKubeadmSpec } from '../runtime/kubeadm-facts.js';
import type { Survey } from '../surveys/survey.js';

/** Why the request's cluster can have no snapshots, as far as that shows with no call to its API. */
export async function snapshotRefusals(
  session: ClusterSession,
  desired: Desired,
  { ledger }: Survey,
): Promise<string[]> {
  const { engine, cluster } = session;
  if (!cluster.snapshots) return [];
  if (!ledger.keys && !(await bringsKeys(session)))
    return [unsavable(cluster.name, 'Millwright does not hold its keys')];

  const master = desired.machines?.find(({ role, adopt }) => role === 'control-plane' && !adopt);
  const bootstrap = master && (master.bootstrap ?? desired.bootstrap);
  if (bootstrap?.format !== 'kubeadm') return [];
  const { clusterConfiguration } = await openKubeadmSpec(engine, bootstrap, 'control-plane');
  return clusterConfiguration?.etcd?.external ? [unsavable(cluster.name, 'its etcd is external')] : [];
}

/** Keys that are refused count, since they get a message of their own. */
function bringsKeys(session: ClusterSession): Promise<boolean> {
  return planKeys(session).then(Boolean, (error: unknown) =>
    asFailure(error) ? true : Promise.reject(error as Error),
  );
}
