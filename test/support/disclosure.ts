import { constants, gunzipSync } from 'node:zlib';
import { isGzip } from '../../sealing/gzip.js';
import type { Rig } from './rig.js';
import { until } from './waiting.js';

/** Every text that someone with no key could read out of a value, through any layers of base64 and gzip. */
export function readable(value: unknown): string[] {
  if (value instanceof Uint8Array) {
    const bytes = isGzip(value) ? inflateIfPossible(value) : Buffer.from(value);
    return readable(bytes.toString());
  }
  if (typeof value === 'string') {
    const encoded = value.match(/[\w+/-]{24,}/g) ?? [];
    return [value, ...encoded.flatMap((run) => readable(Buffer.from(run, 'base64')))];
  }
  if (typeof value !== 'object' || value === null) return [];
  // An error's message, stack and cause are not enumerable.
  return Object.getOwnPropertyNames(value).flatMap((key) => [key, ...readable(value[key])]);
}

function inflateIfPossible(bytes: Uint8Array) {
  try {
    return gunzipSync(bytes, { finishFlush: constants.Z_SYNC_FLUSH });
  } catch {
    // One random run in 65,536 starts as gzip does.
    return Buffer.from(bytes);
  }
}

export const discloses = (value: unknown, secret: string) => readable(value).some((text) => text.includes(secret));

/** All that Temporal holds of each run on the rig's task queue. The description has its memo and search attributes. */
export async function runsOn(rig: Rig) {
  // The list lags, but is written in order: once it has a new workflow, it has every earlier one.
  const last = await rig.millwright.start('listMachines', { cluster: rig.cluster() });
  await last.result();
  const runs = await until(async () => {
    const listed = [];
    for await (const run of rig.temporal.workflow.list({ query: `TaskQueue = '${rig.taskQueue}'` })) listed.push(run);
    return listed.some(({ runId }) => runId === last.runId) && listed;
  });
  return Promise.all(
    runs.map(async ({ type, workflowId, runId }) => {
      const handle = rig.temporal.workflow.getHandle(workflowId, runId);
      const [{ events }, { raw }] = await Promise.all([handle.fetchHistory(), handle.describe()]);
      return { type, events, description: raw };
    }),
  );
}
