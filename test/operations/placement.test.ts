import { beforeAll, expect, test } from 'vitest';
import { REGION } from '../../testing/aws.js';
import { awsCluster, controlPlane, deployment, load, machineTemplate, object, yaml } from '../fixtures/manifests.js';
import { runCommand } from '../support/command.js';
import { inEmptyNamespace } from '../support/empty-namespace.js';
import { idsOf, liveOf, masters, pool } from '../support/fleets.js';
import { launchesOf } from '../support/outcomes.js';
import { cloudConfig, machine } from '../support/requests.js';
import { useRig } from '../support/use-rig.js';
import { failureOf } from '../support/waiting.js';

const rig = useRig();

const SKIP = { allowReplace: true, rollout: { hooks: false } };
const node = (options = {}) => machine({ store: 'ignition-inline', ...options });
const rowsOf = ({ changes }) =>
  changes.map(({ name, action, fields }) => [action, name, ...fields.map(({ path }) => path)].join(' '));
const zonesOf = (cluster) =>
  liveOf(rig, cluster)
    .filter(({ tags }) => tags.Name !== 'md')
    .map(({ tags, zone }) => `${tags.Name} ${zone.at(-1)}`)
    .sort();

/** Subnet ids by a zone's letter. `a2` is a second one in zone a. */
const subnets: Record<string, string> = {};

beforeAll(async () => {
  for (const [index, zone] of [...'abc'].entries()) subnets[zone] = rig.network.subnets[index].id;
  const [{ VpcId }] = (await rig.aws.ec2.describeSubnets({ SubnetIds: [subnets.a] })).Subnets;
  for (const [index, key] of ['d', 'a2'].entries()) {
    const call = { VpcId, AvailabilityZone: REGION + key[0], CidrBlock: `10.0.${200 + index}.0/24` };
    subnets[key] = (await rig.aws.ec2.createSubnet(call)).Subnet.SubnetId;
  }
});

/** Three masters and a pool of two, from Cluster API's objects. */
async function fromFiles(
  name: string,
  keys: string[],
  { spec = {}, isPublic = false, names = undefined, others = [] } = {},
) {
  const listed = keys.map((key) => ({ id: subnets[key], availabilityZone: REGION + key[0], isPublic }));
  const common = { ...rig.spec(), publicIP: isPublic, cloudInit: { insecureSkipSecretsManager: true }, ...spec };
  const documents = [awsCluster(listed), controlPlane(), deployment({ clusterName: undefined }), ...others];
  const templates = ['big', 'small'].map((template) => machineTemplate(template, common));
  const options = { cluster: { name, region: REGION }, bootstrap: { text: cloudConfig() }, names };
  return (await load(yaml(...documents, ...templates), options)).desiredRequest();
}

test.each([false, true])(
  'subnets in another order, one more subnet or one more zone replace nothing (public: %s)',
  async (isPublic) => {
    const { name } = rig.cluster();
    await rig.millwright.applyCluster(await fromFiles(name, [...'bcd'], { isPublic }));

    for (const keys of [[...'dbc'], [...'abcd'], ['a2', ...'abcd']]) {
      const request = await fromFiles(name, keys, { isPublic });
      expect(rowsOf(await rig.millwright.applyCluster(request))).toEqual([
        'none cp-0',
        'none cp-1',
        'none cp-2',
        'none md',
      ]);
      expect(
        (await rig.millwright.createMachines({ cluster: request.cluster, machines: request.machines })).machines,
      ).toHaveLength(3);
    }
    expect(launchesOf(rig, { name })).toHaveLength(5);

    const { cluster, machines } = await fromFiles(name, [...'abcd'], { isPublic, names: ['cp-1'] });
    await rig.millwright.replaceMachine({ cluster, ...machines[0], rollout: SKIP.rollout });
    expect(zonesOf(cluster)).toEqual(['cp-0 b', 'cp-1 c', 'cp-2 d']);
  },
);

test('giving up a zone moves one master, and so does a zone that makes the spread better', async () => {
  const cluster = rig.cluster();
  await rig.millwright.applyCluster({ ...(await fromFiles(cluster.name, [...'abc'])), pools: [] });

  const apply = async (zones) =>
    rig.millwright.applyCluster({ ...(await fromFiles(cluster.name, [...zones])), pools: [], ...SKIP });
  expect(rowsOf(await apply('bc'))).toEqual(['replace cp-0 subnetId', 'none cp-1', 'none cp-2']);
  expect(zonesOf(cluster)).toEqual(['cp-0 b', 'cp-1 b', 'cp-2 c']);

  expect(rowsOf(await apply('bcd'))).toEqual(['none cp-0', 'replace cp-1 availabilityZone', 'none cp-2']);
  expect(zonesOf(cluster)).toEqual(['cp-0 b', 'cp-1 d', 'cp-2 c']);
  expect(rowsOf(await apply('bcd'))).toEqual(['none cp-0', 'none cp-1', 'none cp-2']);
});

test('every subnet that a machine or a pool may use is tried, a second one in the same zone too', async () => {
  const cluster = rig.cluster({ subnets: [subnets.a, subnets.b, subnets.a2].map((id) => ({ id })) });
  const isFull = ({ params }) => params['NetworkInterface.1.SubnetId'] !== subnets.a2;
  rig.proxy.inject({
    action: 'RunInstances',
    match: isFull,
    times: Infinity,
    fault: { error: 'InsufficientFreeAddressesInSubnet' },
  });

  const timeouts = { capacity: '0s' };
  const machines = [
    node({ timeouts }),
    node({ name: 'm1', zoneIndex: 0, timeouts }),
    node({ name: 'm2', failureDomain: `${REGION}a`, timeouts }),
  ];
  await rig.millwright.applyCluster({ cluster, machines, pools: [pool({ timeouts })] });
  expect(liveOf(rig, cluster).map(({ subnetId }) => subnetId)).toEqual(Array(6).fill(subnets.a2));
});

test('volumes in other words plan as none, and a replacement lists the data volumes that it destroys', async () => {
  const [sdf, sdg] = [
    { deviceName: '/dev/sdf', size: 20, type: 'gp3' },
    { deviceName: '/dev/sdg', size: 30 },
  ];
  const cluster = rig.cluster({ additionalTags: { team: 'a' } });
  const wanting = (spec, changes = {}) => ({
    cluster: { ...cluster, ...changes },
    machines: [node({ spec })],
    pools: [pool({ replicas: 1, spec })],
  });
  await rig.millwright.applyCluster(wanting({ rootVolume: { size: 40 }, nonRootVolumes: [sdf, sdg] }));

  const reworded = {
    imageLookupBaseOS: 'ubuntu-24.04',
    capacityReservationPreference: 'Open',
    additionalTags: { team: 'a' },
    rootVolume: { size: 40, encrypted: true },
    nonRootVolumes: [sdg, { ...sdf, iops: 3000, throughput: 125 }],
  };
  expect(rowsOf(await rig.millwright.applyCluster(wanting(reworded, { additionalTags: {} })))).toEqual([
    'none m0',
    'none workers',
  ]);

  const plan = await rig.millwright.planCluster(wanting({ ...reworded, nonRootVolumes: [sdg, { ...sdf, size: 21 }] }));
  expect(rowsOf(plan)).toEqual(['m0', 'workers'].map((name) => `replace ${name} spec.nonRootVolumes.sdf.size`));
  for (const { destroys } of plan.changes)
    expect(destroys.map(({ deviceName }) => deviceName).sort()).toEqual(['/dev/sdf', '/dev/sdg']);
});

test('a type that was changed by hand is drift, and a request that catches up with it replaces nothing', async () => {
  const cluster = rig.cluster();
  const wanting = (instanceType) => ({
    cluster,
    machines: [node({ spec: { instanceType } })],
    pools: [pool({ replicas: 1, spec: { instanceType } })],
  });
  await rig.millwright.applyCluster(wanting('m5.large'));
  const InstanceIds = idsOf(rig, cluster);
  await rig.aws.ec2.stopInstances({ InstanceIds });
  for (const InstanceId of InstanceIds)
    await rig.aws.ec2.modifyInstanceAttribute({ InstanceId, InstanceType: { Value: 'm5.xlarge' } });
  await rig.aws.ec2.startInstances({ InstanceIds });

  const { changes } = await rig.millwright.planCluster(wanting('m5.large'));
  for (const { fields } of changes)
    expect(fields).toContainEqual({ path: 'spec.instanceType', from: 'm5.xlarge', to: 'm5.large' });
  expect((await rig.millwright.auditCluster({ cluster })).findings).toMatchObject([
    { kind: 'drift' },
    { kind: 'drift' },
  ]);

  expect(rowsOf(await rig.millwright.applyCluster(wanting('m5.xlarge')))).toEqual([
    'update m0 spec.instanceType',
    'update workers spec.instanceType',
  ]);
  expect(rowsOf(await rig.millwright.planCluster(wanting('m5.xlarge')))).toEqual(['none m0', 'none workers']);
  expect((await rig.millwright.auditCluster({ cluster })).findings).toEqual([]);
  expect(rowsOf(await (await inEmptyNamespace(rig)).planCluster(wanting('m5.xlarge')))).toEqual([
    'recover m0',
    'recover workers',
  ]);
  expect(idsOf(rig, cluster)).toEqual(InstanceIds);
});

test('a plan says what is left over and what is not made, and nothing is pruned by files that are partly understood', async () => {
  const { name } = rig.cluster();
  const whole = await fromFiles(name, [...'abc']);
  await rig.millwright.applyCluster(whole);

  const fewer = { ...whole, machines: whole.machines.slice(0, 1) };
  const { code, stdout } = await runCommand('plan -f -', rig.settings, fewer);
  expect([code, stdout]).toEqual([0, expect.stringMatching(/2 machines are left over: cp-1, cp-2.*--prune/)]);
  expect(stdout).not.toContain('No changes');

  const partly = { ...(await fromFiles(name, [...'abc'], { others: [object('MachinePool', 'md', {})] })), pools: [] };
  expect((await rig.millwright.planCluster(partly)).omissions).toEqual([
    expect.stringContaining('1 pool is left over: md'),
    expect.stringContaining("MachinePool's machines are not made"),
  ]);
  const failure = await failureOf(rig.millwright.applyCluster({ ...partly, prune: true }));
  expect(failure).toMatchObject({ type: 'Conflict', message: expect.stringContaining('only partly understood') });
  expect(liveOf(rig, { name })).toHaveLength(5);
});

test('a plan warns of an even control plane, the roll of a single master, and a pool on an older minor', async () => {
  const cluster = rig.cluster();
  const wanting = (kubernetesVersion, names) => ({
    cluster,
    machines: masters({ kubernetesVersion }, names),
    pools: [pool({ replicas: 0, kubernetesVersion: 'v1.32.0' })],
  });
  await rig.millwright.applyCluster(wanting('v1.32.0', ['m0']));

  const warningsOf = async (request) => (await rig.millwright.planCluster(request)).warnings;
  expect(await warningsOf(wanting('v1.32.0', ['m0']))).toEqual([]);
  expect(await warningsOf(wanting('v1.32.0', ['m0', 'm1']))).toEqual([expect.stringContaining('even number')]);
  expect(await warningsOf(wanting('v1.33.0', ['m0']))).toEqual([
    expect.stringContaining('older minor'),
    expect.stringContaining('snapshot'),
    expect.stringContaining('on the same image'),
  ]);
});
