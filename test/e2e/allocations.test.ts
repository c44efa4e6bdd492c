import { describe, expect, test } from 'vitest';
import { moveAddress } from '../../activities/ec2/addresses.js';
import { launchForeign, tagsOf } from '../support/account.js';
import { sessionsAt } from '../support/direct-engine.js';
import { request } from '../support/requests.js';
import { useRig } from '../support/use-rig.js';
import { failureOf, FOR_EVER, until } from '../support/waiting.js';
import { sent, writesIn } from '../support/wire.js';

const rig = useRig();

const POOL = 'ipv4pool-ec2-0123';
const withAddress = (order) => ({
  publicIP: true,
  elasticIpPool: { publicIpv4Pool: POOL, publicIpv4PoolFallbackOrder: order },
});
const WITH_HOST = { tenancy: 'host', hostAffinity: 'host', dynamicHostAllocation: {} };
const WITH_BOTH = { ...withAddress('none'), ...WITH_HOST };

const create = (cluster, spec, options) =>
  rig.millwright.createMachine(request(cluster, { store: 'ignition-inline', spec, ...options }));

test('an address and a host are made once through lost replies, and released only after termination', async () => {
  const cluster = rig.cluster();
  for (const action of ['AllocateAddress', 'AllocateHosts', 'AssociateAddress']) {
    rig.proxy.inject({ action, fault: 'lose-reply' });
  }
  const machine = await create(cluster, WITH_BOTH);
  expect(await create(cluster, WITH_BOTH)).toEqual(machine);
  expect(await rig.kinds()).toEqual(['address', 'host', 'instance']);
  expect(sent(rig.proxy.calls, 'RunInstances')).toMatchObject([
    { 'NetworkInterface.1.AssociatePublicIpAddress': 'false' },
  ]);

  await rig.proxy.reset();
  rig.proxy.configure({ shuttingDownMs: FOR_EVER });
  const deleting = rig.millwright.deleteMachine({ cluster, name: 'm0' });
  await until(() => rig.proxy.count(({ params }) => params['Filter.1.Name'] === 'instance-id') >= 3);
  expect(writesIn(rig.proxy.calls)).toEqual(['TerminateInstances']);
  rig.proxy.configure({ shuttingDownMs: 0 });

  expect((await deleting).resources).toMatchObject([
    { kind: 'instance', outcome: 'deleted' },
    { kind: 'address', id: expect.stringMatching(/^eipalloc-/), outcome: 'deleted' },
    { kind: 'host', id: expect.stringMatching(/^h-/), outcome: 'deleted' },
  ]);
  expect(await rig.kinds()).toEqual([]);
});

test('a launch that fails gives both back', async () => {
  rig.proxy.inject({ action: 'RunInstances', fault: { error: 'VcpuLimitExceeded' } });
  expect((await failureOf(create(rig.cluster(), WITH_BOTH))).type).toBe('QuotaExceeded');
  expect(writesIn(rig.proxy.calls).slice(0, 3)).toEqual(['AllocateAddress', 'AllocateHosts', 'RunInstances']);
  expect(await rig.kinds()).toEqual([]);
});

test('a release that is denied is reported, and the next delete finishes it', async () => {
  const cluster = rig.cluster();
  await create(cluster, WITH_BOTH);
  rig.proxy.inject({ action: 'ReleaseAddress', fault: 'denied' });
  expect((await failureOf(rig.millwright.deleteMachine({ cluster, name: 'm0' }))).type).toBe('CleanupIncomplete');
  expect(await rig.kinds()).toEqual(['address']);
  await rig.millwright.deleteMachine({ cluster, name: 'm0' });
  expect(await rig.kinds()).toEqual([]);
});

test('each fallback gets a host that fits it, and the unused one is released', async () => {
  rig.proxy.inject({ action: 'AllocateHosts', fault: { error: 'InsufficientHostCapacity' } });
  rig.proxy.inject({ action: 'RunInstances', fault: { error: 'InsufficientFreeAddressesInSubnet' } });
  const fallbacks = [{ instanceType: 'c5.large' }, { subnet: rig.network.subnets[1] }];
  await create(rig.cluster(), WITH_HOST, { fallbacks });

  expect(sent(rig.proxy.calls, 'AllocateHosts')).toMatchObject([
    { InstanceType: 'm5.large', AvailabilityZone: 'us-east-1a' },
    { InstanceType: 'c5.large', AvailabilityZone: 'us-east-1a' },
    { InstanceType: 'm5.large', AvailabilityZone: 'us-east-1b' },
  ]);
  const hosts = (await rig.holdings()).filter(({ kind }) => kind === 'host');
  expect(hosts).toEqual([{ kind: 'host', id: sent(rig.proxy.calls, 'RunInstances')[1]['Placement.HostId'] }]);
});

describe('when the pool is empty', () => {
  const emptyThePool = () =>
    rig.proxy.inject({
      action: 'AllocateAddress',
      match: ({ params }) => params.PublicIpv4Pool === POOL,
      fault: { error: 'InsufficientAddressCapacity' },
      times: Infinity,
    });

  test("amazon-pool takes one of Amazon's addresses", async () => {
    emptyThePool();
    const { instanceId } = await create(rig.cluster(), withAddress('amazon-pool'));
    const { Addresses } = await rig.aws.ec2.describeAddresses({});
    expect(Addresses).toMatchObject([{ InstanceId: instanceId, PublicIpv4Pool: 'amazon' }]);
  });

  test('none fails before anything is launched', async () => {
    emptyThePool();
    const error = await failureOf(create(rig.cluster(), withAddress('none')));
    expect(error).toMatchObject({ type: 'NoCapacity', details: { awsCode: 'InsufficientAddressCapacity' } });
    expect(rig.proxy.calls.filter(({ write }) => write)).toMatchObject([{ action: 'AllocateAddress' }]);
  });
});

describe('an Elastic IP', () => {
  const ADDRESS = { publicIP: true, elasticIpPool: {} };
  const shown = async () => (await rig.aws.ec2.describeAddresses({})).Addresses.at(-1);

  test('on an interface that outlives the instance is detached and released', async () => {
    const { NetworkInterface } = await rig.aws.ec2.createNetworkInterface({ SubnetId: rig.network.subnets[0].id });
    const cluster = rig.cluster();
    await create(cluster, { ...ADDRESS, networkInterfaces: [NetworkInterface.NetworkInterfaceId] });
    await rig.millwright.deleteMachine({ cluster, name: 'm0', timeouts: { cleanup: '30s' } });
    expect(await rig.kinds()).toEqual([]);
  });

  test('that someone has given to a live instance is left on it, and reported', async () => {
    const cluster = rig.cluster();
    await create(cluster, ADDRESS);
    const InstanceId = await launchForeign(rig.aws);
    await rig.aws.ec2.associateAddress({
      AllocationId: (await shown()).AllocationId,
      InstanceId,
      AllowReassociation: true,
    });
    const error = await failureOf(rig.millwright.deleteMachine({ cluster, name: 'm0', timeouts: { cleanup: '2s' } }));
    expect(error).toMatchObject({ type: 'CleanupIncomplete', message: expect.stringContaining(InstanceId) });
    expect(await shown()).toMatchObject({ InstanceId });
  });

  test("is of its Local Zone's border group, which no fallback may leave", async () => {
    const { ec2 } = rig.aws;
    const [regional] = rig.network.subnets;
    const [{ VpcId }] = (await ec2.describeSubnets({ SubnetIds: [regional.id] })).Subnets;
    const { Subnet } = await ec2.createSubnet({
      VpcId,
      CidrBlock: '10.0.240.0/24',
      AvailabilityZone: 'us-east-1-bos-1a',
    });
    const spec = { ...ADDRESS, subnet: { id: Subnet.SubnetId } };
    const cluster = rig.cluster();

    const error = await failureOf(create(cluster, spec, { fallbacks: [{ subnet: regional }] }));
    expect(error.details.problems).toMatchObject([{ path: 'fallbacks[0].subnet' }]);
    await create(cluster, spec);
    expect(await shown()).toMatchObject({ NetworkBorderGroup: 'us-east-1-bos-1' });
    await rig.millwright.deleteMachine({ cluster, name: 'm0' });
    expect(await rig.kinds()).toEqual([]);
  });

  test('whose instance is terminated as it is attached fails the launch', async () => {
    const before = ({ params }) => rig.proxy.interrupt(params.InstanceId);
    rig.proxy.inject({ action: 'AssociateAddress', fault: { before } });
    expect((await failureOf(create(rig.cluster(), ADDRESS))).type).toBe('LaunchFailed');
    expect(await rig.kinds()).toEqual([]);
  });

  test('moves to a successor with its token, however it is found and however often', async () => {
    const cluster = rig.cluster();
    await create(cluster, ADDRESS);
    const before = await shown();
    const old = { kind: 'address', token: tagsOf(before)['millwright/token'] };
    const successor = { instanceId: await launchForeign(rig.aws), token: 'next-address' };
    const engine = { aws: sessionsAt(rig.proxy.endpoint), settings: { lagWindowMs: 0 } };

    for (const allocation of [old, old, { ...old, id: before.AllocationId }]) {
      expect(await moveAddress(engine, { cluster, name: 'm0' }, allocation, successor, 0)).toBe(before.PublicIp);
      const after = await shown();
      expect(after.InstanceId).toBe(successor.instanceId);
      expect(tagsOf(after)).toEqual({ ...tagsOf(before), 'millwright/token': successor.token });
    }
  });
});
