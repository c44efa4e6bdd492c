import { afterAll, beforeAll, beforeEach, inject } from 'vitest';
import { startTemporal, type TemporalOptions, type TemporalServer } from '../../testing/servers/temporal.js';
import { ensureTools } from '../../testing/servers/tools.js';
import { endWatches } from './end-watches.js';
import { type Rig, startRig } from './rig.js';

/**
 * One rig for a test file. Each test starts with no faults, an empty call log and no holdings.
 * With `temporal`, the file has a Temporal server of its own.
 */
export function useRig(settings: Record<string, string> = {}, temporal?: TemporalOptions): Rig {
  let rig: Rig;
  let server: TemporalServer | undefined;
  beforeAll(async () => {
    server = temporal && (await startTemporal(await ensureTools(), temporal));
    rig = await startRig(
      { ...inject('servers'), ...(server && { temporalAddress: server.address, metricsUrl: server.metricsUrl }) },
      settings,
    );
  });
  beforeEach(async () => {
    await endWatches(rig);
    await rig.proxy.reset();
    await rig.markBaseline();
  });
  afterAll(async () => {
    await rig?.stop();
    await server?.kill();
  });
  return new Proxy({} as Rig, { get: (_, key) => rig[key] });
}
