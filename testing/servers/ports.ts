import { randomInt } from 'node:crypto';
import { once } from 'node:events';
import { createServer, type AddressInfo } from 'node:net';

export const LOOPBACK = '127.0.0.1';

/** Below those that the system hands out, one of which a connection could take before the server has bound it. */
const UNASSIGNED = [10_000, 32_000] as const;

/**
 * Returns `wanted`, or any port if none is given, having checked that it is free.
 * Without the check, someone else's server on that port would pass for ours.
 */
export async function freePort(wanted?: number): Promise<number> {
  if (!wanted) return freePort(randomInt(...UNASSIGNED)).catch(orAnother);
  const server = createServer().listen(wanted, LOOPBACK);
  try {
    await once(server, 'listening');
  } catch (cause) {
    throw new Error(`Port ${wanted} on ${LOOPBACK} is not free. Stop what is using it, or pick another.`, { cause });
  }
  const { port } = server.address() as AddressInfo;
  await once(server.close(), 'close');
  return port;
}

export async function answers(url: string, headers: Record<string, string> = {}): Promise<boolean> {
  try {
    const response = await fetch(url, { headers, signal: AbortSignal.timeout(30_000) });
    await response.arrayBuffer();
    return response.ok;
  } catch {
    return false;
  }
}

function orAnother(error: unknown): Promise<number> {
  if (((error as Error).cause as NodeJS.ErrnoException).code !== 'EADDRINUSE') throw error;
  return freePort();
}
