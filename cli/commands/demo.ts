import { randomBytes } from 'node:crypto';
import { join } from 'node:path';
import { type Cluster, type InputOf, loadManifests, type Machine, type WorkflowName } from '../../client/index.js';
import { type Emulator, emulatorAt } from '../../testing/aws.js';
import { buildNetwork, type Network } from '../../testing/network.js';
import { bootFrom, type Holdings, observe } from '../../testing/observe.js';
import { withLocalStack } from '../../testing/stack.js';
import { CommandError } from '../exit.js';
import { follow } from '../follow.js';
import { cleanupTable, machineTable, type Results } from '../output/results.js';
import { count, print } from '../output/terminal.js';
import { EXAMPLES } from '../package.js';
import { resultsOf } from '../run.js';
import { type Session, withSession } from '../session.js';

const BOOTSTRAP = 'example-bootstrap';
const CONFIG_BYTES = 300_000;

/** An OpenShift-style install, with each step checked against what the emulator holds. */
export async function demo(): Promise<void> {
  step('Starting Temporal, an AWS emulator and a worker, on this computer only');
  await withLocalStack({}, async ({ awsEndpoint, broken }) => {
    const emulator = emulatorAt(awsEndpoint);
    const network = await buildNetwork(emulator);
    const stop = new AbortController();
    void broken.then((part) => stop.abort(new CommandError('Failed', `${part} stopped unexpectedly.`)));
    await withSession((session) => new Install(session, emulator, network, stop.signal).run());
  });
  print(['', 'The demo passed. `millwright dev` keeps the same stack up, with a web UI, for your own requests.']);
}

class Install {
  constructor(
    private readonly session: Session,
    private readonly emulator: Emulator,
    private readonly network: Network,
    private readonly signal: AbortSignal,
  ) {}

  async run(): Promise<void> {
    const config = largeIgnitionConfig();
    const manifests = await loadManifests([join(EXAMPLES, 'openshift')], {
      cluster: this.network,
      bootstrapFor: { [BOOTSTRAP]: { text: config } },
    });

    const machines = await this.createControlPlane(manifests.createRequest());
    const masters = machines.filter(({ name }) => name !== BOOTSTRAP);
    await this.boot(machines.find(({ name }) => name === BOOTSTRAP)?.instanceId ?? '', config);
    await this.completeBootstrap(manifests.cluster(), machines);
    await this.removeBootstrapMachine(manifests.cluster(), masters);
    await this.destroy(manifests.cluster());
  }

  private async createControlPlane(request: InputOf<'createMachines'>): Promise<Machine[]> {
    step('Creating a bootstrap machine and three masters, from the manifests in examples/openshift');
    const { machines = [] } = await this.execute('createMachines', request);
    confirm(machines.length === 4 && machines.every(({ state }) => state === 'running'), 'all four are running');
    await this.expectHoldings(machines, { buckets: 1, objects: 1 });
    return machines;
  }

  private async boot(instanceId: string, sent: Buffer): Promise<void> {
    step(`Fetching the Ignition config of ${BOOTSTRAP}, as the machine would at boot`);
    const { userData, config } = await bootFrom(this.emulator, instanceId);
    confirm(
      config.equals(sent),
      `${userData.length} bytes of user data lead to the ${config.length} bytes that were sent, and the sha512 matches`,
    );
  }

  private async completeBootstrap(cluster: Cluster, machines: Machine[]): Promise<void> {
    step('Bootstrap is complete: removing the config');
    await this.execute('completeBootstrap', { cluster, name: BOOTSTRAP });
    await this.expectHoldings(machines, { buckets: 1, objects: 0 });
  }

  private async removeBootstrapMachine(cluster: Cluster, masters: Machine[]): Promise<void> {
    step('Deleting the bootstrap machine and the bucket; the masters stay');
    await this.execute('deleteMachine', { cluster, name: BOOTSTRAP });
    await this.execute('deleteBootstrapBucket', { cluster });
    await this.expectHoldings(masters, { buckets: 0, objects: 0 });
  }

  private async destroy(cluster: Cluster): Promise<void> {
    step('Deleting the cluster');
    await this.execute('deleteCluster', { cluster });
    const holdings = await this.expectHoldings([], { buckets: 0, objects: 0 });
    confirm(Object.values(holdings).flat().length === 0, 'nothing is left');
  }

  private async execute<W extends WorkflowName>(workflow: W, request: InputOf<W>): Promise<Results> {
    const operation = await this.session.millwright.start(workflow, request);
    const results = resultsOf(await follow(this.session, [operation], this.signal));
    const lines = [...machineTable(results.machines ?? []), ...cleanupTable(results.resources ?? [])];
    print(lines.map((line) => `  ${line}`));
    return results;
  }

  /** Exactly these machines exist, each in every target group. */
  private async expectHoldings(machines: Machine[], stored: { buckets: number; objects: number }): Promise<Holdings> {
    const holdings = await observe(this.emulator, this.network);
    const ids = machines.map(({ instanceId }) => instanceId);
    const targets = this.network.controlPlaneTargetGroups.flatMap(() => ids);
    const counts = Object.entries(holdings).map(([kind, held]) => count(held.length, kind.slice(0, -1)));
    confirm(
      isSameList(holdings.instances, ids) &&
        isSameList(holdings.targets, targets) &&
        holdings.buckets.length === stored.buckets &&
        holdings.objects.length === stored.objects,
      `AWS holds ${counts.join(', ')}`,
    );
    return holdings;
  }
}

function step(title: string): void {
  print(['', title], 'bold');
}

function confirm(isSo: boolean, claim: string): void {
  if (!isSo) throw new CommandError('Failed', `This check failed: ${claim}.`);
  print(`  ok: ${claim}`, 'green');
}

function isSameList(a: string[], b: string[]): boolean {
  return a.toSorted().join() === b.toSorted().join();
}

/** As large as OpenShift's, and random so that compression cannot bring it under EC2's limit for user data. */
function largeIgnitionConfig(): Buffer {
  const source = `data:;base64,${randomBytes((CONFIG_BYTES / 4) * 3).toString('base64')}`;
  const files = [{ path: '/opt/openshift/assets.tar', mode: 0o600, contents: { source } }];
  return Buffer.from(JSON.stringify({ ignition: { version: '3.2.0' }, storage: { files } }));
}
