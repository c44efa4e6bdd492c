import { MillwrightError } from '../../client/index.js';
import { masters, pool } from '../support/fleets.js';
import { machine } from '../support/requests.js';
import type { Rig } from '../support/rig.js';
import { failureOf, FOR_EVER, until, untilProgress } from '../support/waiting.js';

const LARGER = { spec: { instanceType: 'm5.xlarge' } };
const NAMES = ['m0', 'm1', 'm2'];

const pass = () => undefined;
const refuse = () => Promise.reject(new MillwrightError('HookFailed', 'not today'));
const hang = () => new Promise(() => undefined);

const rolloutWith = ({ millwright }: Rig, hooks = {}) => ({
  hooks: millwright.serveHooks({ afterCreate: pass, beforeDelete: pass, ...hooks }).hooks,
  drain: '100ms',
});

const untilPool = (operation, pattern: RegExp) =>
  until(async () => pattern.test(JSON.stringify((await operation.progress()).pools ?? [])));

export async function failedApplies(rig: Rig, cluster) {
  const { millwright, proxy } = rig;
  proxy.inject({ action: 'RunInstances', fault: { error: 'VcpuLimitExceeded' } });
  await failureOf(millwright.applyCluster({ cluster, machines: masters(), pools: [pool()] }));

  const machines = [...masters(), machine({ name: 'node' })];
  await millwright.applyCluster({ cluster, machines, pools: [pool()] });
  await failureOf(millwright.applyCluster({ cluster, machines: masters(LARGER) }));
  proxy.inject({ action: 'CreateTags', fault: 'denied' });
  await failureOf(
    millwright.applyCluster({ cluster, machines: masters({ spec: { additionalTags: { a: 'b' } } }, ['m0']) }),
  );

  const pruning = { cluster, machines: masters({}, ['m0', 'm1']), prune: true };
  const refusing = rolloutWith(rig, { beforeDelete: refuse });
  await failureOf(millwright.applyCluster({ ...pruning, rollout: refusing }));
  await failureOf(millwright.applyCluster({ ...pruning, pools: [pool()], rollout: refusing }));
  await millwright.applyCluster({ ...pruning, rollout: rolloutWith(rig) });

  proxy.configure({ pendingMs: FOR_EVER });
  const apply = await millwright.start('applyCluster', { cluster, machines: [machine({ name: 'late' })] });
  await untilProgress(apply, /^starting/);
  await apply.cancel();
  await failureOf(apply.result());
}

export async function failedRolls(rig: Rig, cluster) {
  const { millwright, proxy } = rig;
  await millwright.applyCluster({ cluster, machines: masters() });
  const roll = (hooks = {}, more = {}) => ({
    cluster,
    machines: masters(LARGER),
    allowReplace: true,
    rollout: { ...rolloutWith(rig, hooks), ...more },
  });

  proxy.configure({ newInstances: { targetHealth: 'Target.Timeout' } });
  await failureOf(millwright.applyCluster(roll({}, { healthy: '2s' })));
  for (const interrupt of [
    (apply) => apply.cancel(),
    (apply) => rig.temporal.workflow.getHandle(apply.workflowId).terminate(),
  ]) {
    const apply = await millwright.start('applyCluster', roll());
    await untilProgress(apply, /^verifying/);
    await interrupt(apply);
    await failureOf(apply.result());
  }
  proxy.configure({ newInstances: {} });

  await failureOf(millwright.applyCluster(roll({ afterCreate: refuse })));
  await failureOf(millwright.applyCluster(roll({ beforeDelete: refuse })));
  await millwright.replaceMachine({ cluster, ...masters(LARGER)[1], rollout: rolloutWith(rig) });
  const canceled = millwright.start('applyCluster', roll({ beforeDelete: async () => (await canceled).cancel() }));
  await failureOf((await canceled).result());

  const { machines } = await millwright.listMachines({ cluster, names: NAMES });
  await proxy.interrupt(machines[0].instanceId);
  await millwright.applyCluster(roll());

  const overtaken = await millwright.start('replaceMachine', {
    cluster,
    ...masters()[0],
    rollout: rolloutWith(rig, { beforeDelete: hang }),
  });
  await untilProgress(overtaken, /^draining/);
  await millwright.deleteCluster({ cluster });
  await failureOf(overtaken.result());
}

export async function fixedInterface(rig: Rig, cluster) {
  const { NetworkInterface } = await rig.aws.ec2.createNetworkInterface({ SubnetId: rig.network.subnets[0].id });
  const request = { cluster, ...machine({ spec: { networkInterfaces: [NetworkInterface.NetworkInterfaceId] } }) };
  await rig.millwright.createMachine(request);
  await rig.millwright.replaceMachine({ ...request, rollout: rolloutWith(rig) });
}

export async function failedPoolChanges(rig: Rig, cluster) {
  const { millwright, proxy } = rig;
  await millwright.applyCluster({ cluster, pools: [pool()] });
  const roll = (hooks = {}) => ({
    cluster,
    pools: [pool(LARGER)],
    allowReplace: true,
    rollout: rolloutWith(rig, hooks),
  });
  await failureOf(millwright.applyCluster(roll({ afterCreate: refuse })));

  const canceled = await millwright.start('applyCluster', roll({ afterCreate: hang }));
  await untilPool(canceled, /gate|hook/);
  await canceled.cancel();
  await failureOf(canceled.result());

  await failureOf(millwright.applyCluster(roll({ beforeDelete: refuse })));
  await millwright.scalePool({ cluster, name: 'workers', replicas: 1, rollout: rolloutWith(rig) });
  proxy.configure({ capacity: [{ instances: 0 }] });
  await failureOf(millwright.applyCluster({ cluster, pools: [pool({ name: 'short', timeouts: { capacity: '1s' } })] }));
  await failureOf(
    millwright.deletePool({ cluster, name: 'workers', rollout: rolloutWith(rig, { beforeDelete: refuse }) }),
  );
}

/** Leaves a roll of masters and a roll of a pool each waiting for a hook. */
export async function rollsLeftOpen(rig: Rig, cluster) {
  const { millwright } = rig;
  await millwright.applyCluster({ cluster, machines: masters(), pools: [pool()] });
  const rollout = rolloutWith(rig, { beforeDelete: hang });
  const start = (wanted) => millwright.start('applyCluster', { cluster, ...wanted, allowReplace: true, rollout });
  await untilProgress(await start({ machines: masters(LARGER) }), /^draining/);
  await untilPool(await start({ pools: [pool(LARGER)] }), /removing|hook/);
}
