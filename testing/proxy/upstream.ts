import { once } from 'node:events';
import { request, type IncomingMessage } from 'node:http';
import { buffer } from 'node:stream/consumers';
import type { Call, Params } from './call.js';
import { resultOf, type Reply } from './reply.js';

/** The ways to reach moto on behalf of one call. */
export interface Upstream {
  /** Sends the call as it came. */
  forward: () => Promise<Reply>;
  /** Makes another call in the same region, and throws its error if it fails. */
  ask: <Result>(action: string, params: Params, service?: keyof typeof API_VERSIONS) => Promise<Result>;
}

const API_VERSIONS = { ec2: '2016-11-15', iam: '2010-05-08', elasticloadbalancing: '2012-06-01' };

export class MotoUnreachable extends Error {}

export function upstreamFor(
  moto: { endpoint: string; account?: string },
  call: Call,
  original: IncomingMessage,
  originalBody: Buffer,
): Upstream {
  async function send({ method, url, headers }: Partial<IncomingMessage>, body: Buffer | string): Promise<Reply> {
    const { host, expect, connection, 'transfer-encoding': chunked, ...kept } = headers ?? {};
    if (moto.account) kept['x-moto-account-id'] = moto.account;
    kept['content-length'] = String(Buffer.byteLength(body));
    const startedAt = performance.now();
    try {
      const outgoing = request(moto.endpoint, { method, path: url, headers: kept, agent: false }).end(body);
      // moto may answer before it has read the body. The write error that follows changes nothing.
      outgoing.on('error', () => undefined);
      const [response] = await once(outgoing, 'response');
      return { status: response.statusCode, headers: response.headers, body: await buffer(response) };
    } catch (cause) {
      throw new MotoUnreachable(moto.endpoint, { cause });
    } finally {
      call.upstreamMs += performance.now() - startedAt;
    }
  }

  return {
    forward: () => send(original, originalBody),
    async ask(action, params, service = 'ec2') {
      const headers = {
        // moto routes by the credential's scope and checks no signature.
        authorization: `AWS4-HMAC-SHA256 Credential=${call.accessKeyId}/0/${call.region}/${service}/aws4_request, Signature=0`,
        'content-type': 'application/x-www-form-urlencoded',
      };
      const form = new URLSearchParams({ ...params, Action: action, Version: API_VERSIONS[service] });
      return resultOf(await send({ method: 'POST', url: '/', headers }, form.toString()));
    },
  };
}
