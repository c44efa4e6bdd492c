import type { TestProject } from 'vitest/node';
import { type ServerAddresses, startServers } from '../../testing/servers/index.js';

declare module 'vitest' {
  interface ProvidedContext {
    servers: ServerAddresses;
  }
}

/** One Temporal server and one moto for all test files. Each file has an account and a task queue of its own. */
export default async function setUp({ provide }: TestProject) {
  const { addresses, stop } = await startServers();
  provide('servers', addresses);
  return stop;
}
