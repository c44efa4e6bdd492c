import type { AuditClusterRequest } from '../../contract/schemas/requests.js';
import type { AuditReport, Finding } from '../../contract/schemas/results.js';
import type { Discrepancy } from '../../model/inventory.js';
import { leftBehind } from '../../model/reports.js';
import type { AcceptedRequest } from '../../model/requests.js';
import { removeMachines } from '../batch/delete.js';
import { compareWithRecords } from '../support/activities.js';
import { runRequest } from '../support/request.js';
import { removeFound } from './sweep.js';

/** An audit gives up early: it can be run again, and a delete has to wait while it holds a machine's lock. */
const TIMEOUT_MS = 20_000;

/** Compares AWS with the records. With `fix` it removes leftovers, and never an instance. */
export function auditCluster(input: AuditClusterRequest): Promise<AuditReport> {
  return runRequest('auditCluster', input, async (accepted, progress) => {
    const request = { ...accepted, cleanupOptions: { ...accepted.cleanupOptions, cleanupMs: TIMEOUT_MS } };
    const { cluster } = request;
    const { discrepancies, unsearched, untidy, warnings } = await compareWithRecords({ cluster }, TIMEOUT_MS);
    const findings = request.fix ? await fix(request, discrepancies) : discrepancies.map(({ finding }) => finding);
    const withLeftovers = untidy.map((name) => ({ name, only: 'leftovers' as const }));
    if (request.fix) await removeMachines(progress, request, withLeftovers);
    const unchecked = unsearched.map(({ id, reason = '' }) => ({ kind: 'unsearched' as const, id, detail: reason }));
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
