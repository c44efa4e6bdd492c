import { patched } from '@temporalio/workflow';
import type { AcceptedCreate } from '../../model/requests.js';

// Replayed. A workflow that 0.2.0 or 0.1.0 began must go on taking the steps that its history records.

let hasMarker: boolean | undefined;

/** The first step of each workflow that 0.3.0 changed. Asked later, `patched` can turn true midway through an old history. */
export function markRelease(): void {
  hasMarker = patched('0.3');
}

const began = (): boolean => hasMarker === false;

/** One question for each way in which 0.2.0 differed. `began` is true only in a workflow that it began. */
export const release020 = {
  lacksGuard: began,
  lacksRememberedHooks: began,
  lacksChangesMemo: began,
  /** 0.2.0 said nothing of a failed roll's console or of what the roll left, and a pool's delete sent no progress. */
  lacksPoolReports: began,
  finishesFailingBatch: began,
  keepsLeftoversOnUpdate: began,
  waitsForLockToRemoveData: began,
  queuesAgainOnContinueAsNew: began,
  checksPoolOnTimer: began,
  /** Also true in the workflows that write no marker, since a marker is a billed action. */
  dropsLateReports: (): boolean => hasMarker !== true,
  /** A create writes no marker, so its accepted request tells the release: 0.2.0 gave it no launch digest. */
  accepted: ({ launchDigest }: AcceptedCreate): boolean => launchDigest === undefined,
};
