import { randomUUID } from 'node:crypto';
import { createServer } from 'node:http';
import type { Role } from './gateway.js';
import { listen } from './server.js';

const ROLES = '/latest/meta-data/iam/security-credentials/';

export interface MetadataService {
  endpoint: string;
  /** The status of each answer so far. */
  statuses: number[];
  close: () => void;
}

/** One instance's metadata service, with IMDSv2 required. Its role appears after `lateBy` requests for it. */
export async function startMetadataService({ credentials }: Role, lateBy = 0): Promise<MetadataService> {
  const token = randomUUID();
  const statuses: number[] = [];

  const server = createServer(({ method, url, headers }, response) => {
    function answer(): [number, string?] {
      if (method === 'PUT' && url === '/latest/api/token') {
        return headers['x-aws-ec2-metadata-token-ttl-seconds'] ? [200, token] : [400];
      }
      if (headers['x-aws-ec2-metadata-token'] !== token) return [401];
      if (url === ROLES) return lateBy-- > 0 ? [404] : [200, 'nodes'];
      if (url !== `${ROLES}nodes`) return [404];
      const { accessKeyId, secretAccessKey, sessionToken } = credentials;
      return [
        200,
        JSON.stringify({
          Code: 'Success',
          AccessKeyId: accessKeyId,
          SecretAccessKey: secretAccessKey,
          Token: sessionToken,
        }),
      ];
    }

    const [status, body] = answer();
    statuses.push(status);
    response.writeHead(status).end(body);
  });

  const { address, close } = await listen(server);
  return { endpoint: `http://${address}`, statuses, close };
}
