import { once } from 'node:events';
import { createServer, type AddressInfo } from 'node:net';

export const LOOPBACK = '127.0.0.1';

/**
 * Returns `wanted`, or any port if none is given, having checked that it is free.
 * Without the check, someone else's server on that port would pass for ours.
 */
export async function freePort(wanted = 0): Promise<number> {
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
