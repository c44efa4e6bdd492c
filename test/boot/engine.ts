import { execFile } from 'node:child_process';
import { fileURLToPath } from 'node:url';
import { promisify } from 'node:util';
import { type BootstrapInput, type MachineSpec, Millwright } from '../../client/index.js';
import { generateKey } from '../../sealing/keys.js';
import { emulatorAt, IMAGE, REGION } from '../../testing/aws.js';
import { buildNetwork } from '../../testing/network.js';
import { isolatedEnvironment, localEnvironment } from '../../testing/servers/environment.js';
import { startMoto } from '../../testing/servers/moto.js';
import { startProcess } from '../../testing/servers/process.js';
import { startTemporal } from '../../testing/servers/temporal.js';
import { ensureTools } from '../../testing/servers/tools.js';
import { startGateway } from './gateway.js';

const CLI = fileURLToPath(new URL('../../dist/cli/main.js', import.meta.url));
const SPEC = { instanceType: 'm6i.large', ami: { id: IMAGE } };

export interface LaunchedMachine {
  name: string;
  instanceId: string;
  /** As EC2 holds it. */
  userData: Buffer;
  warnings: string[];
  completeBootstrap: () => Promise<string[]>;
}

export type Engine = Awaited<ReturnType<typeof startEngine>>;

/** Starts Temporal, moto and the built worker. Machines and the worker reach moto through the gateway. */
export async function startEngine() {
  const tools = await ensureTools();
  const [temporal, moto] = await Promise.all([startTemporal(tools), startMoto(tools)]);
  const gateway = await startGateway(moto.endpoint, REGION);
  const sealKey = generateKey();
  const settings = localEnvironment({ temporalAddress: temporal.address, awsEndpoint: gateway.endpoint, sealKey });
  const worker = startProcess(process.execPath, [CLI, 'worker'], { env: isolatedEnvironment(settings) });
  const workerDied = worker.exited.then(() => Promise.reject(new Error(`The worker ended:\n${worker.output()}`)));
  workerDied.catch(() => undefined);

  // The client reads Temporal's settings from here, and a developer's own must not reach it.
  process.env = isolatedEnvironment({ ...settings, AWS_SDK_JS_NODE_VERSION_SUPPORT_WARNING_DISABLED: 'true' });
  const millwright = await Millwright.connect();

  const aws = emulatorAt(moto.endpoint);
  const { subnets } = await buildNetwork(aws);
  const s3Bucket = { name: 'boot-data', presignedURLDuration: '1h' };
  const cluster = { name: 'boot', region: REGION, sshKeyName: '', subnets, s3Bucket };
  let machines = 0;

  // The command line gives up on a queue that no worker serves yet.
  await Promise.race([millwright.listMachines({ cluster }), workerDied]);

  async function userDataOf(InstanceId: string): Promise<Buffer> {
    const { UserData } = await aws.ec2.describeInstanceAttribute({ InstanceId, Attribute: 'userData' });
    return Buffer.from(UserData?.Value ?? '', 'base64');
  }

  async function createMachine(spec: Partial<MachineSpec>, bootstrap: BootstrapInput): Promise<LaunchedMachine> {
    const name = `machine-${++machines}`;
    const creating = millwright.createMachine({ cluster, name, role: 'node', spec: { ...SPEC, ...spec }, bootstrap });
    const { instanceId, warnings } = await Promise.race([creating, workerDied]);

    /** Returns the outcome for each piece of stored data. */
    async function completeBootstrap() {
      const { resources } = await millwright.completeBootstrap({ cluster, name });
      return resources.map(({ outcome }) => outcome);
    }
    return { name, instanceId, userData: await userDataOf(instanceId), warnings, completeBootstrap };
  }

  /** Rejects, with what the command said, unless it exits 0. */
  async function cli(args: string[], input: string) {
    const running = promisify(execFile)(process.execPath, [CLI, ...args], { env: process.env });
    running.child.stdin!.end(input);
    await running;
  }

  async function stop() {
    await millwright.close();
    await worker.kill();
    gateway.close();
    await Promise.all([temporal.kill(), moto.stop()]);
  }

  return { aws, gateway, millwright, cluster, spec: SPEC, createMachine, userDataOf, cli, stop };
}
