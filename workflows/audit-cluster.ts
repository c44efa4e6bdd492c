import type { AuditClusterRequest } from '../contract/schemas/requests.js';
import type { AuditReport, Finding } from '../contract/schemas/results.js';
import type { Discrepancy } from '../model/inventory.js';
import { leftBehind } from '../model/reports.js';
import type { AcceptedRequest } from '../model/requests.js';
import { removeFound, removeMachines } from './cluster/cleanup.js';
import { acceptRequest, compareWithRecords } from './support/activities.js';
import { ProgressTracker } from './support/progress.js';

/** An audit can be run again, and while it tidies a machine's record a delete of that machine waits. */
const PATIENCE_MS = 20_000;

/** Compares AWS with the records. With `fix` it removes leftovers, and never an instance. */
export function auditCluster(input: AuditClusterRequest): Promise<AuditReport> {
  const progress = new ProgressTracker();
  return progress.track(async () => {
    const accepted = await acceptRequest('auditCluster', input);
    const request = { ...accepted, removal: { ...accepted.removal, cleanupMs: PATIENCE_MS } };
    progress.identify(request);

    const { discrepancies, unsearched, untidy, warnings } = await compareWithRecords(
      { cluster: request.cluster },
      PATIENCE_MS,
    );
    const findings = request.fix ? await fix(request, discrepancies) : discrepancies.map(({ finding }) => finding);
    if (request.fix)
      await removeMachines(
        progress,
        request,
        untidy.map((name) => ({ name, only: 'leftovers' })),
      );
    const unchecked = unsearched.map(({ id, reason = '' }) => ({ kind: 'unsearched', id, detail: reason }));
    return { findings: [...findings, ...unchecked], warnings };
  });
}

async function fix(request: AcceptedRequest, discrepancies: Discrepancy[]): Promise<Finding[]> {
  const fixable = discrepancies.flatMap(({ finding, removable }) =>
    removable ? [{ finding, resource: removable }] : [],
  );
  const removed = await removeFound(request, fixable);
  const tried = fixable.map(({ finding }, index) => {
    const [stuck] = leftBehind(removed[index] ?? []);
    return {
      ...finding,
      fixed: !stuck,
      detail: `${finding.detail} ${stuck ? `It could not be removed: ${stuck.reason ?? ''}` : 'Removed.'}`,
    };
  });
  return [...discrepancies.filter(({ removable }) => !removable).map(({ finding }) => finding), ...tried];
}
