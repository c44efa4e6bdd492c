import { hasNetworkPlugin, NO_NETWORK_PLUGIN } from '../../contract/addons.js';
import type { Adapter } from '../../kubernetes/adapter.js';
import { failure } from '../../model/failure.js';
import type { ClusterRef } from '../../model/ledger.js';
import { addonsOf } from '../admission/addons.js';
import { type Engine, openCluster } from '../engine.js';
import { amendCluster } from '../records/cluster.js';
import { currentWorkflow, explainWait } from '../runtime/waiting.js';
import { accessTo, asActivity } from './access.js';

/**
 * Applies the add-ons of the calling workflow's request, and returns whether all are in. With no network plugin among them,
 * it then waits for a Ready Node, since any machine that joined before that would only fail its gate.
 */
export async function installAddons(
  engine: Engine,
  ref: ClusterRef,
  { deadline, mayLeaveSome }: { deadline: number; mayLeaveSome: boolean },
): Promise<boolean> {
  const { addons, digest } = await addonsOf(engine, currentWorkflow());
  const { access } = await accessTo(engine, ref);
  const { applyAddons, awaitFirstNode } = await import('../../kubernetes/addons.js');
  const timeout = AbortSignal.timeout(Math.max(1, deadline - Date.now()));
  let reason = 'the API has not answered';

  const isDone = await asActivity(async ({ signal }) => {
    const reporting = (note = ''): Adapter => ({
      ...access,
      signal: AbortSignal.any([signal, timeout]),
      report: (text) => void explainWait(engine, (reason = note + text)),
    });
    const areAllIn = await applyAddons(reporting(), addons, mayLeaveSome);
    if (!hasNetworkPlugin(addons)) await awaitFirstNode(reporting(`${NO_NETWORK_PLUGIN}. `));
    return areAllIn;
  }).catch((error: unknown) => {
    if (!timeout.aborted) throw error;
    const advice = 'Nothing has been removed. Mend that, and send the same request again.';
    throw failure('Timeout', `The cluster was not ready within rollout.healthy: ${reason}. ${advice}`);
  });
  if (isDone) await amendCluster(await openCluster(engine, ref), { addonsDigest: digest });
  return isDone;
}
