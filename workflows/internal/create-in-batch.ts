import type { Arrival } from '../../model/launch.js';
import type { RequestSource } from '../../model/requests.js';
import { provision, type Provisioned } from '../machine/create.js';
import { acceptBatchMember } from '../support/activities.js';
import { ProgressTracker } from '../support/progress.js';

/** One machine of a request for many, which it reads from that workflow's history. */
export interface BatchEntry extends Arrival {
  name: string;
  source: RequestSource;
}

export function createInBatch(entry: BatchEntry): Promise<Provisioned> {
  const progress = new ProgressTracker({ of: entry, isChild: true });
  const { name, source, ...arrival } = entry;
  return progress.track(async () => provision(await acceptBatchMember(source), arrival, progress));
}
