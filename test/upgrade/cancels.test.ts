import { ApplicationFailure } from '@temporalio/client';
import { afterAll, beforeAll, describe, expect, inject, test } from 'vitest';
import { balancedCluster, idsOf, liveOf, masters, pool } from '../support/fleets.js';
import { launchesOf } from '../support/outcomes.js';
import { machine } from '../support/requests.js';
import type { Rig } from '../support/rig.js';
import { failureOf, until, untilProgress } from '../support/waiting.js';
import { PATIENCE_MS } from './old-work.js';
import { RELEASES } from './release.js';
import { startOnRelease, stopRelease } from './upgrade.js';

// Removals that are half done when the workers are swapped. Most are canceled meanwhile, too late to stop all of them.

const LARGER = { spec: { instanceType: 'm5.xlarge' } };
const stored = (...names) => names.map((name) => machine({ name, store: 'secrets-manager' }));

describe.each(Object.entries(RELEASES))('from %s', (version, commit) => {
  const hasRolls = version !== '0.1.0';
  let rig: Rig, old, work;
  let isHeld = true;

  const holdTermination = (isHeldId) =>
    rig.proxy.inject({
      action: 'TerminateInstances',
      match: ({ params }) => Object.values(params).some(isHeldId),
      times: Infinity,
      fault: '500',
    }).hit;

  async function heldAtTermination(cluster, workflow, request) {
    const before = idsOf(rig, cluster);
    const reached = holdTermination((id) => before.includes(id));
    const operation = await old.start(workflow, { cluster, ...request });
    await reached;
    return { operation, before };
  }

  async function heldAtDrain(cluster, first, wanted) {
    await old.applyCluster({ cluster, ...first });
    const before = idsOf(rig, cluster);
    let isReached = false;
    const { hooks } = old.serveHooks({
      beforeDelete: () => ((isReached = true), !isHeld || new Promise(() => undefined)),
    });
    const operation = await old.start('applyCluster', { cluster, ...wanted, allowReplace: true, rollout: { hooks } });
    await until(() => isReached, PATIENCE_MS);
    return { operation, before };
  }

  const DELETES = {
    async machine(cluster) {
      await old.createMachine({ cluster, ...stored('a')[0] });
      return heldAtTermination(cluster, 'deleteMachine', { name: 'a' });
    },
    async cluster(cluster) {
      await old.createMachines({ cluster, machines: stored('a', 'b') });
      return heldAtTermination(cluster, 'deleteCluster', {});
    },
  };

  const CHANGES = {
    async pool(cluster) {
      await old.applyCluster({ cluster, pools: [pool({ replicas: 2, store: 'secrets-manager' })] });
      return heldAtTermination(cluster, 'deletePool', { name: 'workers' });
    },
    prune: (cluster) =>
      heldAtDrain(cluster, { machines: masters() }, { machines: masters({}, ['m0', 'm1']), prune: true }),
    masters: (cluster) => heldAtDrain(cluster, { machines: masters() }, { machines: masters(LARGER) }),
    wave: (cluster) => heldAtDrain(cluster, { pools: [pool()] }, { pools: [pool(LARGER)] }),
    async withdrawal(cluster) {
      await old.applyCluster({ cluster, pools: [pool()] });
      const before = idsOf(rig, cluster);
      const afterCreate = () => (isHeld ? Promise.reject(ApplicationFailure.nonRetryable('wrong kernel')) : undefined);
      const { hooks } = old.serveHooks({ afterCreate });
      const reached = holdTermination((id) => idsOf(rig, cluster).includes(id));
      const wanted = { cluster, pools: [pool(LARGER)], allowReplace: true, rollout: { hooks } };
      const operation = await old.start('applyCluster', wanted);
      await reached;
      return { operation, before, goesOn: true };
    },
    async halfDeleted(cluster) {
      const { machines } = await old.createMachines({ cluster, machines: stored('a', 'b') });
      const match = ({ params }) => JSON.stringify(params).includes(`${cluster.name}/b/`);
      const { hit } = rig.proxy.inject({ action: 'DeleteSecret', match, times: Infinity, fault: '500' });
      const operation = await old.start('deleteMachines', { cluster, names: ['a', 'b'] });
      await Promise.all([hit, untilProgress(operation, /^deleted/, PATIENCE_MS)]);
      return { operation, before: machines.map(({ instanceId }) => instanceId), goesOn: true };
    },
  };

  beforeAll(async () => {
    ({ rig, old } = await startOnRelease(inject('servers'), commit));
    // Terminations are batched, so those that must go through come before any that is held.
    const { halfDeleted, ...changes } = CHANGES;
    const begin = async ([name, hold]) => {
      const cluster = balancedCluster(rig);
      return [name, { cluster, ...(await hold(cluster)) }];
    };
    const first = hasRolls ? [await begin(['halfDeleted', halfDeleted])] : [];
    const others = await Promise.all(Object.entries({ ...DELETES, ...(hasRolls && changes) }).map(begin));
    work = Object.fromEntries([...first, ...others]);

    await stopRelease(rig, work);
    for (const { operation, goesOn } of Object.values(work)) if (!goesOn) await operation.cancel();
    await rig.proxy.reset();
    isHeld = false;
    await rig.addWorker();
  });

  afterAll(async () => {
    await old?.close();
    await rig?.stop();
  });

  async function canceled(name) {
    expect(await failureOf(work[name].operation.result())).toMatchObject({ type: 'Canceled' });
    return work[name];
  }

  const secretsOf = async ({ name }) =>
    (await rig.holdings()).filter(({ kind, id }) => kind === 'secret' && id.includes(name));

  async function balanced(ids) {
    const TargetGroupArn = rig.network.controlPlaneTargetGroups[0].arn;
    const { TargetHealthDescriptions } = await rig.aws.elbv2.describeTargetHealth({ TargetGroupArn });
    return ids.filter((id) => TargetHealthDescriptions.some(({ Target }) => Target.Id === id));
  }

  test.each(['machine', 'cluster', ...(hasRolls ? ['pool'] : [])])(
    'the canceled delete of a %s leaves nothing half deleted',
    async (name) => {
      const { cluster } = await canceled(name);
      expect([...liveOf(rig, cluster), ...(await secretsOf(cluster))]).toEqual([]);
      expect(await rig.millwright.listMachines({ cluster })).toEqual({ machines: [] });
    },
  );

  test.runIf(hasRolls)('a prune that is canceled in its drain puts the master back', async () => {
    const { cluster, before } = await canceled('prune');
    expect([idsOf(rig, cluster), await balanced(before)]).toEqual([before, before]);
  });

  test.runIf(hasRolls).each(['masters', 'wave'])(
    'a roll (%s) that is canceled after a gate finishes that step, and takes no other',
    async (name) => {
      const { cluster } = await canceled(name);
      const types = () => liveOf(rig, cluster).map(({ instanceType }) => instanceType);
      await expect.poll(types, { timeout: 30_000 }).toEqual(['m5.large', 'm5.large', 'm5.xlarge']);
      expect(launchesOf(rig, cluster)).toHaveLength(4);
    },
  );

  test.runIf(hasRolls)('a wave that was being withdrawn goes, and the roll fails for its own reason', async () => {
    const { cluster, before, operation } = work.withdrawal;
    const failure = await failureOf(operation.result());
    expect(failure).toMatchObject({ type: 'HookFailed', message: expect.stringContaining('wrong kernel') });
    expect([idsOf(rig, cluster), launchesOf(rig, cluster).length]).toEqual([before, 4]);
  });

  test.runIf(hasRolls)("a delete's report has what it removed before the upgrade", async () => {
    const { resources } = await work.halfDeleted.operation.result();
    expect(resources.map(({ machine, kind }) => `${machine} ${kind}`).sort()).toEqual([
      'a instance',
      'a secret',
      'b instance',
      'b secret',
    ]);
  });
});
