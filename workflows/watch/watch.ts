import { condition, continueAsNew, sleep, workflowInfo } from '@temporalio/workflow';
import {
  type ClusterLedger,
  isWatched,
  LONGEST_EVERY_MS,
  WATCH_GRACE_MS,
  type WatchTerms,
} from '../../model/cluster.js';
import { activity, reads } from '../support/activities.js';
import { attributesFor, childId, startOwnChild } from '../support/children.js';
import { thisRun } from '../support/request.js';

/** Runs in a cluster's record. It starts the watch again if an operator terminates it, as the watch does for the record. */
export async function keepWatching(name: string, searchable: boolean, ledger: () => ClusterLedger): Promise<never> {
  for (;;) {
    await condition(() => isWatched(ledger()));
    const terms = { name, record: thisRun(), everyMs: (ledger().watch || undefined)?.everyMs ?? LONGEST_EVERY_MS };
    const watch = await startOwnChild<typeof watchCluster>('watchCluster', terms, {
      workflowId: childId(`watch/${name}`),
      words: `Watch cluster ${name}`,
      attributes: attributesFor({ cluster: { name }, searchable }),
      // It ends by itself once it sees that this run has.
      outlivesParent: true,
    });
    await watch.result().catch(() => undefined);
    await sleep('1 second');
  }
}

/** The one workflow that looks after a cluster while no request does. Its activity does all the work. */
export async function watchCluster(terms: WatchTerms): Promise<void> {
  let { everyMs } = terms;
  while (!workflowInfo().continueAsNewSuggested) {
    const options = { ...reads, heartbeatTimeout: everyMs + WATCH_GRACE_MS };
    const next = await activity('keepWatch', options, 'Watch the cluster')({ ...terms, everyMs });
    if (!next) return;
    everyMs = next;
  }
  await continueAsNew<typeof watchCluster>({ ...terms, everyMs });
}
