import { say } from '../cli/output/terminal.js';
import { withSession } from '../cli/session.js';
import { hasSeenWorker } from '../cli/workers.js';
import { generateKey } from '../sealing/keys.js';
import { isolatedEnvironment, localEnvironment } from './servers/environment.js';
import { startMoto } from './servers/moto.js';
import { startProcess } from './servers/process.js';
import { startTemporal } from './servers/temporal.js';
import { findTools } from './servers/tools.js';

export interface StackOptions {
  ui?: boolean;
  port?: number;
  uiPort?: number;
  awsPort?: number;
  onWorkerOutput?: (text: string) => void;
}

export interface LocalStack {
  uiUrl?: string;
  awsEndpoint: string;
  settings: Record<string, string>;
  /** Resolves with the name of the first part to end. */
  broken: Promise<string>;
}

interface Part {
  exited: Promise<unknown>;
  stop(): Promise<unknown>;
}

/**
 * Runs `work` with Temporal, the emulator and a worker up, and stops them afterwards.
 * It replaces this process's own environment, so that no client made from here on can find a real account or server.
 */
export async function withLocalStack<T>(options: StackOptions, work: (stack: LocalStack) => Promise<T>): Promise<T> {
  const tools = await findTools({ log: say });
  const parts = new Map<string, Part>();
  const track = <P extends Part>(name: string, part: P): P => {
    parts.set(name, part);
    return part;
  };
  const starting = [
    startTemporal(tools, options).then((server) => track('Temporal', server)),
    startMoto(tools, { port: options.awsPort }).then((server) => track('The emulator', server)),
  ] as const;

  try {
    const [temporal, moto] = await Promise.all(starting);
    const awsEndpoint = moto.endpoint;
    const settings = localEnvironment({ temporalAddress: temporal.address, awsEndpoint, sealKey: generateKey() });
    replaceEnvironment(isolatedEnvironment(settings));

    const thisProgram = [...process.execArgv, ...process.argv.slice(1, 2)];
    const onOutput = options.onWorkerOutput;
    const worker = track('The worker', startProcess(process.execPath, [...thisProgram, 'worker'], { onOutput }));
    await withSession((session) => worker.waitUntil(() => hasSeenWorker(session, 0)));

    const broken = Promise.race([...parts].map(([name, { exited }]) => exited.then(() => name)));
    return await work({ uiUrl: temporal.uiUrl, awsEndpoint, settings, broken });
  } finally {
    await Promise.allSettled(starting);
    // The worker goes first, while it still has a server to take its leave of.
    for (const part of [...parts.values()].reverse()) await part.stop();
  }
}

function replaceEnvironment(environment: NodeJS.ProcessEnv): void {
  for (const name of Object.keys(process.env)) if (!(name in environment)) Reflect.deleteProperty(process.env, name);
  Object.assign(process.env, environment);
}
