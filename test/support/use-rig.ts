import { afterAll, beforeAll, beforeEach, inject } from 'vitest';
import { type Rig, startRig } from './rig.js';

/** One rig for a test file. Each test starts with no faults, an empty call log and no holdings. */
export function useRig(settings: Record<string, string> = {}): Rig {
  let rig: Rig;
  beforeAll(async () => {
    rig = await startRig(inject('servers'), settings);
  });
  beforeEach(async () => {
    await rig.proxy.reset();
    await rig.markBaseline();
  });
  afterAll(() => rig?.stop());
  return new Proxy({} as Rig, { get: (_, key) => rig[key] });
}
