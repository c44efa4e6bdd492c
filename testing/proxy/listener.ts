import { randomUUID } from 'node:crypto';
import { once } from 'node:events';
import { createServer, type RequestListener, type ServerResponse } from 'node:http';
import type { AddressInfo } from 'node:net';
import type { Reply } from './reply.js';

interface Listener {
  endpoint: string;
  close: () => Promise<void>;
  /** Listens again, on the same port. */
  reopen: () => Promise<void>;
}

export async function listen(onRequest: RequestListener, wantedPort = 0): Promise<Listener> {
  // Closing an idle connection would race with its reuse, and look like a fault that nobody injected.
  const server = createServer({ keepAliveTimeout: 0 }, onRequest);
  const open = (port: number): Promise<unknown> =>
    once(server.listen({ port, host: '127.0.0.1', backlog: 4096 }), 'listening');
  await open(wantedPort);
  const { port } = server.address() as AddressInfo;

  return {
    endpoint: `http://127.0.0.1:${port}`,
    async close() {
      if (!server.listening) return;
      const closed = once(server.close(), 'close');
      server.closeAllConnections();
      await closed;
    },
    async reopen() {
      if (!server.listening) await open(port);
    },
  };
}

export function sendReply(response: ServerResponse, { status, headers, body }: Reply): void {
  const { connection, 'transfer-encoding': chunked, ...endToEnd } = headers;
  response.writeHead(status, { 'x-amzn-requestid': randomUUID(), ...endToEnd }).end(body);
}

export function resetConnection({ socket }: ServerResponse): void {
  if (socket && !socket.destroyed) socket.resetAndDestroy();
}
