import type { TestProject } from 'vitest/node';
import { startMoto } from '../../testing/servers/moto.js';
import { startTemporal } from '../../testing/servers/temporal.js';
import { findTools } from '../../testing/servers/tools.js';
import type { Servers } from './rig.js';

declare module 'vitest' {
  interface ProvidedContext {
    servers: Servers;
  }
}

/** One Temporal server and one moto for all test files. Each file has an account and a task queue of its own. */
export default async function setUp({ provide }: TestProject) {
  const tools = await findTools({ log: console.log });
  const [temporal, moto] = await Promise.all([startTemporal(tools), startMoto(tools)]);
  provide('servers', { temporalAddress: temporal.address, motoEndpoint: moto.endpoint });
  return () => Promise.all([temporal.kill(), moto.stop()]);
}
