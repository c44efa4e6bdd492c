import { hasNetworkPlugin, NO_NETWORK_PLUGIN } from '../../contract/addons.js';
import { overtakenMessage } from '../../model/compare-and-set.js';
import { failure } from '../../model/failure.js';
import type { ClusterRef } from '../../model/ledger.js';
import { addonsOf, areOthersAsked, areUnderWay, halfApplied } from '../admission/addons.js';
import { type ClusterSession, type Engine, openCluster } from '../engine.js';
import { amendCluster, readCluster } from '../records/cluster.js';
import { currentWorkflow } from '../runtime/waiting.js';
import { withAdapter } from './access.js';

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
  const session = await openCluster(engine, ref);
  const { applyAddons, awaitFirstNode } = await import('../../kubernetes/addons.js');
  const advice = 'Nothing has been removed. Mend that, and send the same request again.';
  const timeout = (reason: string): Error =>
    failure('Timeout', `The cluster was not ready within rollout.healthy: ${reason}. ${advice}`);

  const isDone = await withAdapter(engine, ref, deadline, timeout, async (adapter) => {
    const outcome = await applyAddons(adapter, addons, { mayLeaveSome, claimWrite: () => claimWrite(session, digest) });
    if (outcome === 'overtaken') throw failure('Conflict', overtakenMessage('The set of add-ons'));
    const report = (text: string): void => adapter.report(`${NO_NETWORK_PLUGIN}. ${text}`);
    if (!hasNetworkPlugin(addons)) await awaitFirstNode({ ...adapter, report });
    return outcome === 'applied';
  });
  // A newer apply's add-ons may have gone in during the wait for a Node.
  const isStale = addons.length > 0 && areOthersAsked(await readCluster(session), digest);
  if (isDone && !isStale) await amendCluster(session, { addonsDigest: digest });
  return isDone;
}

async function claimWrite(session: ClusterSession, digest: string): Promise<boolean> {
  const ledger = await readCluster(session);
  if (areOthersAsked(ledger, digest)) return false;
  if (!areUnderWay(ledger, digest)) await amendCluster(session, { addonsDigest: halfApplied(digest) });
  return true;
}
