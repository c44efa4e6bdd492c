import { randomBytes } from 'node:crypto';
import { createServer, type IncomingMessage, request as send, type ServerResponse } from 'node:http';
import { buffer } from 'node:stream/consumers';
import { Hash } from '@smithy/core/serde';
import { SignatureV4 } from '@smithy/signature-v4';
import { listen } from './server.js';

/** What CAPA's node policies allow: these actions, on names with these prefixes. */
const NODE_POLICY: Record<string, { service: string; prefix: string }> = {
  'secretsmanager.GetSecretValue': { service: 'secretsmanager', prefix: 'aws.cluster.x-k8s.io/' },
  'secretsmanager.DeleteSecret': { service: 'secretsmanager', prefix: 'aws.cluster.x-k8s.io/' },
  'AmazonSSM.GetParameter': { service: 'ssm', prefix: '/cluster.x-k8s.io/' },
  'AmazonSSM.DeleteParameter': { service: 'ssm', prefix: '/cluster.x-k8s.io/' },
};

/** An AWS error code, or a connection that drops. */
export type Fault = 'ThrottlingException' | 'AccessDeniedException' | 'InternalServiceError' | 'reset';

/** One instance's role, and the calls that were made as it. */
export interface Role {
  credentials: { accessKeyId: string; secretAccessKey: string; sessionToken: string };
  calls: { action: string; refusal?: string; proxied: boolean }[];
  fault?: (action: string) => Fault | undefined;
}

export interface Gateway {
  endpoint: string;
  newRole: () => Role;
  close: () => void;
}

/**
 * Stands in front of moto, which checks neither signatures nor policies, and checks both for calls made as a role.
 * It also takes requests as an HTTP proxy does, and sends those to moto too.
 */
export async function startGateway(motoEndpoint: string, region: string): Promise<Gateway> {
  const roles = new Map<string, Role>();

  async function handle(request: IncomingMessage, response: ServerResponse) {
    const body = await buffer(request);
    const path = request.url!.replace(/^http:\/\/[^/]+/, '');
    const role = roles.get(/Credential=(\w+)/.exec(request.headers.authorization ?? '')?.[1] ?? '');
    if (role) {
      const action = String(request.headers['x-amz-target']).split('.')[1] ?? '';
      const refusal = (await authorize(request, path, body, role, region)) ?? role.fault?.(action);
      role.calls.push({ action, refusal, proxied: path !== request.url });
      if (refusal === 'reset') return response.destroy();
      if (refusal)
        return response
          .writeHead(refusal === 'InternalServiceError' ? 500 : 400)
          .end(JSON.stringify({ __type: refusal }));
    }
    return send(motoEndpoint, { path, method: request.method, headers: request.headers, agent: false }, (reply) =>
      reply.pipe(response.writeHead(reply.statusCode!, reply.headers)),
    )
      .on('error', () => response.destroy())
      .end(body);
  }

  function newRole(): Role {
    const credentials = {
      accessKeyId: `ASIA${randomBytes(8).toString('hex').toUpperCase()}`,
      secretAccessKey: randomBytes(30).toString('base64'),
      sessionToken: randomBytes(100).toString('base64'),
    };
    const role = { credentials, calls: [] };
    roles.set(credentials.accessKeyId, role);
    return role;
  }

  const { address, close } = await listen(
    createServer((request, response) => void handle(request, response).catch(() => response.destroy())),
  );
  return { endpoint: `http://${address}`, newRole, close };
}

/** Returns the error that AWS would give, if any. The AWS SDK's own signer says what the signature should be. */
async function authorize(request: IncomingMessage, path: string, body: Buffer, role: Role, region: string) {
  const header = (name: string) => String(request.headers[name]);
  const allowed = NODE_POLICY[header('x-amz-target')];
  const { SecretId, Name } = JSON.parse(body.toString());
  if (!allowed || !String(SecretId ?? Name).startsWith(allowed.prefix)) return 'AccessDeniedException';
  if (header('x-amz-security-token') !== role.credentials.sessionToken) return 'UnrecognizedClientException';

  const signingDate = new Date(header('x-amz-date').replace(/(....)(..)(..T..)(..)(..Z)/, '$1-$2-$3:$4:$5'));
  const signer = new SignatureV4({
    credentials: role.credentials,
    region,
    service: allowed.service,
    sha256: Hash.bind(null, 'sha256'),
    applyChecksum: false,
  });
  const headers = Object.fromEntries(['host', 'content-type', 'x-amz-target'].map((name) => [name, header(name)]));
  const signed = await signer.sign(
    { method: request.method!, protocol: 'http:', hostname: header('host'), path, headers, body },
    { signingDate },
  );
  const recent = Math.abs(Date.now() - signingDate.getTime()) < 60_000;
  return recent && signed.headers.authorization === header('authorization') ? undefined : 'InvalidSignatureException';
}
