import type { InstanceSettings } from '../../model/fields.js';
import type { Incarnation } from '../../model/ledger.js';
import type { AcceptedCreate } from '../../model/requests.js';
import { ProgressTracker } from '../support/progress.js';
import { MachineLock } from './lock.js';

/** What the steps that make one incarnation share. */
export interface Creation {
  lock: MachineLock;
  request: AcceptedCreate;
  progress: ProgressTracker;
}

/** Enters a new incarnation in the ledger: as the machine, or as the successor of the one that is there. */
export function beginIncarnation(
  { lock: { ledger }, request }: Creation,
  settings: InstanceSettings,
  warnings: string[] = [],
): Incarnation {
  const { incarnation: id, role, digest, fields, cluster, ttlMs } = request;
  const applied = fields && { fields, settings };
  const incarnation: Incarnation = {
    id,
    role,
    digest,
    cluster,
    applied,
    ttlMs,
    stage: 'making',
    resources: [],
    warnings: [...request.warnings, ...warnings],
  };
  ledger[ledger.machine ? 'successor' : 'machine'] = incarnation;
  return incarnation;
}
