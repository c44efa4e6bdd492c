import type { IncomingHttpHeaders, IncomingMessage } from 'node:http';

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

/** Returns `undefined` if the path or the body cannot be parsed. */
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

const VERBS: Record<string, string> = { GET: 'Get', PUT: 'Put', DELETE: 'Delete', HEAD: 'Head', POST: 'Post' };

const SUBRESOURCES = [
  'acl',
  'encryption',
  'lifecycle',
  'location',
  'ownershipControls',
  'policy',
  'policyStatus',
  'tagging',
  'versioning',
];

/** S3's operation names are derived from the verb, the noun and the subresource. These are the exceptions. */
const IRREGULAR: Record<string, string> = {
  PutBucket: 'CreateBucket',
  GetBucket: 'ListObjects',
  PutBucketLifecycle: 'PutBucketLifecycleConfiguration',
  GetBucketLifecycle: 'GetBucketLifecycleConfiguration',
};

const MULTIPART: Record<string, string> = {
  GET: 'ListParts',
  PUT: 'UploadPart',
  POST: 'CompleteMultipartUpload',
  DELETE: 'AbortMultipartUpload',
};

function s3Action(method: string, { bucket, key, query, headers }: S3Params): string {
  const verb = VERBS[method] ?? method;
  if (!bucket) return 'ListBuckets';
  if ('delete' in query) return 'DeleteObjects';
  if ('versions' in query) return 'ListObjectVersions';
  if ('list-type' in query) return 'ListObjectsV2';
  if ('uploads' in query) return key ? 'CreateMultipartUpload' : 'ListMultipartUploads';
  if ('uploadId' in query) return MULTIPART[method] ?? method;
  if ('publicAccessBlock' in query) return `${verb}PublicAccessBlock`;
  if ('x-amz-copy-source' in headers) return 'CopyObject';

  const subresource = SUBRESOURCES.find((name) => name in query) ?? '';
  const action = verb + (key ? 'Object' : 'Bucket') + subresource.replace(/^./, (first) => first.toUpperCase());
  return IRREGULAR[action] ?? action;
}

/** Selects calls by the name of their action, or by a predicate. */
export type Selector = string | ((call: Call) => boolean);

function matches(selector: Selector, call: Call): boolean {
  return typeof selector === 'string' ? call.action === selector : selector(call);
}

export class CallLog {
  readonly calls: Call[] = [];
  private readonly waiters = new Map<(call: Call) => void, Selector>();

  add(call: Call): void {
    this.calls.push(call);
    for (const [resolve, selector] of this.waiters) {
      if (!matches(selector, call)) continue;
      this.waiters.delete(resolve);
      resolve(call);
    }
  }

  count(selector: Selector): number {
    return this.calls.filter((call) => matches(selector, call)).length;
  }

  async waitFor(selector: Selector): Promise<Call> {
    const arrived = this.calls.find((call) => matches(selector, call));
    return arrived ?? new Promise((resolve) => this.waiters.set(resolve, selector));
  }
}
