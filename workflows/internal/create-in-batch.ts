import type { RequestSource } from '../../model/requests.js';
import { provision, type Provisioned } from '../machine/create.js';
import { acceptBatchMember } from '../support/activities.js';
import { ProgressTracker } from '../support/progress.js';

/** One machine of a request for many, which it reads from that workflow's history. */
export interface BatchEntry {
  name: string;
  source: RequestSource;
  requestedAt: number;
}

export function createInBatch(entry: BatchEntry): Promise<Provisioned> {
  const progress = new ProgressTracker({ of: entry, isChild: true });
  return progress.track(async () => provision(await acceptBatchMember(entry.source), entry.requestedAt, progress));
}
