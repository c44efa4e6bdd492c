import { randomBytes } from 'node:crypto';
import { join } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { type Cluster, type InputOf, loadManifests } from '../../client/index.js';
import { bootFrom } from '../../testing/ignition.js';
import type { Launch } from '../../testing/index.js';
import { show, Stage, step, verify } from '../demo-stage.js';
import { planLines } from '../output/plan.js';
import { machineTable, poolTable } from '../output/results.js';
import { count, print } from '../output/terminal.js';
import { COMMAND, EXAMPLES, withLocalStack } from './dev.js';

/** The life of an OpenShift-style cluster, with each step checked against what the emulator holds. */
export async function demo(): Promise<void> {
  step('Starting Temporal, an AWS emulator and a worker, on this computer only');
  await withLocalStack({}, async (stack) => {
    const stage = new Stage(stack);
    const masters = await install(stage);
    await rollControlPlane(stage, masters);
    await runPool(stage, masters.cluster);
    await destroy(stage, masters.cluster);
  });
  print([
    '',
    'The demo passed. This keeps the same stack up, with a web UI, for your own requests:',
    `  ${COMMAND} dev`,
  ]);
}

const BOOTSTRAP = 'example-bootstrap';
const CONFIG_BYTES = 300_000;

/** Returns the request for the masters, which are all that stays. */
async function install(stage: Stage): Promise<InputOf<'createMachines'>> {
  const sent = largeIgnitionConfig();
  const manifests = await loadManifests([join(EXAMPLES, 'openshift')], {
    cluster: stage.stack.network,
    bootstrapFor: { [BOOTSTRAP]: { text: sent } },
  });
  const request = manifests.createRequest();
  const { cluster } = request;
  const isMaster = ({ name }: { name: string }): boolean => name !== BOOTSTRAP;

  step('Creating a bootstrap machine and three masters, from the manifests in examples/openshift');
  const { machines } = await stage.execute('createMachines', request);
  show(machineTable(machines));
  verify(machines.length === 4 && machines.every(({ state }) => state === 'running'), 'all four are running');
  await stage.expectHoldings(machines, { buckets: 1, objects: 1 });

  step(`Fetching the Ignition config of ${BOOTSTRAP}, as the machine would at boot`);
  const { userData, config } = await bootFrom(stage.stack, machines.find((one) => !isMaster(one))?.instanceId ?? '');
  verify(
    config.equals(sent),
    `${userData.length} bytes of user data lead to the ${config.length} bytes that were sent, and the sha512 matches`,
  );

  step('Bootstrap is complete: removing the config');
  await stage.execute('completeBootstrap', { cluster, name: BOOTSTRAP });
  await stage.expectHoldings(machines, { buckets: 1, objects: 0 });

  step('Deleting the bootstrap machine and the bucket; the masters stay');
  await stage.execute('deleteMachine', { cluster, name: BOOTSTRAP });
  await stage.execute('deleteBootstrapBucket', { cluster });
  await stage.expectHoldings(machines.filter(isMaster), { buckets: 0, objects: 0 });
  return { cluster, machines: request.machines.filter(isMaster) };
}

async function destroy(stage: Stage, cluster: Cluster): Promise<void> {
  step('Deleting the cluster');
  await stage.execute('deleteCluster', { cluster });
  verify((await stage.stack.holdings()).length === 0, 'nothing is left');
}

/** As large as OpenShift's, and random so that compression cannot bring it under EC2's limit for user data. */
function largeIgnitionConfig(): Buffer {
  const source = `data:;base64,${randomBytes((CONFIG_BYTES / 4) * 3).toString('base64')}`;
  const files = [{ path: '/opt/openshift/assets.tar', mode: 0o600, contents: { source } }];
  return Buffer.from(JSON.stringify({ ignition: { version: '3.2.0' }, storage: { files } }));
}

const LARGER_TYPE = 'm6i.2xlarge';
const NODE_TYPE = 'm6i.large';
const NODES = 30;
const HEALING_PATIENCE_MS = 120_000;

async function rollControlPlane(stage: Stage, { cluster, machines }: InputOf<'createMachines'>): Promise<void> {
  const { proxy } = stage.stack;
  const larger = machines.map((machine) => ({ ...machine, spec: { ...machine.spec, instanceType: LARGER_TYPE } }));
  // The emulator's instances run no etcd for a hook to look after.
  const desired = { cluster, machines: larger, allowReplace: true, rollout: { hooks: false as const } };

  step('Planning larger masters');
  const { writes } = proxy;
  const { changes } = await stage.execute('planCluster', desired);
  show(planLines(changes));
  verify(changes.filter(({ action }) => action === 'replace').length === 3, 'all three are to be replaced');
  verify(proxy.writes === writes, 'the plan changed nothing in AWS');

  step('Rolling the control plane');
  const startedAt = Date.now();
  const rolled = await stage.execute('applyCluster', { ...desired, approved: changes.flatMap(({ id }) => id ?? []) });
  show(machineTable(rolled.machines));
  const counts = liveCountsSince(startedAt, proxy.launches);
  verify(Math.min(...counts) === 3 && Math.max(...counts) === 4, 'AWS never had fewer than 3 masters, or more than 4');
  verify(running(stage, LARGER_TYPE).length === 3, `all three are now ${LARGER_TYPE}`);
  await stage.expectHoldings(rolled.machines, { buckets: 0, objects: 0 });
}

async function runPool(stage: Stage, cluster: Cluster): Promise<void> {
  const { proxy, faults, spec } = stage.stack;
  const pool = {
    name: 'nodes',
    replicas: NODES,
    spec: spec({ instanceType: NODE_TYPE, spotMarketOptions: {} }),
    bootstrap: { format: 'cloud-init' as const, text: '#cloud-config\nruncmd: [uptime]\n' },
    heal: { every: '1s' },
  };

  step(`Adding a pool of ${NODES} spot nodes`);
  const callsBefore = proxy.count('RunInstances');
  const { pools = [] } = await stage.execute('applyCluster', { cluster, pools: [pool] });
  show(poolTable(pools));
  const members = running(stage, NODE_TYPE);
  const zones = [...new Set(members.map(({ zone }) => zone))];
  const isEven = zones.every((one) => members.filter(({ zone }) => zone === one).length === NODES / 3);
  const calls = count(proxy.count('RunInstances') - callsBefore, 'launch call');
  verify(members.length === NODES && isEven, `AWS runs ${NODES / 3} in each of three zones, from ${calls}`);

  step('EC2 takes a spot node back');
  await faults.interrupt(members[0]?.instanceId ?? '');
  const deadline = Date.now() + HEALING_PATIENCE_MS;
  while (running(stage, NODE_TYPE).length < NODES && Date.now() < deadline) {
    stage.signal.throwIfAborted();
    await sleep(100);
  }
  verify(running(stage, NODE_TYPE).length === NODES, `the pool launched another, and has ${NODES} again`);
}

function running({ stack }: Stage, type: string): Launch[] {
  return stack.proxy.launches.filter(({ instanceType, state }) => instanceType === type && state === 'running');
}

/** How many instances there were after each launch and each termination. */
function liveCountsSince(since: number, launches: Launch[]): number[] {
  const moments = launches.flatMap(({ launchedAt, terminatedAt = 0 }) => [launchedAt, terminatedAt]);
  const liveAt = (at: number): number =>
    launches.filter(({ launchedAt, terminatedAt = Infinity }) => launchedAt <= at && at < terminatedAt).length;
  return moments.filter((at) => at >= since).map(liveAt);
}
