import type { IncomingHttpHeaders } from 'node:http';
import { XMLBuilder, XMLParser } from 'fast-xml-parser';

export interface Reply {
  status: number;
  headers: IncomingHttpHeaders;
  body: Buffer | string;
}

/** An AWS error. Thrown anywhere in the proxy, it becomes an error reply in the called service's format. */
export class Refusal extends Error {
  constructor(
    readonly code: string,
    message = `The proxy answered ${code}`,
    readonly status = usualStatus(code),
  ) {
    super(message);
  }
}

function usualStatus(code: string): number {
  if (/^(Insufficient\w*Capacity|Internal\w+)$/.test(code)) return 500;
  if (/^(RequestLimitExceeded|SlowDown|(Service)?Unavailable)$/.test(code)) return 503;
  if (code === 'AuthFailure') return 401;
  if (/^(AccessDenied|UnauthorizedOperation|InvalidClientTokenId|InvalidAccessKeyId)$/.test(code)) return 403;
  if (/^(NoSuch\w+|NotFound)$/.test(code)) return 404;
  if (/^(OperationAborted|Bucket(Already\w+|NotEmpty))$/.test(code)) return 409;
  return 400;
}

const QUERY_CODES = {
  '500': 'InternalFailure',
  throttle: 'Throttling',
  denied: 'AccessDenied',
  expired: 'ExpiredToken',
  'unknown-key': 'InvalidClientTokenId',
};
const JSON_CODES = {
  throttle: 'ThrottlingException',
  denied: 'AccessDeniedException',
  expired: 'ExpiredTokenException',
  'unknown-key': 'UnrecognizedClientException',
};

const CODES: Record<string, typeof QUERY_CODES> = {
  ec2: {
    '500': 'InternalError',
    throttle: 'RequestLimitExceeded',
    denied: 'UnauthorizedOperation',
    expired: 'RequestExpired',
    'unknown-key': 'AuthFailure',
  },
  s3: { ...QUERY_CODES, '500': 'InternalError', throttle: 'SlowDown', 'unknown-key': 'InvalidAccessKeyId' },
  secretsmanager: { ...JSON_CODES, '500': 'InternalServiceError' },
  ssm: { ...JSON_CODES, '500': 'InternalServerError' },
};

export type CommonError = keyof typeof QUERY_CODES;

export function commonRefusal(service: string, kind: CommonError): Refusal {
  return new Refusal((CODES[service] ?? QUERY_CODES)[kind]);
}

export function errorReply(service: string, { code, message, status }: Refusal): Reply {
  if (service === 'secretsmanager' || service === 'ssm') {
    const body = JSON.stringify({ __type: code, message });
    return { status, headers: { 'content-type': 'application/x-amz-json-1.1' }, body };
  }
  const error = { Error: { Code: code, Message: message } };
  if (service === 's3') return xmlReply(error, status);
  return xmlReply(service === 'ec2' ? { Response: { Errors: error } } : { ErrorResponse: error }, status);
}

export function errorCodeOf({ status, body }: Reply): string | undefined {
  return status < 400 ? undefined : /(?:<Code>|"__type": ?")([^<"]+)/.exec(body.toString())?.[1];
}

// eslint-disable-next-line @typescript-eslint/no-deprecated -- The same class, which now also has a package of its own.
const builder = new XMLBuilder();
const parser = new XMLParser({
  ignoreDeclaration: true,
  parseTagValue: false,
  trimValues: false,
  isArray: (name) => name === 'item' || name === 'member',
});

export function xmlReply(document: object, status = 200): Reply {
  return { status, headers: { 'content-type': 'text/xml' }, body: builder.build(document) };
}

interface ErrorXml {
  Error?: { Message: string };
  Errors?: ErrorXml;
}

/** The content of the reply's root element. Throws if the reply is an error. */
export function resultOf(reply: Reply): unknown {
  const text = reply.body.toString();
  const result = Object.values(parser.parse(text) as Record<string, unknown>).find((node) => typeof node === 'object');
  if (reply.status < 400) return result;
  const { Errors = result as ErrorXml | undefined } = (result ?? {}) as ErrorXml;
  throw new Refusal(errorCodeOf(reply) ?? 'InternalError', Errors?.Error?.Message ?? text, reply.status);
}
