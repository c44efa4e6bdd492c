import { launchForeign } from '../support/account.js';
import { machine, request, STORES } from '../support/requests.js';
import type { Rig } from '../support/rig.js';
import { FOR_EVER, until, untilProgress } from '../support/waiting.js';

const EXTRAS = { publicIP: true, elasticIpPool: {}, tenancy: 'host', dynamicHostAllocation: {} };

export const PATIENCE_MS = 120_000;

const mentions = (cluster) => (call) => JSON.stringify(call.params).includes(cluster.name);

/** A cluster with a machine in every store, a batch, and an adopted instance. `machines` are their requests. */
export async function finishedCluster(rig: Rig, old) {
  const cluster = rig.cluster({ controlPlaneTargetGroups: rig.network.controlPlaneTargetGroups });
  const singles = [
    ...Object.keys(STORES).map((store) => machine({ name: store, store, spec: { additionalTags: { team: 'a' } } })),
    machine({ name: 'master', role: 'control-plane', spec: EXTRAS }),
    { name: 'adopted', role: 'node', adopt: true, spec: { instanceID: await launchForeign(rig.aws) } },
  ];
  const batch = ['batch-0', 'batch-1'].map((name) => machine({ name }));
  const made = await Promise.all(singles.map((one) => old.createMachine({ cluster, ...one })));
  made.push(...(await old.createMachines({ cluster, machines: batch })).machines);
  return { cluster, machines: [...singles, ...batch], made };
}

/** Holds work at many steps, each in a cluster of its own, until the proxy is reset. */
export async function workInFlight(rig: Rig, old) {
  const { proxy } = rig;
  const named = (...names) => names.map((name) => machine({ name, store: 'parameter-store' }));
  const [forDelete, forClusterDelete, forSearch, forCompletion, forBucket, expiring, overQuota] = Array.from(
    { length: 7 },
    () => rig.cluster(),
  );
  const expiry = (call) => call.action.startsWith('Delete') && mentions(expiring)(call);
  proxy.inject({ match: expiry, times: Infinity, fault: 'throttle' });
  await Promise.all([
    old.createMachine(request(forSearch)),
    old.createMachine(request(forCompletion, { store: 'secrets-manager' })),
    old.createMachine(request(forBucket)),
    old.createMachine(request(forDelete, { spec: EXTRAS })),
    old.createMachines({ cluster: forClusterDelete, machines: [...named('a', 'b'), machine({ name: 'c' })] }),
    old.createMachine(request(expiring, { name: 'due', store: 'secrets-manager', bootstrap: { ttl: '1s' } })),
    old.createMachine(request(expiring, { name: 'later', bootstrap: { ttl: '20s' } })),
  ]);
  proxy.configure({
    pendingMs: FOR_EVER,
    shuttingDownMs: FOR_EVER,
    capacity: [{ instanceType: 'c5.large', instances: 0 }],
  });

  async function hold(workflow, argument, reached) {
    const operation = await old.start(workflow, argument);
    await reached(operation);
    return { cluster: argument.cluster, operation };
  }
  const starting = (operation) => untilProgress(operation, /^starting/, PATIENCE_MS);
  const terminating = (cluster) => () =>
    until(
      () =>
        proxy.launches.some(
          ({ tags, state }) => tags['millwright/cluster'] === cluster.name && state === 'shutting-down',
        ),
      PATIENCE_MS,
    );
  function holdAt(action, fault, workflow, argument) {
    const { hit } = proxy.inject({ action, match: mentions(argument.cluster), times: Infinity, fault });
    return hold(workflow, argument, () => hit);
  }
  const createStruckAt = (action) => holdAt(action, 'lose-reply', 'createMachine', request(rig.cluster()));
  proxy.inject({ action: 'RunInstances', match: mentions(overQuota), fault: { error: 'VcpuLimitExceeded' } });

  const holds = {
    makingBucket: createStruckAt('CreateBucket'),
    abandoningBucket: holdAt('PutBucketTagging', '500', 'createMachine', request(rig.cluster())),
    uploading: createStruckAt('PutObject'),
    launching: createStruckAt('RunInstances'),
    waitingForCapacity: hold(
      'createMachine',
      request(rig.cluster(), { spec: { instanceType: 'c5.large' } }),
      (operation) => untilProgress(operation, /waiting to try again/, PATIENCE_MS),
    ),
    starting: hold('createMachine', request(rig.cluster(), { spec: EXTRAS }), starting),
    batch: hold('createMachines', { cluster: rig.cluster(), machines: named('a', 'b', 'c') }, starting),
    toCancel: hold('createMachine', request(rig.cluster(), { store: 'secrets-manager' }), starting),
    toOvertake: hold('createMachines', { cluster: rig.cluster(), machines: named('a', 'b') }, starting),
    deleting: hold('deleteMachine', { cluster: forDelete, name: 'm0' }, terminating(forDelete)),
    deletingCluster: hold('deleteCluster', { cluster: forClusterDelete }, terminating(forClusterDelete)),
    searchingCluster: holdAt('DescribeInstances', '500', 'deleteCluster', { cluster: forSearch }),
    completing: holdAt('DeleteSecret', '500', 'completeBootstrap', { cluster: forCompletion, name: 'm0' }),
    deletingBucket: holdAt('DeleteBucket', '500', 'deleteBootstrapBucket', { cluster: forBucket }),
    rollingBack: holdAt('DeleteSecret', '500', 'createMachine', request(overQuota, { store: 'secrets-manager' })),
  };
  const held = await Promise.all(Object.entries(holds).map(async ([name, holding]) => [name, await holding]));
  await proxy.waitFor(expiry);
  return { ...Object.fromEntries(held), expiring };
}
