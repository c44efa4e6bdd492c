import { expect, test } from 'vitest';
import { denyOnBucket, outcomesOf } from '../support/outcomes.js';
import { ignition, machine, noise } from '../support/requests.js';
import { useRig } from '../support/use-rig.js';

const rig = useRig();

const count = async () => {
  const kinds = await rig.kinds();
  return Object.fromEntries(kinds.map((kind) => [kind, kinds.filter((other) => other === kind).length]));
};

async function install(changes = {}) {
  const cluster = rig.cluster({ ...rig.network, sshKeyName: '', ...changes });
  const role = 'control-plane';
  const machines = [
    machine({ name: 'bootstrap', role, bootstrap: { text: ignition(noise(300_000)) } }),
    ...rig.network.subnets.map((subnet, index) =>
      machine({ name: `master-${index}`, role, store: 'ignition-inline', spec: { subnet } }),
    ),
  ];
  await rig.millwright.createMachines({ cluster, machines });
  expect(await count()).toEqual({ bucket: 1, object: 1, instance: 4, target: 8 });
  return cluster;
}

test('the bootstrap machine and its bucket go, the masters stay, and then the cluster goes', async () => {
  const { millwright } = rig;
  const cluster = await install();

  await millwright.completeBootstrap({ cluster, name: 'bootstrap' });
  expect(await count()).toEqual({ bucket: 1, instance: 4, target: 8 });
  await millwright.deleteMachine({ cluster, name: 'bootstrap' });
  await millwright.deleteBootstrapBucket({ cluster });
  expect(await count()).toEqual({ instance: 3, target: 6 });
  expect((await millwright.listMachines({ cluster })).machines).toMatchObject(
    ['a', 'b', 'c'].map((zone, index) => ({
      name: `master-${index}`,
      state: 'running',
      availabilityZone: `us-east-1${zone}`,
    })),
  );

  await millwright.deleteCluster({ cluster });
  expect(await count()).toEqual({});
});

test('with S3 deletes denied, every step succeeds and names what it left', async () => {
  const { millwright } = rig;
  const cluster = await install({ preserveBootstrapIgnition: true });
  await denyOnBucket(rig, cluster.s3Bucket.name, ['s3:DeleteObject', 's3:DeleteBucket']);
  const left = (report) => outcomesOf(report).filter((outcome) => outcome.endsWith('left-behind'));

  expect(left(await millwright.completeBootstrap({ cluster, name: 'bootstrap' }))).toEqual(['object left-behind']);
  expect(left(await millwright.deleteMachine({ cluster, name: 'bootstrap' }))).toEqual(['object left-behind']);
  expect(left(await millwright.deleteBootstrapBucket({ cluster }))).toEqual([
    'object left-behind',
    'bucket left-behind',
  ]);
  expect(await count()).toEqual({ bucket: 1, object: 1, instance: 3, target: 6 });

  expect(left(await millwright.deleteCluster({ cluster }))).toEqual(['object left-behind', 'bucket left-behind']);
  expect(await count()).toEqual({ bucket: 1, object: 1 });
});
