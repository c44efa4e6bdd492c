import { Context } from '@temporalio/activity';
import type { Desired } from '../../contract/schemas/requests.js';
import { candidateSpecs, marketOf } from '../../contract/spec.js';
import { LONGEST_EVERY_MS, type Watch } from '../../model/cluster.js';
import { isRestoring } from '../../model/restore.js';
import { healSettingsOf } from '../../planning/disruptions.js';
import type { ClusterSession } from '../engine.js';
import { currentWorkflow } from '../runtime/waiting.js';
import { addToClusterRecord, amendCluster, isApply, readCluster } from './cluster.js';

/** Adds the calling workflow and its machines to the cluster's record. An apply or a restore also asks for its watch and add-ons. */
export async function enrolBatch(
  session: ClusterSession,
  request: Desired,
  requestedAt: number,
  addonsDigest?: string,
): Promise<void> {
  const machines = Object.fromEntries((request.machines ?? []).map(({ name, role }) => [name, role]));
  const { workflowType } = Context.current().info;
  const watch = isApply(workflowType) ? watchFor(request) : undefined;
  // An apply gets this far only if the restore has no master left, so its caller has gone back to the old ones.
  if (workflowType === 'applyCluster' && isRestoring(await readCluster(session)))
    await amendCluster(session, { restore: false });
  return addToClusterRecord(session, {
    cluster: session.cluster,
    machines,
    watch,
    addonsDigest: isApply(workflowType) ? addonsDigest : undefined,
    operation: currentWorkflow(),
    requestedAt,
  });
}

function watchFor({ cluster, machines = [], pools = [] }: Desired): Watch | false {
  if (cluster.watch === false) return false;
  const entries = [...machines, ...pools];
  return {
    everyMs: Math.min(LONGEST_EVERY_MS, ...entries.map(({ heal }) => (heal ? healSettingsOf(heal).everyMs : Infinity))),
    hasSpot: entries.some((entry) => candidateSpecs(entry).some((spec) => marketOf(spec) === 'Spot')),
  };
}
