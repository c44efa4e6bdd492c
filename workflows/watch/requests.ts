import type { RequestOf } from '../../contract/schemas/requests.js';
import type { ResultOf } from '../../contract/schemas/results.js';
import { noteDisruption, noteNodes, setPaused } from '../support/activities.js';
import { runRequest } from '../support/request.js';

/** Stops healing and rolls at their next step, and refuses applies. */
export function pauseCluster(input: RequestOf<'pauseCluster'>): Promise<ResultOf<'pauseCluster'>> {
  return runRequest('pauseCluster', input, ({ cluster }) => setPaused({ cluster }, true));
}

export function resumeCluster(input: RequestOf<'resumeCluster'>): Promise<ResultOf<'resumeCluster'>> {
  return runRequest('resumeCluster', input, ({ cluster }) => setPaused({ cluster }, false));
}

/** Returns once the disruption is on record, and any drain has been started. */
export function reportDisruption(input: RequestOf<'reportDisruption'>): Promise<ResultOf<'reportDisruption'>> {
  return runRequest('reportDisruption', input, ({ cluster }) => noteDisruption({ cluster }));
}

export function reportNodes(input: RequestOf<'reportNodes'>): Promise<ResultOf<'reportNodes'>> {
  return runRequest('reportNodes', input, ({ cluster }) => noteNodes({ cluster }));
}
