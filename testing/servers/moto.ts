import { DUMMY_AWS_SETTINGS, isolatedEnvironment } from './environment.js';
import { answers, freePort, LOOPBACK } from './ports.js';
import { type RunningProcess, startProcess } from './process.js';
import type { Tools } from './tools.js';

/** moto picks the service from the credential's scope, and checks no signature. */
const ROUTED_TO_EC2 = { authorization: 'AWS4-HMAC-SHA256 Credential=local/0/us-east-1/ec2/aws4_request, Signature=0' };

interface MotoServer extends Pick<RunningProcess, 'pid' | 'exited' | 'stop'> {
  endpoint: string;
}

/** Starts the AWS emulator on loopback, and returns once it answers. */
export async function startMoto(tools: Pick<Tools, 'moto'>): Promise<MotoServer> {
  const port = await freePort();
  const endpoint = `http://${LOOPBACK}:${port}`;
  const server = startProcess(tools.moto, ['--host', LOOPBACK, '--port', String(port)], {
    env: isolatedEnvironment({ ...DUMMY_AWS_SETTINGS, MOTO_DISABLE_GLOBAL_CORS: 'true' }),
  });
  // moto takes seconds to load EC2 on its first call, so that call is made here and not during a test.
  await server.waitUntil(() => answers(`${endpoint}/?Action=DescribeVpcs&Version=2016-11-15`, ROUTED_TO_EC2));
  // moto has nothing to save, and Python takes seconds to free a large heap.
  return { endpoint, pid: server.pid, exited: server.exited, stop: server.kill };
}
