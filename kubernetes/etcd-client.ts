import { once } from 'node:events';
import { type AddressInfo, createServer, type Socket } from 'node:net';
import { Client, credentials } from '@grpc/grpc-js';
import type { V1Pod } from '@kubernetes/client-node';
import protobuf from 'protobufjs';
import { type KeyPair, mintClient } from '../bootstrap/kubeadm/keys.js';
import { type Api, CALL_TIMEOUT_MS } from './api.js';

// etcd's image has no program that could copy a file out of its pod, so a snapshot is read by gRPC, through a forwarded port.

/** The fields that are used of etcd's rpc.proto. */
const { root } = protobuf.parse(`syntax = "proto3";
  message ResponseHeader { uint64 member_id = 2; int64 revision = 3; }
  message RangeRequest { bytes key = 1; bool count_only = 9; }
  message RangeResponse { ResponseHeader header = 1; }
  message StatusRequest {}
  message StatusResponse { ResponseHeader header = 1; string version = 2; repeated string errors = 8; }
  message SnapshotRequest {}
  message SnapshotResponse { bytes blob = 3; }`);

const CLIENT_PORT = 2379;
const CREDENTIAL_LIFE_MS = 10 * 60_000;

/** HTTP/2 lets etcd be this far ahead of its reader. That bounds the memory, since a forwarded port never pauses. */
const WINDOW_BYTES = 4 * 2 ** 20;

interface Header {
  memberId: string;
  revision: string;
}

export interface MemberState {
  revision: number;
  version: string;
  isCorrupt: boolean;
}

export interface EtcdClient {
  /** Returns only once the member has all that its quorum has agreed. A learner, or one that is cut off, throws. */
  catchUp: () => Promise<MemberState>;
  /** The database, and last its SHA-256 in a chunk of its own. */
  snapshot: () => AsyncGenerator<Buffer>;
}

/** Runs `work` with a client of the member in `pod`, which signs in with a certificate of etcd's authority. */
export async function withEtcdClient<T>(
  { api, authority, signal }: { api: Api; authority: KeyPair; signal: AbortSignal },
  pod: V1Pod,
  work: (client: EtcdClient) => Promise<T>,
): Promise<T> {
  const { certificate, key } = await mintClient(authority, [{ CN: ['millwright-worker'] }], CREDENTIAL_LIFE_MS);
  const tls = credentials.createSsl(Buffer.from(authority.certificate), Buffer.from(key), Buffer.from(certificate));

  // gRPC dials only addresses, so the forwarded port gets one. It lends no rights: etcd asks for a certificate.
  const sockets: Socket[] = [];
  let refusal: Error | undefined;
  const listener = createServer((socket) => {
    sockets.push(socket.on('error', () => undefined));
    api.forward(pod, CLIENT_PORT, socket).catch((error: unknown) => {
      refusal = error as Error;
      socket.destroy();
    });
  });
  await once(listener.listen(0, '127.0.0.1'), 'listening');
  const client = new Client(`127.0.0.1:${(listener.address() as AddressInfo).port}`, tls, {
    'grpc.ssl_target_name_override': 'localhost',
    'grpc.enable_http_proxy': 0,
    'grpc-node.flow_control_window': WINDOW_BYTES,
  });

  function call<Reply>(service: string, method: string, request: object): Promise<Reply> {
    const deadline = Date.now() + CALL_TIMEOUT_MS;
    return new Promise((resolve, reject) => {
      client.makeUnaryRequest(...methodOf<Reply>(service, method), request, { deadline }, (error, reply) =>
        reply ? resolve(reply) : reject(refusal ?? error ?? new Error('it gave no reply')),
      );
    });
  }

  async function catchUp(): Promise<MemberState> {
    const { header } = await call<{ header: Header }>('KV', 'Range', { key: Buffer.from('health'), countOnly: true });
    const { version, errors = [] } = await call<{ version: string; errors?: string[] }>('Maintenance', 'Status', {});
    const isCorrupt = errors.some((error) => error.includes(`memberID:${header.memberId} `) && /CORRUPT/.test(error));
    return { revision: Number(header.revision), version, isCorrupt };
  }

  async function* snapshot(): AsyncGenerator<Buffer> {
    const stream = client.makeServerStreamRequest(...methodOf<{ blob?: Buffer }>('Maintenance', 'Snapshot'), {});
    const stall = (): NodeJS.Timeout =>
      setTimeout(() => stream.destroy(new Error('it stopped sending')), 3 * CALL_TIMEOUT_MS);
    let timer = stall();
    try {
      for await (const { blob } of stream as AsyncIterable<{ blob?: Buffer }>) {
        clearTimeout(timer);
        signal.throwIfAborted();
        if (blob) yield blob;
        timer = stall();
      }
    } finally {
      clearTimeout(timer);
      stream.cancel();
    }
  }

  try {
    return await work({ catchUp, snapshot });
  } finally {
    client.close();
    listener.close();
    for (const socket of sockets) socket.destroy();
  }
}

type Method<Reply> = [path: string, encode: (from: object) => Buffer, decode: (from: Buffer) => Reply];

function methodOf<Reply>(service: string, method: string): Method<Reply> {
  const [request, reply] = [root.lookupType(`${method}Request`), root.lookupType(`${method}Response`)];
  return [
    `/etcdserverpb.${service}/${method}`,
    (from) => Buffer.from(request.encode(from).finish()),
    (from) => reply.toObject(reply.decode(from), { longs: String }) as Reply,
  ];
}
