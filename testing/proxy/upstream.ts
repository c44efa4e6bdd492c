import { once } from 'node:events';
import { type IncomingMessage, request } from 'node:http';
import { buffer } from 'node:stream/consumers';
import type { Call, Params } from './call.js';
import { type Reply, resultOf } from './reply.js';

const APIS = {
  ec2: { signingName: 'ec2', Version: '2016-11-15' },
  iam: { signingName: 'iam', Version: '2010-05-08' },
  elb: { signingName: 'elasticloadbalancing', Version: '2012-06-01' },
  elbv2: { signingName: 'elasticloadbalancing', Version: '2015-12-01' },
};

/** The ways to reach moto on behalf of one call. */
export interface Upstream {
  /** Sends the call as it came. */
  forward: () => Promise<Reply>;
  /** Makes another call in the same region, and throws its error if it fails. */
  ask: <Result>(action: string, params: Params, service?: keyof typeof APIS) => Promise<Result>;
}

interface Moto {
  endpoint: string;
  account?: string;
}

/** The call on whose behalf moto is asked. The time that moto takes is added to its `upstreamMs`. */
type Caller = Pick<Call, 'region' | 'upstreamMs'>;

type Head = Partial<Pick<IncomingMessage, 'method' | 'url' | 'headers'>>;

export class MotoUnreachable extends Error {}

export async function sendToMoto(moto: Moto, caller: Caller, head: Head, body: Buffer | string): Promise<Reply> {
  const { host, expect, connection, 'transfer-encoding': chunked, ...headers } = head.headers ?? {};
  if (moto.account) headers['x-moto-account-id'] = moto.account;
  headers['content-length'] = String(Buffer.byteLength(body));
  const startedAt = performance.now();
  try {
    const outgoing = request(moto.endpoint, { method: head.method, path: head.url, headers, agent: false }).end(body);
    // moto may answer before it has read the body. The write error that follows changes nothing.
    outgoing.on('error', () => undefined);
    const [response] = (await once(outgoing, 'response')) as [IncomingMessage];
    return { status: response.statusCode ?? 500, headers: response.headers, body: await buffer(response) };
  } catch (cause) {
    throw new MotoUnreachable(moto.endpoint, { cause });
  } finally {
    caller.upstreamMs += performance.now() - startedAt;
  }
}

export function askerFor(moto: Moto, caller: Caller): Upstream['ask'] {
  return async (Action, params, service = 'ec2') => {
    const { signingName, Version } = APIS[service];
    const headers = {
      // moto routes by the credential's scope and checks no signature.
      authorization: `AWS4-HMAC-SHA256 Credential=local/0/${caller.region}/${signingName}/aws4_request, Signature=0`,
      'content-type': 'application/x-www-form-urlencoded',
    };
    const form = new URLSearchParams({ ...params, Action, Version });
    return resultOf(await sendToMoto(moto, caller, { method: 'POST', url: '/', headers }, form.toString())) as never;
  };
}
