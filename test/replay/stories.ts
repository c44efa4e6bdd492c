import { HOOK_NAMES } from '../../contract/core/workflows.js';
import { STAMP } from '../../model/migration.js';
import { launchForeign } from '../support/account.js';
import { startControlPlane } from '../support/control-plane.js';
import { masters, pool } from '../support/fleets.js';
import { KUBEADM_SUCCEEDED, kubeadmCluster, kubeadmMaster } from '../support/kubeadm-machines.js';
import { machine, request } from '../support/requests.js';
import type { Rig } from '../support/rig.js';
import { failureOf, FOR_EVER, until, untilProgress } from '../support/waiting.js';
import * as failedChanges from './failed-changes.js';

const EXTRAS = { publicIP: true, elasticIpPool: {}, tenancy: 'host', dynamicHostAllocation: {} };
const NO_CAPACITY = { error: 'InsufficientInstanceCapacity', status: 500 };

const STORIES = {
  wholeLife,
  refusals,
  interruptions,
  batches,
  changes,
  pools,
  throughHooks,
  withKubeadm,
  saved,
  watched,
  heldUp,
  moved,
  operating,
  ...failedChanges,
  leftOpen,
};

/** Takes every workflow through success, rollback and cancel, and leaves some of them open. */
export async function playStories(rig: Rig): Promise<void> {
  for (const story of Object.values(STORIES)) {
    await rig.proxy.reset();
    await story(rig, rig.cluster({ controlPlaneTargetGroups: rig.network.controlPlaneTargetGroups }));
  }
}

async function wholeLife({ millwright, aws, proxy }: Rig, cluster) {
  const full = request(cluster, { role: 'control-plane', spec: EXTRAS });
  await millwright.createMachine(full);
  await millwright.createMachine(full);
  await millwright.completeBootstrap({ cluster, name: 'm0' });
  await millwright.createMachine(
    request(cluster, { name: 'brief', store: 'secrets-manager', bootstrap: { ttl: '1s' } }),
  );
  await proxy.waitFor('DeleteSecret');
  await millwright.createMachine({
    cluster,
    name: 'old',
    role: 'node',
    adopt: true,
    spec: { instanceID: await launchForeign(aws) },
  });
  await millwright.listMachines({ cluster });
  await millwright.deleteMachine({ cluster, name: 'm0', timeouts: { drain: '100ms' } });
  await millwright.deleteBootstrapBucket({ cluster });
  await millwright.createMachine(request(cluster, { name: 'node', store: 'ignition-inline' }));
  await millwright.deleteCluster({ cluster });
}

async function refusals({ millwright, proxy, startRaw }: Rig, cluster) {
  await failureOf((await startRaw('createMachine', {})).result());
  proxy.inject({ action: 'PutBucketTagging', fault: 'denied' });
  await failureOf(millwright.createMachine(request(cluster)));

  const full = proxy.inject({ action: 'RunInstances', times: Infinity, fault: NO_CAPACITY });
  const fallbacks = [{ instanceType: 'm5.xlarge' }];
  await failureOf(
    millwright.createMachine(request(cluster, { spec: EXTRAS, fallbacks, timeouts: { capacity: '1s' } })),
  );
  full.remove();

  await millwright.createMachine(request(cluster));
  await failureOf(millwright.createMachine(request(cluster, { role: 'control-plane' })));
  proxy.inject({ action: 'DeleteObject', fault: 'denied' });
  await failureOf(millwright.deleteMachine({ cluster, name: 'm0' }));
  await millwright.auditCluster({ cluster, fix: true });
}

async function interruptions({ millwright, proxy, temporal }: Rig, cluster) {
  proxy.configure({ pendingMs: FOR_EVER });
  const ways = [
    (create) => create.cancel(),
    () => millwright.deleteMachine({ cluster, name: 'm0' }),
    (create) => temporal.workflow.getHandle(create.workflowId).terminate(),
  ];
  for (const interrupt of ways) {
    const create = await millwright.start('createMachine', request(cluster));
    await untilProgress(create, /^starting/);
    await interrupt(create);
    await failureOf(create.result());
  }
  proxy.configure({ pendingMs: 0 });
  await millwright.createMachine(request(cluster));

  const lost = proxy.inject({ action: 'RunInstances', times: Infinity, fault: 'lose-reply' });
  proxy.configure({ lagMs: 800 });
  await millwright.start('createMachine', request(cluster, { name: 'lost' }));
  await lost.hit;
  await millwright.deleteCluster({ cluster });
}

async function batches({ millwright, proxy }: Rig, cluster) {
  const named = (...names) => names.map((name) => machine({ name, store: 'parameter-store' }));
  await millwright.createMachines({ cluster, machines: named('a', 'b') });
  proxy.inject({ action: 'RunInstances', fault: { error: 'VcpuLimitExceeded' } });
  await failureOf(millwright.createMachines({ cluster, machines: named('a', 'c', 'd'), onFailure: 'rollback' }));

  proxy.configure({ pendingMs: FOR_EVER });
  for (const interrupt of [(create) => create.cancel(), () => millwright.deleteCluster({ cluster })]) {
    const create = await millwright.start('createMachines', { cluster, machines: named('e') });
    await untilProgress(create, /^starting/);
    await interrupt(create);
    await failureOf(create.result());
  }
}

async function changes({ millwright, proxy }: Rig, cluster) {
  const server = millwright.serveHooks({ afterCreate: () => undefined, beforeDelete: () => undefined });
  const rollout = { hooks: server.hooks, drain: '100ms' };
  const withSpec = (spec) => masters({ spec: { publicIP: true, elasticIpPool: {}, ...spec } }, ['m0', 'm1']);
  await millwright.checkAccount({ cluster, machines: withSpec({}), launch: true });
  await millwright.applyCluster({
    cluster,
    machines: [...withSpec({}), machine({ name: 'a' }), machine({ name: 'b' })],
  });
  await millwright.planCluster({ cluster, machines: withSpec({ additionalTags: { team: 'a' } }) });
  await millwright.applyCluster({ cluster, machines: withSpec({ additionalTags: { team: 'a' } }) });
  await millwright.describeMachine({ cluster, name: 'm0', console: true });
  await millwright.completeBootstrap({ cluster, names: ['a'] });
  await millwright.deleteMachines({ cluster, names: ['a'] });

  const machines = withSpec({ instanceType: 'm5.xlarge' });
  await millwright.applyCluster({ cluster, machines, allowReplace: true, prune: true, rollout });
  await millwright.replaceMachine({ cluster, ...machines[0], rollout: { hooks: false } });
  proxy.configure({ newInstances: { targetHealth: 'Target.Timeout' } });
  await failureOf(millwright.replaceMachine({ cluster, ...machines[0], rollout: { hooks: false, healthy: '2s' } }));
  await server.close();
}

async function pools({ millwright, proxy }: Rig, cluster) {
  const server = millwright.serveHooks({ afterCreate: () => undefined, beforeDelete: () => undefined });
  const workers = (spec) => [pool({ spec, heal: { every: '1s' }, bootstrap: { ttl: '1s' } })];
  const { machines } = await millwright.applyCluster({ cluster, pools: workers({}) });
  await proxy.waitFor('DeleteSecret');
  await proxy.interrupt(machines[0].instanceId);
  await until(() => proxy.count('RunInstances') > 3);
  await millwright.scalePool({ cluster, name: 'workers', replicas: 2 });
  const rollout = { hooks: server.hooks };
  await millwright.applyCluster({
    cluster,
    pools: workers({ instanceType: 'm5.xlarge' }),
    allowReplace: true,
    rollout,
  });
  await millwright.deletePool({ cluster, name: 'workers', rollout });
  await millwright.applyCluster({ cluster, pools: [pool()] });
  await millwright.deleteCluster({ cluster });
  await millwright.applyCluster({ cluster, pools: [pool({ heal: {} })] });
  await server.close();
}

async function leftOpen({ millwright, proxy }: Rig, cluster) {
  await millwright.createMachine(request(cluster, { name: 'going' }));
  proxy.configure({ pendingMs: FOR_EVER, shuttingDownMs: FOR_EVER });
  await untilProgress(await millwright.start('createMachine', request(cluster)), /^starting/);
  await millwright.start('deleteMachine', { cluster, name: 'going' });
  await until(() => proxy.count('TerminateInstances'));
}

async function throughHooks({ millwright, proxy }: Rig, cluster) {
  const calls = [];
  const server = millwright.serveHooks(
    Object.fromEntries(HOOK_NAMES.map((name) => [name, () => void calls.push(name)])),
  );
  await millwright.setHooks({ cluster, hooks: server.hooks });
  await millwright.applyCluster({ cluster, machines: masters({}, ['m0']) });
  const { machines } = await millwright.applyCluster({
    cluster,
    machines: masters(),
    pools: [pool({ heal: { every: '1s' } })],
  });
  calls.length = 0;
  await proxy.interrupt(machines.at(-1).instanceId);
  await until(() => calls.includes('afterCreate'));
  await proxy.interrupt(machines[0].instanceId);
  await millwright.replaceMachine({ cluster, ...masters()[0] });
  await millwright.deleteMachine({ cluster, name: 'm2' });
  await millwright.deleteMachines({ cluster, names: ['m1'] });
  await millwright.deleteCluster({ cluster });
  await server.close();
}

async function watched({ millwright, proxy }: Rig, cluster) {
  let deletes = 0;
  const afterDelete = () => (deletes++ < 3 ? Promise.reject(new Error('not yet')) : undefined);
  const server = millwright.serveHooks({ beforeDelete: () => undefined, afterDelete, timeout: '1s' });
  await millwright.setHooks({ cluster, hooks: server.hooks });
  const node = machine({ heal: { every: '300ms' } });
  const { machines } = await millwright.applyCluster({ cluster, machines: [node], pools: [pool({ replicas: 1 })] });
  await millwright.pauseCluster({ cluster });
  await millwright.replacePool({ cluster, name: machines[1].name });
  await millwright.resumeCluster({ cluster });
  await millwright.reportNodes({ cluster });
  const [{ instanceId }] = machines;
  await millwright.reportDisruption({ cluster, instanceId, reason: 'test', deadline: new Date().toISOString() });
  await until(() => deletes > 4 && proxy.launches.find((launch) => launch.instanceId === instanceId).terminatedAt);
  await millwright.deleteCluster({ cluster });
  await server.close();
}

async function withKubeadm(rig: Rig) {
  const { millwright, proxy } = rig;
  const cluster = kubeadmCluster(rig);
  proxy.configure({ newInstances: { console: KUBEADM_SUCCEEDED } });
  await failureOf(millwright.applyCluster({ cluster, machines: [kubeadmMaster()], rollout: { healthy: '5s' } }));
  await millwright.getKubeconfig({ cluster });
  await millwright.deleteCluster({ cluster });
}

/** No host runs, so the restore ends at its first master. */
async function saved(rig: Rig) {
  const { millwright, proxy, aws } = rig;
  const plane = await startControlPlane();
  await aws.s3.createBucket({ Bucket: 'recorded-snapshots' });
  const snapshots = { s3Uri: 's3://recorded-snapshots', every: '5s' };
  const cluster = { ...kubeadmCluster(rig, plane.kubernetes), snapshots };
  proxy.configure({ newInstances: { console: KUBEADM_SUCCEEDED } });
  await millwright.createMachine({ cluster, ...kubeadmMaster() });
  await millwright.snapshotCluster({ cluster });

  const applied = { ...kubeadmCluster(rig, plane.kubernetes), snapshots };
  await millwright.applyCluster({ cluster: applied, machines: masters({}, ['m0']) });
  await until(async () => (await millwright.listSnapshots({ cluster: applied })).snapshots.length > 0);
  await millwright.deleteCluster({ cluster: applied });
  await plane.stop();

  const restore = { cluster, machines: [kubeadmMaster()], force: true };
  await millwright.restoreCluster({ ...restore, dryRun: true });
  await failureOf(millwright.restoreCluster({ ...restore, rollout: { healthy: '3s' } }));
  await millwright.deleteCluster({ cluster });
}

async function heldUp({ millwright, faults, proxy }: Rig, cluster) {
  const node = request(cluster, { store: 'secrets-manager' });
  await millwright.applyCluster({ cluster, pools: [pool({ replicas: 1 })] });
  await millwright.createMachine(node);
  const { hooks } = millwright.serveHooks({
    afterCreate: () => millwright.completeBootstrap({ cluster, name: node.name }),
  });
  await millwright.replaceMachine({ ...node, rollout: { hooks } });

  faults.noCapacity();
  const scale = await millwright.start('scalePool', { cluster, name: 'workers', replicas: 3 });
  await until(() => proxy.calls.some(({ code }) => code === NO_CAPACITY.error));
  await scale.cancel();
  await failureOf(scale.result());

  const rollout = { hooks: { taskQueue: 'unserved', beforeDelete: 'drain' } };
  const stuck = await millwright.start('deletePool', { cluster, name: 'workers', rollout });
  await until(async () => (await stuck.progress()).detail?.includes('no worker'));
  await millwright.deleteCluster({ cluster });
}

/** A request is moved in the same way whatever its revision. */
async function moved(rig: Rig, cluster) {
  const { millwright, proxy, temporal, taskQueue } = rig;
  proxy.configure({ pendingMs: FOR_EVER });
  const create = await millwright.start('createMachine', request(cluster));
  await untilProgress(create, /^starting/);
  const { workflowId, runId } = create;
  await temporal.workflow.execute('moveRequest', {
    workflowId: runId,
    taskQueue,
    args: [{ workflowId, runId }],
    memo: STAMP,
  });
  await create.cancel();
  await failureOf(create.result());
}

async function operating({ millwright, proxy }: Rig, cluster) {
  const node = request(cluster, { store: 'secrets-manager' });
  const { machines } = await millwright.applyCluster({ cluster, pools: [pool()] });
  await millwright.createMachine(node);
  await millwright.createMachine(request(cluster, { store: 'secrets-manager', marker: 'other' }));
  await millwright.awaitHealthy({ cluster });
  await millwright.deleteMachine({ cluster, name: machines[0].name, shrink: true });
  await millwright.replacePool({ cluster, name: 'workers' });
  await millwright.deleteBootstrapBucket({ cluster, dryRun: true });

  proxy.configure({ pendingMs: FOR_EVER });
  const slow = ['2s', '1h'].map((ready) => machine({ name: `after-${ready}`, timeouts: { ready } }));
  await failureOf(millwright.createMachines({ cluster, machines: slow, onFailure: 'rollback' }));
  await millwright.releaseMachines({ cluster });
}
