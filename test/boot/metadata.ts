import { randomUUID } from 'node:crypto';
import { createServer } from 'node:http';
import type { Role } from './gateway.js';
import { listen } from './server.js';

export interface Instance {
  instanceId: string;
  userData: Buffer;
  role: Role;
  /** The role appears after this many requests for it. */
  roleLateBy?: number;
}

export interface MetadataService {
  endpoint: string;
  /** The status of each answer about the role so far. cloud-init itself never asks for that. */
  roleStatuses: number[];
  close: () => void;
}

export const ZONE = 'us-east-1a';
const ROLES = 'meta-data/iam/security-credentials/';

function documents({ instanceId, userData, role: { credentials } }: Instance): Record<string, string | Buffer> {
  return {
    'user-data': userData,
    'meta-data/instance-id': instanceId,
    'meta-data/ami-launch-index': '0',
    'meta-data/local-hostname': 'ip-10-0-0-7',
    'meta-data/placement/availability-zone': ZONE,
    [`${ROLES}nodes`]: JSON.stringify({
      Code: 'Success',
      AccessKeyId: credentials.accessKeyId,
      SecretAccessKey: credentials.secretAccessKey,
      Token: credentials.sessionToken,
    }),
    'dynamic/instance-identity/document': JSON.stringify({ instanceId, availabilityZone: ZONE }),
  };
}

/** A folder's entries, one a line. Those that are folders end in a slash. */
function listing(paths: string[], folder: string): string | undefined {
  const below = paths.filter((path) => path.startsWith(folder)).map((path) => path.slice(folder.length));
  return [...new Set(below.map((path) => path.replace(/\/.*/, '/')))].join('\n') || undefined;
}

/** One instance's metadata service, with IMDSv2 required. */
export async function startMetadataService(instance: Instance): Promise<MetadataService> {
  const token = randomUUID();
  const held = documents(instance);
  const roleStatuses: number[] = [];
  let lateBy = instance.roleLateBy ?? 0;

  const server = createServer(({ method, url = '', headers }, response) => {
    const path = url.replace(/^\/(latest|\d{4}-\d\d-\d\d)\//, '');

    function answer(): [number, (string | Buffer)?] {
      if (method === 'PUT' && path === 'api/token') {
        return headers['x-aws-ec2-metadata-token-ttl-seconds'] ? [200, token] : [400];
      }
      if (headers['x-aws-ec2-metadata-token'] !== token) return [401];
      if (path === ROLES && lateBy-- > 0) return [404];
      const body = held[path] ?? listing(Object.keys(held), path.replace(/\/?$/, '/'));
      return body === undefined ? [404] : [200, body];
    }

    const [status, body] = answer();
    if (path.startsWith(ROLES)) roleStatuses.push(status);
    response.writeHead(status).end(body);
  });

  const { address, close } = await listen(server);
  return { endpoint: `http://${address}`, roleStatuses, close };
}
