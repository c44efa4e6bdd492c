import { afterAll, beforeAll, describe, expect, inject, test } from 'vitest';
import { HOOK_NAMES } from '../../contract/core/workflows.js';
import { parseKeys } from '../../sealing/keys.js';
import { seal } from '../../sealing/seal.js';
import { actionsOf, balancedCluster, idsOf, liveOf, masters, peakOf, pool } from '../support/fleets.js';
import { launchesOf } from '../support/outcomes.js';
import type { Rig } from '../support/rig.js';
import { failureOf, FOR_EVER, until, untilProgress } from '../support/waiting.js';
import { PATIENCE_MS } from './old-work.js';
import { RELEASES } from './release.js';
import { startOnRelease, stopRelease, unmoved } from './upgrade.js';

// A release's worker begins rolls, a prune and a pool's healing, and today's takes over from it.

const LARGER = { spec: { instanceType: 'm5.xlarge' } };
const LOOKUP = { ami: {}, imageLookupOrg: '111111111111', imageLookupFormat: 'upgrade-*' };
const ACCENTED = '#cloud-config\nhostname: café\n';
const HEALING = pool({ heal: { every: '1s' } });

describe.each(['0.2.0', '0.3.0'])('from %s', (version) => {
  const commit = RELEASES[version];
  /** Only 0.2.0 accepted what these tests send. */
  const isLenient = version === '0.2.0';
  let rig: Rig, old, work, healing, withText, atRest, unmarked;
  let isHeld = true;
  const drained = [];

  function publishImage(number: number) {
    const image = {
      imageId: `ami-0000000${number}`,
      name: `upgrade-${number}`,
      creationDate: `202${number}-01-01T00:00:00.000Z`,
    };
    rig.proxy.publish({ images: [image] });
  }

  beforeAll(async () => {
    ({ rig, old } = await startOnRelease(inject('servers'), commit));

    const waiting = new Set();
    const { hooks } = old.serveHooks({
      async beforeDelete({ cluster, machines }) {
        waiting.add(cluster.name);
        await until(() => !isHeld, FOR_EVER);
        drained.push(...machines.map(({ instanceId }) => instanceId));
      },
    });
    const atHook = (_, cluster) => until(() => waiting.has(cluster.name), PATIENCE_MS);
    const atGate = (operation) => untilProgress(operation, /^verifying/, PATIENCE_MS);
    const atWave = (_, cluster) => until(() => liveOf(rig, cluster).length === 4, PATIENCE_MS);
    const [ofMasters, ofPool] = [
      [{ machines: masters() }, { machines: masters(LARGER) }],
      [{ pools: [pool()] }, { pools: [pool(LARGER)] }],
    ];
    const changes = {
      mastersAtHook: [...ofMasters, atHook],
      poolAtHook: [...ofPool, atHook],
      pruneAtHook: [{ machines: masters() }, { machines: masters({}, ['m0']), prune: true }, atHook],
      mastersAtGate: [...ofMasters, atGate],
      poolAtGate: [...ofPool, atWave],
      mastersCanceled: [...ofMasters, atGate],
      poolCanceled: [...ofPool, atWave],
    };

    work = {};
    for (const [name, [first]] of Object.entries(changes)) {
      const cluster = balancedCluster(rig);
      work[name] = {
        cluster,
        before: (await old.applyCluster({ cluster, ...first })).machines.map(({ instanceId }) => instanceId),
      };
    }
    const spread = masters({ kubernetesVersion: 'v1.33.1' }).map((master, zoneIndex) => ({ ...master, zoneIndex }));
    atRest = { cluster: rig.cluster(), machines: spread, pools: [pool({ replicas: 1, spec: LOOKUP })] };
    publishImage(1);
    await old.applyCluster(atRest);
    healing = rig.cluster();

    const sealed = await seal(Buffer.from(ACCENTED, 'utf16le'), parseKeys(rig.sealKey));
    const bootstrap = { format: 'cloud-init', sealed };
    unmarked = { cluster: rig.cluster(), pools: [{ ...pool({ replicas: 1, store: 'cloud-init-inline' }), bootstrap }] };
    if (isLenient) await (await rig.startRaw('applyCluster', unmarked)).result();

    const [lost] = (await old.applyCluster({ cluster: healing, pools: [HEALING] })).machines;

    for (const [name, [, wanted, reached]] of Object.entries(changes)) {
      if (reached !== atHook) rig.proxy.configure({ initializingMs: FOR_EVER });
      const request = { cluster: work[name].cluster, ...wanted, allowReplace: true, rollout: { hooks } };
      Object.assign(work[name], { request, operation: await old.start('applyCluster', request) });
      await reached(work[name].operation, request.cluster);
    }
    if (isLenient) {
      const plain = { cluster: rig.cluster(), machines: masters({}, ['m0', 'm1']), pools: [pool()] };
      await old.applyCluster({ ...plain, pools: [] });
      const rolled = { ...plain, machines: masters(LARGER, ['m0', 'm1']), allowReplace: true };
      withText = { operation: await rig.startRaw('applyCluster', rolled, { keepsText: true }) };
      await until(() => liveOf(rig, plain.cluster).length === 3, PATIENCE_MS);
    }

    const { hit } = rig.proxy.inject({ action: 'RunInstances', times: Infinity, fault: 'lose-reply' });
    await rig.proxy.interrupt(lost.instanceId);
    await hit;

    await stopRelease(rig, { ...work, ...(withText && { withText }) });
    const canceled = [work.mastersCanceled, work.poolCanceled];
    for (const { operation } of canceled) await operation.cancel();
    await rig.addWorker();
    isHeld = false;
    for (const one of canceled) one.failure = await failureOf(one.operation.result());
    await rig.proxy.reset();
  });

  afterAll(async () => {
    await old?.close();
    await rig?.stop();
  });

  test.each(['mastersAtHook', 'mastersAtGate', 'poolAtHook', 'poolAtGate'])(
    'the roll %s finishes, and drains each old instance',
    async (name) => {
      const { cluster, before, request, operation } = work[name];
      await operation.result();
      expect(liveOf(rig, cluster).map(({ instanceType }) => instanceType)).toEqual(Array(3).fill('m5.xlarge'));
      expect([launchesOf(rig, cluster).length, peakOf(rig, cluster)]).toEqual([6, 4]);
      expect(drained).toEqual(expect.arrayContaining(before));
      expect(
        actionsOf(await rig.millwright.planCluster(request)).filter((action) => !action.startsWith('none')),
      ).toEqual([]);
    },
  );

  test.runIf(isLenient)('an apply with text and no hooks, which would now be refused, carries on', async () => {
    const { machines, pools } = await withText.operation.result();
    expect(machines.filter(({ pool }) => !pool)).toMatchObject(Array(2).fill({ instanceType: 'm5.xlarge' }));
    expect(pools).toMatchObject([{ running: 3 }]);
  });

  test('the prune finishes', async () => {
    const { cluster, before, operation } = work.pruneAtHook;
    await operation.result();
    expect(idsOf(rig, cluster)).toEqual(before.slice(0, 1));
    expect(drained).toEqual(expect.arrayContaining(before.slice(1)));
  });

  test.each(['mastersCanceled', 'poolCanceled'])('the roll %s removes its successor, and keeps the rest', (name) => {
    const { cluster, before, failure } = work[name];
    expect(failure).toMatchObject({ type: 'Canceled' });
    expect(idsOf(rig, cluster).sort()).toEqual(before.toSorted());
  });

  test('the pool that was healing makes one member, and from then on heals through the hooks', async () => {
    const calls = [];
    const { hooks } = rig.millwright.serveHooks(
      Object.fromEntries(HOOK_NAMES.map((name) => [name, () => void calls.push(name)])),
    );
    await rig.millwright.scalePool({ cluster: healing, name: 'workers', replicas: 3 });
    expect([launchesOf(rig, healing).length, idsOf(rig, healing).length]).toEqual([4, 3]);

    await rig.millwright.setHooks({ cluster: healing, hooks });
    await rig.proxy.interrupt(idsOf(rig, healing)[0]);
    await expect.poll(() => calls, { timeout: PATIENCE_MS }).toEqual(['afterDelete', 'beforeLaunch', 'afterCreate']);
    expect([launchesOf(rig, healing).length, idsOf(rig, healing).length]).toEqual([5, 3]);
  });

  test('a cluster at rest plans as none, in other words too, and its pool keeps its image', async () => {
    const { cluster } = atRest;
    publishImage(2);
    const reworded = { ...atRest, cluster: { ...cluster, subnets: cluster.subnets.toReversed() } };
    for (const request of [atRest, reworded, atRest])
      expect(actionsOf(await rig.millwright.applyCluster(request))).toEqual([
        'none m0',
        'none m1',
        'none m2',
        'none workers',
      ]);
    const { machines } = await rig.millwright.scalePool({ cluster, name: 'workers', replicas: 2 });
    expect(machines.map(({ imageId }) => imageId)).toEqual(['ami-00000001', 'ami-00000001']);
  });

  test.runIf(isLenient)(
    'a pool whose data is UTF-16 with no byte-order mark still launches it, though no new request may send that',
    async () => {
      const { cluster } = unmarked;
      await rig.millwright.scalePool({ cluster, name: 'workers', replicas: 2 });
      const userData = idsOf(rig, cluster).map(async (InstanceId) => {
        const { UserData } = await rig.aws.ec2.describeInstanceAttribute({ InstanceId, Attribute: 'userData' });
        return Buffer.from(UserData.Value, 'base64').toString();
      });
      expect(await Promise.all(userData)).toEqual([ACCENTED, ACCENTED]);

      const again = await rig.startRaw('applyCluster', { ...unmarked, cluster: rig.cluster() });
      const cause = { type: 'InvalidRequest', message: expect.stringContaining('is not UTF-8 text') };
      await expect(again.result()).rejects.toMatchObject({ cause });
    },
  );

  test("nothing of the release's is left open", async () => {
    await expect.poll(() => unmoved(rig), { timeout: 30_000 }).toEqual([]);
  });
});
