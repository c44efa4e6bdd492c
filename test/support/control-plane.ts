import { execFileSync } from 'node:child_process';
import { createHash, randomBytes } from 'node:crypto';
import { once } from 'node:events';
import { mkdtempSync, readFileSync, rmSync, writeFileSync } from 'node:fs';
import { createSecureServer } from 'node:http2';
import { createServer } from 'node:https';
import { connect } from 'node:net';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { Readable } from 'node:stream';
import protobuf from 'protobufjs';
import { WebSocketServer } from 'ws';
import { generateClusterKeys, type KeyPair } from '../../bootstrap/kubeadm/keys.js';

// Stands in for as much of a kubeadm cluster as a snapshot needs: an API server that forwards ports, and etcd's members.

export interface Member {
  name: string;
  /** `cut-off` has no quorum, `corrupt` has that alarm, `garbled` sends a wrong hash, and `dying` hangs up half way. */
  fault?: 'cut-off' | 'corrupt' | 'garbled' | 'dying';
}

export type ControlPlane = Awaited<ReturnType<typeof startControlPlane>>;

/** A key and a certificate for localhost. */
function serverCredentials(authority: KeyPair) {
  const folder = mkdtempSync(join(tmpdir(), 'millwright-tls-'));
  writeFileSync(join(folder, 'ca'), authority.certificate + authority.key);
  const command = `req -x509 -days 1 -subj /CN=server -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -keyout key -out cert
    -CA ca -CAkey ca -addext basicConstraints=critical,CA:FALSE -addext subjectAltName=DNS:localhost,IP:127.0.0.1`;
  execFileSync('openssl', command.split(/\s+/), { cwd: folder, stdio: 'pipe' });
  const [key, cert] = ['key', 'cert'].map((name) => readFileSync(join(folder, name)));
  rmSync(folder, { recursive: true });
  return { key, cert, ca: authority.certificate, requestCert: true };
}

const usual = () => ({
  members: [{ name: 'etcd-m0' }] as Member[],
  database: randomBytes(100_000),
  /** Of the API servers. */
  versions: ['v1.34.3'],
  /** Without it, kubeadm did not make the cluster. */
  configuration: { kubernetesVersion: 'v1.34.3' } as object | undefined,
  isDown: false,
  /** Answers the API's other paths, with nothing for "not found". */
  answer: (url: string, _method: string): object | undefined =>
    url.startsWith('/api/v1/nodes') ? { items: [] } : undefined,
});

/** Give `kubernetes` as a cluster's field of that name. A test changes `state`, and `reset` puts it back. */
export async function startControlPlane() {
  const keys = await generateClusterKeys({ encryptionAlgorithm: 'ECDSA-P256' });
  const state = usual();
  const sockets = new Set<{ destroy: () => void }>();
  const memberByPort = new Map<number, Member>();

  const etcd = createSecureServer(serverCredentials(keys.etcd)).on('stream', (stream, headers) => {
    const { fault } = memberByPort.get(stream.session.socket.remotePort);
    const method = headers[':path'].split('/').at(-1);
    const isRefused = method === 'Range' && fault === 'cut-off';
    const trailers = isRefused ? { 'grpc-status': 14, 'grpc-message': 'etcdserver: no leader' } : { 'grpc-status': 0 };
    stream.on('error', () => undefined).on('wantTrailers', () => stream.sendTrailers(trailers));
    stream.resume().respond({ 'content-type': 'application/grpc' }, { waitForTrailers: true });
    const replies = isRefused ? [] : repliesTo(method, state.database, fault);
    if (method !== 'Snapshot' || fault !== 'dying') return void Readable.from(replies.map(framed)).pipe(stream);
    stream.write(framed(replies[0]), () => stream.session?.destroy());
  });

  const pod = (component: string, name: string, tag: string) => ({
    metadata: { name, labels: { component, tier: 'control-plane' } },
    spec: { containers: [{ name: component, image: `registry.k8s.io/${component}:${tag}` }] },
    status: { conditions: [{ type: 'Ready', status: 'True' }] },
  });
  function answer(url: string, method: string) {
    const { configuration, members, versions } = state;
    if (url.endsWith('/configmaps/kubeadm-config'))
      return configuration && { data: { ClusterConfiguration: JSON.stringify(configuration) } };
    if (!url.includes('/kube-system/pods?')) return state.answer(url, method);
    const apiServers = versions.map((version, index) => pod('kube-apiserver', `kube-apiserver-m${index}`, version));
    return { items: [...members.map(({ name }) => pod('etcd', name, '3.5.16-0')), ...apiServers] };
  }
  const api = createServer(serverCredentials(keys.ca), ({ url, method }, response) => {
    const body = state.isDown ? undefined : answer(url, method);
    response.writeHead(body ? 200 : state.isDown ? 503 : 404, { 'content-type': 'application/json' });
    response.end(JSON.stringify(body ?? {}));
  });

  new WebSocketServer({ server: api }).on('connection', (client, { url }) => {
    const member = state.members.find(({ name }) => url.includes(`/pods/${name}/portforward`));
    if (!member) return client.terminate();
    const upstream = connect(etcd.address().port, '127.0.0.1');
    upstream.on('connect', () => memberByPort.set(upstream.localPort, member));
    // The channels of data and of errors each begin with the port's number.
    for (const channel of [0, 1]) client.send(Buffer.from([channel, 0x4b, 0x09]));
    upstream.on('data', (data) => client.send(Buffer.concat([Buffer.of(0), data])));
    upstream.on('error', () => undefined).on('close', () => client.close());
    client.on('message', (data) => data[0] === 0 && upstream.write(data.subarray(1)));
    client.on('error', () => undefined).on('close', () => upstream.destroy());
  });

  for (const server of [etcd, api]) {
    server.on('connection', (socket) => sockets.add(socket));
    await once(server.listen(0, '127.0.0.1'), 'listening');
  }
  return {
    keys,
    state,
    kubernetes: { endpoint: `127.0.0.1:${api.address().port}`, keys: JSON.stringify(keys) },
    reset: () => void Object.assign(state, usual()),
    stop() {
      for (const server of [etcd, api]) server.close();
      for (const socket of sockets) socket.destroy();
    },
  };
}

const MEMBER_ID = 7;
export const REVISION = 4242;

/** In protobuf's encoding, with the field numbers of etcd's rpc.proto. */
function repliesTo(method: string, database: Buffer, fault: Member['fault']): Uint8Array[] {
  const writer = () => protobuf.Writer.create();
  const field = (number: number, value: Uint8Array | string) =>
    writer()
      .uint32(number * 8 + 2)
      .bytes(Buffer.from(value))
      .finish();
  const header = field(
    1,
    writer()
      .uint32(2 * 8)
      .uint64(MEMBER_ID)
      .uint32(3 * 8)
      .int64(REVISION)
      .finish(),
  );
  const alarms = fault === 'corrupt' ? [field(8, `memberID:${MEMBER_ID} alarm:CORRUPT `)] : [];
  if (method !== 'Snapshot')
    return [Buffer.concat([header, ...(method === 'Status' ? [field(2, '3.5.16'), ...alarms] : [])])];

  const blobs = [];
  for (let at = 0; at < database.length; at += 32_768) blobs.push(database.subarray(at, at + 32_768));
  const hash = createHash('sha256').update(fault === 'garbled' ? 'other' : database);
  return [...blobs, hash.digest()].map((blob) => field(3, blob));
}

function framed(message: Uint8Array): Buffer {
  const prefix = Buffer.alloc(5);
  prefix.writeUInt32BE(message.length, 1);
  return Buffer.concat([prefix, message]);
}
