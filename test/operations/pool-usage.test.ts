import { randomBytes } from 'node:crypto';
import { join } from 'node:path';
import { expect, test } from 'vitest';
import { webUiLinks } from '../../client/web-ui.js';
import { userDataOf } from '../support/account.js';
import { folderWith, runCommand } from '../support/command.js';
import { idsOf, liveOf, peakOf, pool } from '../support/fleets.js';
import { refuse, serve, serveAndNote } from '../support/hooks.js';
import { launchesOf } from '../support/outcomes.js';
import { cloudConfig, machine, noise, request } from '../support/requests.js';
import { useRig } from '../support/use-rig.js';
import { failureOf, until } from '../support/waiting.js';
import { afterLooks } from '../support/watch.js';

const rig = useRig();

const imagesOf = async (cluster) =>
  (await rig.millwright.listMachines({ cluster })).machines.map(({ imageId }) => imageId);

/** Makes images that a pool's lookup finds, each newer than the last. */
function imageFamily() {
  const [prefix, ids] = [noise(8).replace(/\W/g, ''), []];
  return {
    lookup: { ami: {}, imageLookupOrg: '111111111111', imageLookupFormat: `${prefix}-*` },
    publish(imageState = 'available', imageId = `ami-${randomBytes(8).toString('hex')}`) {
      if (!ids.includes(imageId)) ids.push(imageId);
      const number = ids.indexOf(imageId);
      rig.proxy.publish({
        images: [
          { imageId, imageState, name: `${prefix}-${number}`, creationDate: `202${number}-01-01T00:00:00.000Z` },
        ],
      });
      return imageId;
    },
  };
}

test("a pool with an autoscaler's bounds keeps its size, held to them", async () => {
  const cluster = rig.cluster();
  const sizeAfter = async (replicas) =>
    (await rig.millwright.applyCluster({ cluster, pools: [pool({ replicas })] })).machines.length;
  expect(await sizeAfter({ min: 1, max: 10 })).toBe(1);
  await rig.millwright.scalePool({ cluster, name: 'workers', replicas: 4 });
  expect([
    await sizeAfter({ min: 1, max: 10 }),
    await sizeAfter({ min: 1, max: 3 }),
    await sizeAfter({ min: 5, max: 6 }),
  ]).toEqual([4, 3, 5]);
});

test('scaling and healing keep the image, a plan mentions a newer one, and a roll brings it', async () => {
  const [cluster, { lookup, publish }] = [rig.cluster(), imageFamily()];
  const first = publish();
  const desired = { cluster, pools: [pool({ replicas: { min: 1, max: 9 }, spec: lookup, heal: { every: '300ms' } })] };
  await rig.millwright.applyCluster(desired);
  const second = publish();
  await rig.replaceWorker();

  const { changes, warnings } = await rig.millwright.planCluster(desired);
  expect([changes[0].action, warnings]).toEqual(['none', [expect.stringMatching(new RegExp(`newer.*${second}`))]]);
  await rig.millwright.applyCluster(desired);
  await rig.millwright.scalePool({ cluster, name: 'workers', replicas: 2 });
  await rig.faults.interrupt(idsOf(rig, cluster)[0]);
  await until(() => liveOf(rig, cluster).length === 2);
  expect(await imagesOf(cluster)).toEqual([first, first]);

  const afterCreate = serve(rig, { afterCreate: refuse });
  const failure = await failureOf(
    rig.millwright.replacePool({ cluster, name: 'workers', rollout: { hooks: afterCreate } }),
  );
  expect([failure.type, await imagesOf(cluster)]).toEqual(['HookFailed', [first, first]]);

  await rig.millwright.replacePool({ cluster, name: 'workers' });
  expect(await imagesOf(cluster)).toEqual([second, second]);
  expect(await rig.millwright.planCluster(desired)).toMatchObject({ changes: [{ action: 'none' }], warnings: [] });
  await rig.millwright.deleteCluster({ cluster });
});

test.each(['secrets-manager', 'cloud-init-inline'])(
  'a withdrawn image is warned of, and a scale-in does without it (%s)',
  async (store) => {
    const [cluster, { publish }] = [rig.cluster(), imageFamily()];
    const id = publish();
    const wanting = (replicas) => ({ cluster, pools: [pool({ replicas, store, spec: { ami: { id } } })] });
    await rig.millwright.applyCluster(wanting(2));
    publish('deregistered', id);

    expect((await rig.millwright.planCluster(wanting(2))).warnings).toEqual([
      expect.stringContaining(`${id} has been withdrawn`),
    ]);
    await rig.replaceWorker();
    expect((await rig.millwright.applyCluster(wanting(1))).machines).toHaveLength(1);
    expect(await failureOf(rig.millwright.applyCluster(wanting(2)))).toMatchObject({
      type: 'InvalidRequest',
      message: expect.stringContaining(id),
    });
  },
);

test('when a quota refuses a whole launch, the pool asks for fewer', async () => {
  const cluster = rig.cluster({ subnets: rig.network.subnets.slice(0, 1) });
  const isOver = ({ params }) => liveOf(rig, cluster).length + Number(params.MaxCount) > 7;
  rig.proxy.inject({ action: 'RunInstances', match: isOver, times: Infinity, fault: { error: 'VcpuLimitExceeded' } });

  const failure = await failureOf(rig.millwright.applyCluster({ cluster, pools: [pool({ replicas: 20 })] }));
  expect(failure).toMatchObject({ type: 'QuotaExceeded', message: expect.stringContaining('has 7 of 20') });
  expect(rig.proxy.count('RunInstances')).toBeLessThan(12);
});

test('with no surge, a roll removes before it launches, and gates every wave', async () => {
  const cluster = rig.cluster();
  const wanting = (instanceType) => ({
    cluster,
    pools: [pool({ replicas: 2, spec: { instanceType }, rollout: { maxSurge: 0, maxUnavailable: 1 } })],
    allowReplace: true,
  });
  await rig.millwright.applyCluster(wanting('m5.large'));
  expect((await rig.millwright.planCluster(wanting('m5.xlarge'))).changes).toMatchObject([
    { action: 'replace', replaces: 2, deletesFirst: true },
  ]);

  rig.proxy.configure({ shuttingDownMs: 300 });
  const { hooks, calls } = serveAndNote(rig);
  await rig.millwright.applyCluster({ ...wanting('m5.xlarge'), rollout: { hooks } });
  const wave = [
    'beforeDelete workers replaced',
    'afterDelete workers replaced',
    'beforeLaunch 1 workers',
    'afterCreate workers',
  ];
  expect(calls).toEqual([...wave, ...wave]);
  expect([peakOf(rig, cluster), liveOf(rig, cluster).map(({ instanceType }) => instanceType)]).toEqual([
    2,
    ['m5.xlarge', 'm5.xlarge'],
  ]);
});

test('replace rolls a pool onto new data, with its files or without, and refuses data that starts a cluster', async () => {
  const cluster = rig.cluster();
  const desired = {
    cluster,
    pools: [pool({ replicas: 2, store: 'cloud-init-inline', spec: { uncompressedUserData: true } })],
  };
  await rig.millwright.applyCluster(desired);
  const folder = folderWith({
    second: cloudConfig('second'),
    third: cloudConfig('third'),
    init: '#!/bin/sh\nkubeadm init\n',
  });
  const replace = (where, file, input = desired) =>
    runCommand(`replace workers ${where} --bootstrap ${join(folder, file)}`, rig.settings, input);
  const dataOfMembers = () => Promise.all(idsOf(rig, cluster).map(async (id) => String(await userDataOf(rig.aws, id))));
  const { bootstrap, ...withoutData } = desired.pools[0];

  expect(await replace('-f -', 'second', { cluster, pools: [withoutData] })).toMatchObject({ code: 0 });
  expect(await dataOfMembers()).toEqual(Array(2).fill(cloudConfig('second')));
  const byName = `--cluster ${cluster.name} --region ${cluster.region}`;
  expect(await replace(byName, 'third')).toMatchObject({ code: 0 });

  expect(await replace(byName, 'init')).toMatchObject({ code: 1, stderr: expect.stringContaining('starts a cluster') });
  const edited = { cluster, pools: [{ ...withoutData, spec: { ...withoutData.spec, instanceType: 'm5.xlarge' } }] };
  expect(await replace('-f -', 'second', edited)).toMatchObject({
    code: 1,
    stderr: expect.stringContaining('spec.instanceType'),
  });
  expect(await dataOfMembers()).toEqual(Array(2).fill(cloudConfig('third')));
});

test('a delete with shrink removes that member, once, and no other takes its place', async () => {
  const cluster = rig.cluster();
  const { machines } = await rig.millwright.applyCluster({
    cluster,
    pools: [pool({ replicas: 4, heal: { every: '200ms' } })],
  });
  const [first, second, third, kept] = machines;
  const { hooks, calls } = serveAndNote(rig);

  const { resources } = await rig.millwright.deleteMachine({
    cluster,
    name: first.name,
    shrink: true,
    rollout: { hooks },
  });
  expect(resources).toMatchObject([{ id: first.instanceId, outcome: 'deleted' }]);
  expect(calls).toEqual(['beforeDelete workers deleted', 'afterDelete workers deleted']);
  const words = `delete ${first.name} ${second.name} ${third.name} --shrink --cluster ${cluster.name} --region ${cluster.region}`;
  expect(await runCommand(words, rig.settings)).toMatchObject({ code: 0 });

  await afterLooks(rig, cluster);
  expect((await rig.millwright.listMachines({ cluster })).pools).toMatchObject([{ replicas: 1 }]);
  expect([idsOf(rig, cluster), launchesOf(rig, cluster).length]).toEqual([[kept.instanceId], 4]);
  await rig.millwright.deleteCluster({ cluster });
});

test('a delete with shrink leaves a pool with bounds at its minimum', async () => {
  const cluster = rig.cluster();
  await rig.millwright.applyCluster({
    cluster,
    pools: [pool({ replicas: { min: 2, max: 5 }, heal: { every: '200ms' } })],
  });
  const { machines } = await rig.millwright.scalePool({ cluster, name: 'workers', replicas: 3 });
  const [first, second] = machines;

  await rig.millwright.deleteMachines({ cluster, names: [first.name, second.name], shrink: true });
  expect((await rig.millwright.listMachines({ cluster })).pools).toMatchObject([{ replicas: 2 }]);
  await expect.poll(() => idsOf(rig, cluster), { timeout: 30_000 }).toHaveLength(2);
  expect(idsOf(rig, cluster).filter((id) => [first.instanceId, second.instanceId].includes(id))).toEqual([]);
  await rig.millwright.deleteCluster({ cluster });
});

test('an audit tells an impaired member from a stopped one', async () => {
  const cluster = rig.cluster();
  await rig.millwright.applyCluster({
    cluster,
    pools: [pool({ replicas: 1, heal: { every: '200ms', after: '1s', maxUnhealthy: 0 } })],
  });
  rig.proxy.setCondition(idsOf(rig, cluster)[0], { instanceStatus: 'impaired' });

  const finding = await until(async () => (await rig.millwright.auditCluster({ cluster })).findings[0]);
  expect(finding.kind).toBe('instance-impaired');
  await rig.millwright.deleteCluster({ cluster });
});

test('a dry run lists the bucket and its objects, and leaves them', async () => {
  const cluster = rig.cluster();
  await rig.millwright.createMachine(request(cluster));
  const { writes } = rig.proxy;

  const { code, stdout } = await runCommand('delete-bootstrap-bucket --dry-run --json -f -', rig.settings, { cluster });
  expect([code, rig.proxy.writes]).toEqual([0, writes]);
  expect(JSON.parse(stdout).wouldDelete).toMatchObject([
    { kind: 'object', machine: 'm0' },
    { kind: 'bucket', id: cluster.s3Bucket.name },
  ]);
});

test.each([
  ['deleteMachine', { name: 'm0' }],
  ['deleteMachines', { names: ['m0'] }],
  ['deleteCluster', {}],
])('a best-effort %s shows once under needs attention', async (workflow, more) => {
  const cluster = rig.cluster({ bestEffortDeleteSecrets: true });
  await rig.millwright.applyCluster({
    cluster,
    machines: [machine({ store: 'secrets-manager' })],
    pools: [pool({ replicas: 1 })],
  });
  rig.faults.deny('secretsmanager:DeleteSecret');
  await rig.millwright[workflow]({ cluster, ...more });

  const listed = async (query) => (await rig.temporal.workflow.count(query)).count;
  const ofCluster = `MillwrightCluster="${cluster.name}"`;
  await until(
    async () =>
      (await listed(
        `${ofCluster} AND ExecutionStatus="Running" AND WorkflowType IN ("machineRecord","${workflow}")`,
      )) === 0,
  );
  expect(
    await listed(new URL(webUiLinks('http://ui', { cluster: cluster.name }).needsAttention).searchParams.get('query')),
  ).toBe(1);
});
