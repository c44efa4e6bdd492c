import { randomInt } from 'node:crypto';
import { once } from 'node:events';
import { createServer } from 'node:net';

export const LOOPBACK = '127.0.0.1';

/** Below the ephemeral range, where an outgoing connection could take the port before the server binds it. */
const PORT_RANGE = [10_000, 32_000] as const;

/**
 * Returns `wanted`, or any port if none is given, having checked that it is free.
 * Without the check, someone else's server on that port would pass for ours.
 */
export async function freePort(wanted?: number): Promise<number> {
  if (!wanted) return freePort(randomInt(...PORT_RANGE)).catch(retryIfInUse);
  const server = createServer().listen(wanted, LOOPBACK);
  try {
    await once(server, 'listening');
  } catch (cause) {
    throw new Error(`Port ${wanted} on ${LOOPBACK} is not free. Stop what is using it, or pick another.`, { cause });
  }
  await once(server.close(), 'close');
  return wanted;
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

function retryIfInUse(error: unknown): Promise<number> {
  if (((error as Error).cause as NodeJS.ErrnoException).code !== 'EADDRINUSE') throw error;
  return freePort();
}
