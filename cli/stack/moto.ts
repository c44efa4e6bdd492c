import { DUMMY_AWS_SETTINGS, isolatedEnvironment } from './environment.js';
import { answers, freePort, LOOPBACK } from './ports.js';
import { startProcess, type RunningProcess } from './process.js';
import type { Tools } from './tools.js';

export interface MotoOptions {
  port?: number;
}

export interface MotoServer extends Pick<RunningProcess, 'pid' | 'exited' | 'stop'> {
  endpoint: string;
}

/** Starts the AWS emulator on loopback, and returns once it answers. */
export async function startMoto(tools: Pick<Tools, 'moto'>, options: MotoOptions = {}): Promise<MotoServer> {
  const port = await freePort(options.port);
  const endpoint = `http://${LOOPBACK}:${port}`;
  const server = startProcess(tools.moto, ['--host', LOOPBACK, '--port', String(port)], {
    env: isolatedEnvironment({ ...DUMMY_AWS_SETTINGS, MOTO_DISABLE_GLOBAL_CORS: 'true' }),
  });
  await server.waitUntil(() => answers(`${endpoint}/moto-api/`));
  // moto has nothing to save, and Python takes seconds to free a large heap.
  return { endpoint, pid: server.pid, exited: server.exited, stop: server.kill };
}
