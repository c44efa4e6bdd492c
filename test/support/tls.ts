import { execFileSync } from 'node:child_process';
import { once } from 'node:events';
import { mkdtempSync, readFileSync, rmSync } from 'node:fs';
import { connect, createSecureServer } from 'node:http2';
import { tmpdir } from 'node:os';
import { join } from 'node:path';

export const SERVER_NAME = 'temporal.test';

const PERMISSION_DENIED = 7;

/** A throwaway authority, and the certificates that it signs for `server` and `client`. */
function makeCertificates(folder: string) {
  const issue = (name: string, subject: string, ...args: string[]) => {
    const key = ['-newkey', 'ec', '-pkeyopt', 'ec_paramgen_curve:P-256', '-nodes', '-keyout', `${name}.key`];
    const certificate = ['-x509', '-days', '1', '-subj', `/CN=${subject}`, '-out', `${name}.pem`];
    execFileSync('openssl', ['req', ...key, ...certificate, ...args], { cwd: folder, stdio: 'pipe' });
  };
  const leaf = ['-CA', 'ca.pem', '-CAkey', 'ca.key', '-addext', 'basicConstraints=critical,CA:FALSE'];
  issue('ca', 'authority');
  issue('server', SERVER_NAME, ...leaf, '-addext', `subjectAltName=DNS:${SERVER_NAME}`);
  issue('client', 'worker', ...leaf);
}

/**
 * Stands in front of a Temporal server as a hosted one would: it ends TLS, admits only a client certificate of its
 * own authority or else `apiKey`, and keeps the operator service to itself.
 */
export async function startTlsGateway(temporalAddress: string, { apiKey }: { apiKey?: string } = {}) {
  const folder = mkdtempSync(join(tmpdir(), 'millwright-tls-'));
  const path = (name: string) => join(folder, name);
  makeCertificates(folder);
  const [ca, cert, key] = ['ca.pem', 'server.pem', 'server.key'].map((name) => readFileSync(path(name)));

  const admitted = new Set<string>();
  const sessions = [connect(`http://${temporalAddress}`).on('error', () => undefined)];
  const [upstream] = sessions;
  const server = createSecureServer({ ca, cert, key, requestCert: !apiKey, rejectUnauthorized: !apiKey });
  server.on('session', (session) => sessions.push(session));

  server.on('stream', (stream, headers) => {
    stream.on('error', () => undefined);
    const lacksKey = apiKey && headers.authorization !== `Bearer ${apiKey}`;
    if (lacksKey || headers[':path'].includes('OperatorService')) {
      const refusal = { 'content-type': 'application/grpc', 'grpc-status': PERMISSION_DENIED };
      return stream.resume().respond(refusal, { endStream: true });
    }
    admitted.add(headers[':path'].split('/').at(-1));

    const call = upstream.request({ ...headers, ':scheme': 'http' }).on('error', () => stream.destroy());
    let trailers = {};
    call.on('trailers', (received) => (trailers = received));
    call.on('response', (reply) => {
      if (stream.closed) return;
      if ('grpc-status' in reply) return stream.respond(reply, { endStream: true });
      stream.respond(reply, { waitForTrailers: true });
      call.pipe(stream.on('wantTrailers', () => stream.sendTrailers(trailers)));
    });
    stream.on('close', () => call.destroy()).pipe(call);
  });
  await once(server.listen(0, '127.0.0.1'), 'listening');

  return {
    address: `127.0.0.1:${server.address().port}`,
    /** In its folder: ca.pem, client.pem and client.key. */
    path,
    /** The names of the calls that it let through. */
    admitted,
    stop() {
      server.close();
      for (const session of sessions) session.destroy();
      rmSync(folder, { recursive: true });
    },
  };
}
