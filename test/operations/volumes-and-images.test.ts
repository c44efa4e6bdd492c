import { expect, test } from 'vitest';
import { describeInstance, launchForeign } from '../support/account.js';
import { pool } from '../support/fleets.js';
import { machine } from '../support/requests.js';
import { useRig } from '../support/use-rig.js';
import { until } from '../support/waiting.js';

const rig = useRig();

/** A volume that is attached sooner than this is taken to have come with the launch. */
const BOOT_MS = 21_000;

test("a storage driver's volume is not taken for the instance's own, even after a stop and start", async () => {
  const { ec2 } = rig.aws;
  const cluster = rig.cluster();
  const instanceID = await launchForeign(rig.aws);
  const pools = [pool({ replicas: 1 })];
  const [member] = (await rig.millwright.applyCluster({ cluster, pools })).machines;
  await until(() => Date.now() > Date.parse(member.launchedAt) + BOOT_MS);
  for (const InstanceId of [instanceID, member.instanceId]) {
    const { Placement, LaunchTime } = await describeInstance(rig.aws, InstanceId);
    const { VolumeId } = await ec2.createVolume({ AvailabilityZone: Placement.AvailabilityZone, Size: 1 });
    await ec2.attachVolume({ InstanceId, VolumeId, Device: '/dev/xvdba' });
    await ec2.stopInstances({ InstanceIds: [InstanceId] });
    await ec2.startInstances({ InstanceIds: [InstanceId] });
    expect((await describeInstance(rig.aws, InstanceId)).LaunchTime - LaunchTime).toBeGreaterThan(BOOT_MS);
  }

  expect((await rig.millwright.planCluster({ cluster, pools })).warnings).toEqual([]);
  await rig.millwright.createMachine({ cluster, name: 'm0', role: 'node', adopt: true, spec: { instanceID } });
  const { resources, warnings } = await rig.millwright.deleteCluster({ cluster });
  expect([resources.filter(({ kind }) => kind === 'volume'), warnings]).toEqual([[], []]);
});

test('a delete reports the volumes that the instance shows, and not those on record', async () => {
  const disks = ['/dev/sda1', '/dev/sdf'].map((deviceName) => ({ deviceName, deleteOnTermination: false }));
  rig.proxy.publish({ images: [{ imageId: 'ami-0da7a000000000002', disks }] });
  const cluster = rig.cluster();
  const spec = { ami: { id: 'ami-0da7a000000000002' } };
  const { instanceId, keptVolumeIds } = await rig.millwright.createMachine({ cluster, ...machine({ spec }) });
  await rig.aws.ec2.detachVolume({ InstanceId: instanceId, VolumeId: keptVolumeIds[0], Device: '/dev/sdf' });

  const { resources } = await rig.millwright.deleteCluster({ cluster });
  expect(resources.filter(({ kind }) => kind === 'volume')).toEqual([]);
});

test("a lost member's kept volume is reported, and again when its pool goes", async () => {
  const disks = ['/dev/sda1', '/dev/sdf'].map((deviceName) => ({ deviceName, deleteOnTermination: false }));
  rig.proxy.publish({ images: [{ imageId: 'ami-0da7a000000000003', disks }] });
  const cluster = rig.cluster();
  const pools = [pool({ replicas: 1, spec: { ami: { id: 'ami-0da7a000000000003' } } })];
  const [{ name, instanceId, keptVolumeIds }] = (await rig.millwright.applyCluster({ cluster, pools })).machines;
  await rig.aws.ec2.terminateInstances({ InstanceIds: [instanceId] });

  const { warnings } = await rig.millwright.scalePool({ cluster, name: 'workers', replicas: 0 });
  expect(warnings).toContainEqual(expect.stringContaining(`${name} left volume ${keptVolumeIds[0]}`));
  const { resources } = await rig.millwright.deleteCluster({ cluster });
  expect(resources).toContainEqual(expect.objectContaining({ id: keptVolumeIds[0], outcome: 'left-behind' }));
});

test('a plan warns of a new Kubernetes version on the same image, whether it is named or looked up', async () => {
  const [first, second] = ['ami-0abc0000000000001', 'ami-0abc0000000000002'];
  const imageOwnerId = '111122223333';
  rig.proxy.publish({ images: [{ imageId: first, name: 'unversioned', imageOwnerId }, { imageId: second }] });
  const cluster = rig.cluster();
  const lookup = { ami: undefined, imageLookupOrg: imageOwnerId, imageLookupFormat: 'unversioned' };
  const files = (kubernetesVersion, id) => ({
    cluster,
    machines: [
      machine({ name: 'named', kubernetesVersion, spec: { ami: { id } } }),
      machine({ name: 'found', kubernetesVersion, spec: lookup }),
    ],
    pools: [pool({ replicas: 1, kubernetesVersion, spec: { ami: { id } } })],
  });
  const warnedOf = async (desired) =>
    (await rig.millwright.planCluster(desired)).warnings.flatMap(
      (text) => /^(.*) goes from .* same image/.exec(text)?.[1] ?? [],
    );
  await rig.millwright.applyCluster(files('v1.33.1', first));

  expect(await warnedOf(files('v1.33.1', first))).toEqual([]);
  expect(await warnedOf(files('v1.34.0', first))).toEqual(['machine named', 'machine found', 'pool workers']);
  expect(await warnedOf(files('v1.34.0', second))).toEqual(['machine found']);
});
