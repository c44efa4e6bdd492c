import type { Execution } from '../../model/messages.js';
import { resetRequest } from '../support/activities.js';

/** Resets a request's run of an earlier revision. This workflow's id names that run, so no two workers reset it at once. */
export function moveRequest(run: Execution): Promise<void> {
  return resetRequest(run);
}
