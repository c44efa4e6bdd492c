import { execFileSync } from 'node:child_process';
import { once } from 'node:events';
import { mkdtempSync, rmSync, writeFileSync } from 'node:fs';
import { createServer } from 'node:https';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import type { KeyPair } from '../../bootstrap/kubeadm/keys.js';
import type { Stage } from './stage.js';

/** A stand-in for a cluster's API, on loopback. It lists a Ready Node for each running instance, and knows nothing else. */
export async function startNodeApi({ proxy }: Stage) {
  /** `isFirstPage` marks the call that begins a listing. */
  const calls: { isFirstPage: boolean }[] = [];
  const server = createServer(({ url }, response) => {
    const { pathname, searchParams } = new URL(url, 'https://api');
    const isListing = pathname === '/api/v1/nodes';
    calls.push({ isFirstPage: isListing && !searchParams.has('continue') });
    if (!isListing) return response.writeHead(404).end();

    const running = proxy.launches.filter(({ state }) => state === 'running');
    const start = Number(searchParams.get('continue'));
    const end = start + Number(searchParams.get('limit') ?? Infinity);
    const items = running.slice(start, end).map(({ instanceId, zone }) => ({
      metadata: { name: instanceId },
      spec: { providerID: `aws:///${zone}/${instanceId}` },
      status: { conditions: [{ type: 'Ready', status: 'True' }] },
    }));
    const metadata = end < running.length ? { continue: String(end) } : {};
    response.setHeader('Content-Type', 'application/json').end(JSON.stringify({ items, metadata }));
  });
  await once(server.listen(0, '127.0.0.1').unref(), 'listening');

  return {
    endpoint: `127.0.0.1:${server.address().port}`,
    calls,
    /** The worker trusts only the cluster's own authority, which its first master makes. */
    certifyBy: (ca: KeyPair) => server.setSecureContext(certificateFrom(ca)),
  };
}

function certificateFrom(ca: KeyPair) {
  const cwd = mkdtempSync(join(tmpdir(), 'millwright-bench-'));
  try {
    writeFileSync(join(cwd, 'ca.pem'), ca.certificate + ca.key);
    const command =
      'req -x509 -days 1 -subj /CN=api -newkey rsa:2048 -nodes -keyout - -CA ca.pem -CAkey ca.pem ' +
      '-addext basicConstraints=CA:FALSE -addext subjectAltName=IP:127.0.0.1';
    const pem = execFileSync('openssl', command.split(' '), { cwd, stdio: 'pipe' });
    return { cert: pem, key: pem };
  } finally {
    rmSync(cwd, { recursive: true });
  }
}
