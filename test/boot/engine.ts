import { fileURLToPath } from 'node:url';
import {
  CreateSubnetCommand,
  CreateVpcCommand,
  DescribeImagesCommand,
  DescribeInstanceAttributeCommand,
  EC2Client,
} from '@aws-sdk/client-ec2';
import { S3Client } from '@aws-sdk/client-s3';
import { SecretsManagerClient } from '@aws-sdk/client-secrets-manager';
import { SSMClient } from '@aws-sdk/client-ssm';
import { type BootstrapInput, type Cluster, type MachineSpec, Millwright } from '../../client/index.js';
import { generateKey } from '../../sealing/keys.js';
import { isolatedEnvironment, localEnvironment } from '../../testing/servers/environment.js';
import { startMoto } from '../../testing/servers/moto.js';
import { startProcess } from '../../testing/servers/process.js';
import { startTemporal } from '../../testing/servers/temporal.js';
import { findTools } from '../../testing/servers/tools.js';
import { startGateway } from './gateway.js';

const CLI = fileURLToPath(new URL('../../dist/cli/main.js', import.meta.url));
const REGION = 'eu-west-1';

export interface LaunchedMachine {
  name: string;
  instanceId: string;
  /** As EC2 holds it. */
  userData: Buffer;
  warnings: string[];
  completeBootstrap: () => Promise<string[]>;
}

export type Engine = Awaited<ReturnType<typeof startEngine>>;

/** Starts Temporal, moto and the built worker, as an installer's tests would. */
export async function startEngine() {
  const tools = await findTools();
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

  const config = { region: REGION, endpoint: moto.endpoint };
  const aws = {
    ec2: new EC2Client(config),
    s3: new S3Client({ ...config, forcePathStyle: true }),
    secrets: new SecretsManagerClient(config),
    ssm: new SSMClient(config),
  };
  const { cluster, imageId } = await prepareAccount(aws.ec2);
  let machines = 0;

  async function createMachine(spec: Partial<MachineSpec>, bootstrap: BootstrapInput): Promise<LaunchedMachine> {
    const name = `machine-${++machines}`;
    const fullSpec = { instanceType: 'm6i.large', ami: { id: imageId }, ...spec };
    const creating = millwright.createMachine({ cluster, name, role: 'node', spec: fullSpec, bootstrap });
    const { instanceId, warnings } = await Promise.race([creating, workerDied]);
    const { UserData } = await aws.ec2.send(
      new DescribeInstanceAttributeCommand({ InstanceId: instanceId, Attribute: 'userData' }),
    );

    /** Returns the outcome for each piece of stored data. */
    async function completeBootstrap() {
      const { resources } = await millwright.completeBootstrap({ cluster, name });
      return resources.map(({ outcome }) => outcome);
    }
    return { name, instanceId, userData: Buffer.from(UserData?.Value ?? '', 'base64'), warnings, completeBootstrap };
  }

  async function stop() {
    await millwright.close();
    await worker.kill();
    gateway.close();
    await Promise.all([temporal.kill(), moto.stop()]);
  }

  return { aws, gateway, createMachine, stop };
}

async function prepareAccount(ec2: EC2Client): Promise<{ cluster: Cluster; imageId?: string }> {
  const { Vpc } = await ec2.send(new CreateVpcCommand({ CidrBlock: '10.0.0.0/16' }));
  const { Subnet } = await ec2.send(new CreateSubnetCommand({ VpcId: Vpc?.VpcId, CidrBlock: '10.0.0.0/20' }));
  const { Images } = await ec2.send(
    new DescribeImagesCommand({ Filters: [{ Name: 'architecture', Values: ['x86_64'] }] }),
  );
  const cluster = {
    name: 'boot',
    region: REGION,
    sshKeyName: '',
    subnets: [{ id: Subnet!.SubnetId! }],
    s3Bucket: { name: 'boot-data', presignedURLDuration: '1h' },
  };
  return { cluster, imageId: Images?.[0]?.ImageId };
}
