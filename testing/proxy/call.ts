import type { IncomingHttpHeaders, IncomingMessage } from 'node:http';
import { s3Action } from './s3-actions.js';

export type Params = Record<string, string>;

/** One AWS call, as the log shows it. The outcome's fields are filled in when it is answered. */
export interface Call {
  service: string;
  action: string;
  /** The flat form for query protocols, the body for JSON ones, and `{ bucket, key, query, headers }` for S3. */
  params: Record<string, unknown>;
  region: string;
  accessKeyId?: string;
  write: boolean;
  at: number;
  upstreamMs: number;
  status?: number;
  code?: string;
  fault?: string;
}

export interface S3Params {
  bucket: string;
  key: string;
  query: Params;
  headers: IncomingHttpHeaders;
}

const READ_ONLY = /^(Describe|Get|List|Head|AssumeRole)/;
const CLASSIC_ELB_VERSION = '2012-06-01';

/** Gives nothing for a path or a body that cannot be read. */
export function parseCall(request: IncomingMessage, body: Buffer): Call | undefined {
  try {
    return parse(request, body);
  } catch {
    return undefined;
  }
}

function parse(request: IncomingMessage, body: Buffer): Call {
  const url = new URL(`http://proxy${request.url ?? ''}`);
  const credential =
    /Credential=([^,]+)/.exec(request.headers.authorization ?? '')?.[1] ?? url.searchParams.get('X-Amz-Credential');
  const [accessKeyId, , region = 'us-east-1', signingName = 's3'] = credential?.split('/') ?? [];
  const operation = signingName === 's3' ? parseS3(request, url) : parseRpc(signingName, request, body.toString());
  const write = !READ_ONLY.test(operation.action) && operation.params.DryRun !== 'true';
  return { ...operation, region, accessKeyId, write, at: Date.now(), upstreamMs: 0 };
}

type Operation = Pick<Call, 'service' | 'action' | 'params'>;

function parseS3({ method = 'GET', headers }: IncomingMessage, url: URL): Operation {
  const [, bucket = '', ...path] = url.pathname.split('/').map(decodeURIComponent);
  const params = { bucket, key: path.join('/'), query: Object.fromEntries(url.searchParams), headers };
  return { service: 's3', action: s3Action(method, params), params };
}

function parseRpc(service: string, { headers }: IncomingMessage, body: string): Operation {
  const target = headers['x-amz-target']?.toString();
  if (target) return { service, action: target.replace(/.*\./, ''), params: JSON.parse(body) as Params };

  const { Action: action = '', ...params } = Object.fromEntries(new URLSearchParams(body));
  if (service !== 'elasticloadbalancing') return { service, action, params };
  return { service: params.Version === CLASSIC_ELB_VERSION ? 'elb' : 'elbv2', action, params };
}
