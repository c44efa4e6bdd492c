import { expect, test } from 'vitest';
import { REGION } from '../../testing/aws.js';
import { launchForeign } from '../support/account.js';
import { liveOf, pool } from '../support/fleets.js';
import { machine } from '../support/requests.js';
import { useRig } from '../support/use-rig.js';

const rig = useRig();

const node = (spec = {}) => machine({ name: 'n0', store: 'ignition-inline', spec });
const actionsOf = async (request) => (await rig.millwright.planCluster(request)).changes.map(({ action }) => action);
const warningsOf = async (request) => (await rig.millwright.planCluster(request)).warnings.join('\n');
const addressOn = async (id) =>
  (await rig.aws.ec2.describeAddresses({ Filters: [{ Name: 'instance-id', Values: [id] }] })).Addresses[0];

test('an Elastic IP that was detached or moved is drift, and an apply attaches it again', async () => {
  const cluster = rig.cluster();
  const request = { cluster, machines: [node({ publicIP: true, elasticIpPool: {} })] };
  const [{ instanceId }] = (await rig.millwright.applyCluster(request)).machines;
  const { AllocationId } = await addressOn(instanceId);
  const findings = async () => (await rig.millwright.auditCluster({ cluster })).findings;
  const detach = async () =>
    rig.aws.ec2.disassociateAddress({ AssociationId: (await addressOn(instanceId)).AssociationId });

  for (const InstanceId of [undefined, await launchForeign(rig.aws, {})]) {
    await detach();
    if (InstanceId) await rig.aws.ec2.associateAddress({ AllocationId, InstanceId });
    expect(await findings()).toMatchObject([{ kind: 'drift', detail: expect.stringContaining('elasticIp') }]);
    expect((await rig.millwright.applyCluster(request)).changes).toMatchObject([
      { action: 'update', fields: [{ path: 'elasticIp', from: expect.stringContaining(InstanceId ?? 'detached') }] },
    ]);
    expect(await addressOn(instanceId)).toMatchObject({ AllocationId });
  }
  expect(await actionsOf(request)).toEqual(['none']);

  await detach();
  await rig.aws.ec2.releaseAddress({ AllocationId });
  expect(await warningsOf(request)).toContain('has been released');
});

test("a plan names an adopted instance's group, and the Elastic IP that its replacement would lose", async () => {
  const cluster = rig.cluster();
  const instanceID = await launchForeign(rig.aws, { 'karpenter.sh/nodepool': 'batch' });
  const { AllocationId, PublicIp } = await rig.aws.ec2.allocateAddress({ Domain: 'vpc' });
  await rig.aws.ec2.associateAddress({ AllocationId, InstanceId: instanceID });
  const adopted = { name: 'n0', role: 'node', adopt: true, spec: { instanceID } };

  expect(await warningsOf({ cluster, machines: [adopted] })).toContain('NodePool batch');
  const { warnings } = await rig.millwright.createMachine({ cluster, ...adopted });
  expect(warnings.join()).toContain('NodePool batch');
  expect(await warningsOf({ cluster, machines: [node({ instanceType: 'm5.xlarge' })] })).toContain(
    `loses Elastic IP ${PublicIp}`,
  );
});

test("a KMS key's id in place of its ARN changes nothing, and another key replaces", async () => {
  const cluster = rig.cluster();
  const withKey = (encryptionKey: string) => {
    const spec = { rootVolume: { size: 40, encryptionKey } };
    return { cluster, machines: [node(spec)], pools: [pool({ replicas: 1, spec })] };
  };
  await rig.millwright.applyCluster(withKey(`arn:aws:kms:${REGION}:123456789012:key/one`));
  expect(await actionsOf(withKey('one'))).toEqual(['none', 'none']);
  expect(await actionsOf(withKey('two'))).toEqual(['replace', 'replace']);
});

test('a launch into a subnet with IPv6 names assignPrimaryIPv6, unless the spec sets it', async () => {
  const { VpcId } = (await rig.aws.ec2.createVpc({ CidrBlock: '10.9.0.0/16' })).Vpc;
  const { Subnet } = await rig.aws.ec2.createSubnet({
    VpcId,
    CidrBlock: '10.9.0.0/24',
    Ipv6CidrBlock: '2001:db8::/64',
  });
  const cluster = rig.cluster({ subnets: [{ id: Subnet.SubnetId }] });
  expect(await warningsOf({ cluster, machines: [node()] })).toContain('assignPrimaryIPv6');
  expect(await warningsOf({ cluster, pools: [pool({ replicas: 1 })] })).toContain('assignPrimaryIPv6');
  expect(await warningsOf({ cluster, machines: [node({ assignPrimaryIPv6: 'disabled' })] })).not.toContain('IPv6');
});

test('a subnet that is taken from a pool loses its members, though a fallback once named it', async () => {
  const cluster = rig.cluster();
  const [a, b] = rig.network.subnets;
  const request = (more) => ({ cluster, pools: [pool({ replicas: 2, ...more })] });
  await rig.millwright.applyCluster(request({ subnets: [a, b], fallbacks: [{ subnet: b }] }));
  expect(new Set(liveOf(rig, cluster).map(({ zone }) => zone)).size).toBe(2);
  expect(await actionsOf(request({ subnets: [a] }))).toEqual(['replace']);
  await rig.millwright.applyCluster(request({ subnets: [a], fallbacks: [{ subnet: b }] }));
  expect(await actionsOf(request({ subnets: [a] }))).toEqual(['replace']);
});

test('members that a fallback placed outlast it, until the cluster gives up their subnet', async () => {
  const [a, b] = rig.network.subnets;
  const cluster = rig.cluster({ subnets: [a, b] });
  const pools = [pool({ replicas: 1, subnets: [a] })];
  rig.proxy.configure({ capacity: [{ zone: `${REGION}a`, instances: 0 }] });
  await rig.millwright.applyCluster({ cluster, pools: [{ ...pools[0], fallbacks: [{ subnet: b }] }] });
  expect((await rig.millwright.applyCluster({ cluster, pools })).changes).toMatchObject([{ action: 'update' }]);
  expect(await actionsOf({ cluster, pools })).toEqual(['none']);
  expect(await actionsOf({ cluster: { ...cluster, subnets: [a] }, pools })).toEqual(['replace']);
});
