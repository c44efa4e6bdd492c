import { once } from 'node:events';
import { createServer } from 'node:http';
import { collectDefaultMetrics, type Registry } from 'prom-client';
import { SettingsError } from './settings.js';

/** Serves `/healthz` (the process is up), `/readyz` (it is polling, and Temporal answers) and `/metrics`. */
export async function serveHealthAndMetrics(
  { host, port }: { host: string; port: number },
  registry: Registry,
  isReady: () => Promise<boolean>,
): Promise<{ close: () => void }> {
  async function answer(path: string | undefined): Promise<[status: number, body: string]> {
    if (path === '/healthz') return [200, 'ok\n'];
    if (path === '/readyz') return (await isReady()) ? [200, 'ok\n'] : [503, 'not polling Temporal\n'];
    if (path === '/metrics') return [200, await registry.metrics()];
    return [404, 'try /healthz, /readyz or /metrics\n'];
  }

  const server = createServer((request, response) => {
    void answer(request.url?.split('?')[0]).then(([status, body]) => {
      response.writeHead(status, { 'content-type': registry.contentType }).end(body);
    });
  });
  await once(server.listen(port, host), 'listening').catch((error: unknown) => {
    throw new SettingsError(`MILLWRIGHT_HTTP_ADDRESS: ${(error as Error).message}`);
  });
  collectDefaultMetrics({ register: registry });
  return { close: () => server.close().closeAllConnections() };
}
