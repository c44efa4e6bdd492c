import { randomBytes } from 'node:crypto';
import { join } from 'node:path';
import { type Cluster, type InputOf, loadManifests, type Machine, type WorkflowName } from '../../client/index.js';
import { bootFrom } from '../../testing/ignition.js';
import type { Holding, Stack } from '../../testing/index.js';
import { CommandError } from '../exit.js';
import { follow } from '../follow.js';
import { withLocalStack } from '../local-stack.js';
import { cleanupTable, machineTable, type Results } from '../output/results.js';
import { count, print } from '../output/terminal.js';
import { EXAMPLES } from '../package.js';
import { resultsOf } from '../run.js';

const BOOTSTRAP = 'example-bootstrap';
const CONFIG_BYTES = 300_000;

/** An OpenShift-style install, with each step checked against what the emulator holds. */
export async function demo(): Promise<void> {
  step('Starting Temporal, an AWS emulator and a worker, on this computer only');
  await withLocalStack({}, async (stack) => {
    const stop = new AbortController();
    void stack.ended.then((part) => stop.abort(new CommandError('Failed', `${part} stopped unexpectedly.`)));
    await new Install(stack, stop.signal).run();
  });
  print(['', 'The demo passed. `millwright dev` keeps the same stack up, with a web UI, for your own requests.']);
}

class Install {
  constructor(
    private readonly stack: Stack,
    private readonly signal: AbortSignal,
  ) {}

  async run(): Promise<void> {
    const config = largeIgnitionConfig();
    const manifests = await loadManifests([join(EXAMPLES, 'openshift')], {
      cluster: this.stack.network,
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
    const { userData, config } = await bootFrom(this.stack, instanceId);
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
    confirm(holdings.length === 0, 'nothing is left');
  }

  private async execute<W extends WorkflowName>(workflow: W, request: InputOf<W>): Promise<Results> {
    const { millwright, temporal: client } = this.stack;
    const operation = await millwright.start(workflow, request);
    const results = resultsOf(await follow({ client, millwright }, [operation], this.signal));
    const lines = [...machineTable(results.machines ?? []), ...cleanupTable(results.resources ?? [])];
    print(lines.map((line) => `  ${line}`));
    return results;
  }

  /** Exactly these machines exist, each in every target group. */
  private async expectHoldings(machines: Machine[], stored: { buckets: number; objects: number }): Promise<Holding[]> {
    const holdings = await this.stack.holdings();
    const held = (wanted: string): string[] => holdings.filter(({ kind }) => kind === wanted).map(({ id }) => id);
    const ids = machines.map(({ instanceId }) => instanceId);
    const targets = this.stack.network.controlPlaneTargetGroups.flatMap(({ arn }) => ids.map((id) => `${arn} ${id}`));
    const counts = ['instance', 'target', 'bucket', 'object'].map((kind) => count(held(kind).length, kind));
    confirm(
      isSameList(held('instance'), ids) &&
        isSameList(held('target'), targets) &&
        held('bucket').length === stored.buckets &&
        held('object').length === stored.objects,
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
