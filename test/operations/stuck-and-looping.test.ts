import { describe, expect, onTestFinished, test } from 'vitest';
import { launchesSent } from '../support/bootstrap-data.js';
import { actionsOf, idsOf, liveOf, masters, needsAttention, peakOf, pool } from '../support/fleets.js';
import { launchesOf } from '../support/outcomes.js';
import { machine } from '../support/requests.js';
import { useRig } from '../support/use-rig.js';
import { failureOf, FOR_EVER, until } from '../support/waiting.js';
import { afterLooks, attentionOf, watchOf } from '../support/watch.js';

// Guarantee 16: work that cannot go on fails or says why, and launches that yield nothing slow down.

const rig = useRig();

const INLINE = { store: 'cloud-init-inline' };
const HEALING = { every: '300ms', after: '0s', maxUnhealthy: 2 };
const LARGER = { instanceType: 'm5.xlarge' };

const workers = (options = {}) => pool({ ...INLINE, replicas: 2, ...options });
const progressOf = async (operation) => JSON.stringify(await operation.progress());

function newCluster(changes = {}) {
  const cluster = rig.cluster(changes);
  onTestFinished(() => rig.proxy.reset().then(() => rig.millwright.deleteCluster({ cluster })));
  return cluster;
}

async function running(wanted, changes = {}) {
  const cluster = newCluster(changes);
  await rig.millwright.applyCluster({ cluster, ...wanted });
  return { cluster, ids: idsOf(rig, cluster) };
}

describe('members that end as soon as they launch', () => {
  test.for([
    ['Client.UserInitiatedShutdown', 'LaunchFailed', 8],
    ['Server.SpotInstanceTermination', 'LaunchFailed', 24],
    ['Server.InsufficientInstanceCapacity', 'NoCapacity', 24],
  ])('for %s slow the launches down, and fail the request', async ([code, type, most]) => {
    const cluster = newCluster();
    rig.proxy.configure({ dieAtLaunch: { code, message: code, launches: Infinity } });
    const pools = [workers({ timeouts: { ready: '4s', capacity: '4s' } })];
    expect(await failureOf(rig.millwright.applyCluster({ cluster, pools }))).toMatchObject({
      type,
      message: expect.stringContaining(code),
    });
    // Four rounds, after pauses of 1, 2 and 4 seconds. For capacity or a reclaim, each member is tried in every subnet.
    expect(launchesOf(rig, cluster).length).toBeLessThanOrEqual(most);
  });

  test('by being stopped slow healing down, and need attention', async () => {
    const { cluster, ids } = await running({ pools: [workers({ heal: HEALING, replicas: 1 })] });
    const stopNewest = () => rig.aws.ec2.stopInstances({ InstanceIds: [idsOf(rig, cluster).at(-1)] });
    rig.proxy.inject({ action: 'RunInstances', times: Infinity, fault: { after: stopNewest } });
    await rig.aws.ec2.stopInstances({ InstanceIds: ids });
    await until(() => launchesOf(rig, cluster).length === 4 && needsAttention(rig, cluster));
    const [, , third, fourth] = launchesOf(rig, cluster);
    expect(fourth.launchedAt - third.launchedAt).toBeGreaterThanOrEqual(4000);
  });
});

describe('healing makes a member again', () => {
  test('while every launch in one zone answers 503', async () => {
    const { cluster } = await running({ pools: [workers({ heal: HEALING, replicas: 3 })] });
    const [ofBadZone, ofGoodZone] = liveOf(rig, cluster);
    const match = ({ params }) => Object.values(params).includes(ofBadZone.subnetId);
    const outage = rig.proxy.inject({
      action: 'RunInstances',
      match,
      times: Infinity,
      fault: { error: 'Unavailable', status: 503 },
    });
    // A reclaim would have that zone passed over.
    await rig.aws.ec2.terminateInstances({ InstanceIds: [ofBadZone.instanceId] });
    await outage.hit;
    await rig.proxy.interrupt(ofGoodZone.instanceId);
    await until(() => idsOf(rig, cluster).length === 3);
    expect(peakOf(rig, cluster)).toBe(3);
  });

  test.for(['an unused fallback', 'the pool itself'])('though a subnet of %s has been deleted', async (whose) => {
    const [first] = rig.network.subnets;
    const [{ VpcId }] = (await rig.aws.ec2.describeSubnets({ SubnetIds: [first.id] })).Subnets;
    const { Subnet } = await rig.aws.ec2.createSubnet({
      VpcId,
      AvailabilityZone: 'us-east-1d',
      CidrBlock: '10.0.200.0/24',
    });
    const subnet = { id: Subnet.SubnetId };
    const places = whose === 'the pool itself' ? { subnets: [first, subnet] } : { fallbacks: [{ subnet }] };
    const { cluster } = await running({ pools: [workers({ heal: HEALING, ...places })] });
    await rig.workers.at(-1).kill();
    await rig.proxy.interrupt(
      liveOf(rig, cluster).toSorted((one) => (one.subnetId === subnet.id ? -1 : 1))[0].instanceId,
    );
    await rig.aws.ec2.deleteSubnet({ SubnetId: subnet.id });
    // A new worker has looked nothing up.
    await rig.addWorker();
    await until(() => idsOf(rig, cluster).length === 2);
    expect(liveOf(rig, cluster).map(({ subnetId }) => subnetId)).not.toContain(subnet.id);
  });
});

describe('deleteCluster does not wait for a hook that nobody serves', () => {
  const rollout = { hooks: { taskQueue: 'unserved', beforeDelete: 'drain' } };
  test.for([
    ['applyCluster', { machines: [machine(INLINE)], prune: true, rollout }],
    ['deletePool', { name: 'workers', rollout }],
  ])('in %s', async ([workflow, input]) => {
    const { cluster } = await running({ machines: [machine(INLINE)], pools: [workers()] });
    const stuck = await rig.millwright.start(workflow, { cluster, ...input });
    await until(async () => /no worker is serving hook drain/.test(await progressOf(stuck)));

    rig.proxy.configure({ shuttingDownMs: FOR_EVER });
    const remove = await rig.millwright.start('deleteCluster', { cluster });
    await until(() => liveOf(rig, cluster).every(({ state }) => state === 'shutting-down'));
    await until(async () => /removing 2 members/.test(await progressOf(remove)));
    rig.proxy.configure({ shuttingDownMs: 0 });
    await remove.result();
    expect(await failureOf(stuck.result())).toMatchObject({ type: 'Aborted' });
  });
});

test('a roll goes on while its old instances are still shutting down', async () => {
  const wanted = (spec) => ({ machines: [machine({ ...INLINE, spec })], pools: [workers({ spec })] });
  const { cluster } = await running(wanted({}));
  rig.proxy.configure({ shuttingDownMs: FOR_EVER });
  await rig.millwright.applyCluster({ cluster, ...wanted(LARGER), allowReplace: true });
  expect(launchesOf(rig, cluster).map(({ instanceType, state }) => `${instanceType} ${state}`)).toEqual([
    ...Array(3).fill('m5.large shutting-down'),
    ...Array(3).fill('m5.xlarge running'),
  ]);
  expect(actionsOf(await rig.millwright.planCluster({ cluster, ...wanted(LARGER) }))).toEqual([
    'none m0',
    'none workers',
  ]);
});

test.for(['machines', 'pools'])(
  'under throttling, short URLs for %s are signed again ever less often',
  async (list) => {
    const cluster = newCluster({ s3Bucket: { presignedURLDuration: '1s' } });
    const throttle = rig.faults.throttle('ec2:RunInstances');
    const entry = list === 'pools' ? pool({ store: 'ignition-s3', replicas: 1 }) : machine();
    const apply = await rig.millwright.start('applyCluster', { cluster, [list]: [entry] });
    const signedAt = () => [
      ...new Map(
        launchesSent(rig)
          .reverse()
          .map(({ userData, at }) => [userData, at]),
      ).values(),
    ];
    await until(() => signedAt()[0] - signedAt()[1] > 4000);
    expect(signedAt().length).toBeLessThan(10);
    throttle.remove();
    await apply.result();
  },
);

test("a pool's data lasts for its ttl from a launch that a crash has put off", async () => {
  const cluster = newCluster();
  const crash = rig.proxy.inject({ action: 'RunInstances', fault: 'hang' });
  const pools = [pool({ replicas: 1, bootstrap: { ttl: '6s' } })];
  const apply = await rig.millwright.start('applyCluster', { cluster, pools });
  await crash.hit;
  await rig.replaceWorker();
  await apply.result();
  const { at } = await rig.proxy.waitFor('DeleteSecret');
  expect(at - launchesOf(rig, cluster)[0].launchedAt).toBeGreaterThanOrEqual(6000);
});

test('the gate is not passed on a status check that is not applicable, but for that of EBS', async () => {
  const node = { cluster: newCluster(), ...machine(INLINE) };
  await rig.millwright.createMachine(node);
  const replace = (newInstances) => {
    rig.proxy.configure({ newInstances });
    return rig.millwright.replaceMachine({ ...node, rollout: { healthy: '3s' } });
  };
  expect((await failureOf(replace({ instanceStatus: 'not-applicable' }))).message).toMatch(/check is not-applicable/);
  expect(await replace({ ebsStatus: 'not-applicable' })).toMatchObject({ state: 'running' });
});

test('a master that a classic balancer is still registering is not taken for unhealthy', async () => {
  const Listeners = [{ Protocol: 'TCP', LoadBalancerPort: 6443, InstancePort: 6443 }];
  await rig.aws.elb.createLoadBalancer({ LoadBalancerName: 'api', Listeners, Subnets: [rig.network.subnets[0].id] });
  rig.proxy.configure({ targetInitialMs: FOR_EVER });
  const { cluster } = await running(
    { machines: masters(INLINE, ['m0']) },
    { controlPlaneClassicLoadBalancers: ['api'] },
  );
  expect((await rig.millwright.describeMachine({ cluster, name: 'm0' })).targets).toMatchObject([{ state: 'initial' }]);
});

describe('a pool that heals', () => {
  test('says so if it cannot read the status checks', async () => {
    const denial = rig.faults.deny('ec2:DescribeInstanceStatus');
    const { cluster } = await running({ pools: [workers({ heal: HEALING })] });
    await until(() => needsAttention(rig, cluster));
    expect((await attentionOf(rig, cluster)).join()).toMatch(/failed status checks are not seen/);
    denial.remove();
    await until(async () => !(await needsAttention(rig, cluster)));
  });

  test('sets no timer and adds nothing to its history while all is well', async () => {
    const { cluster } = await running({ pools: [workers({ heal: HEALING })] });
    const watch = await watchOf(rig, cluster);
    async function historyLength() {
      await afterLooks(rig, cluster, 6);
      return (await watch.describe()).historyLength;
    }
    expect(await historyLength()).toBe(await historyLength());
  });
});

test('an activity that keeps failing for a bug needs attention, and says so', async () => {
  const cluster = rig.cluster();
  // No release has ever written such a ledger, so reading it is a TypeError.
  const record = await rig.temporal.workflow.start('machineRecord', {
    workflowId: `millwright/machine/${rig.account}/${cluster.region}/${cluster.name}/m0`,
    taskQueue: 'unserved',
    memo: { record: { queue: [], ledger: { machine: { resources: 7 } } } },
  });
  await record.terminate();
  const list = await rig.millwright.start('listMachines', { cluster, names: ['m0'] });
  onTestFinished(list.cancel);
  await until(() => needsAttention(rig, cluster));
  expect((await list.progress()).detail).toMatch(/activity describeMachines keeps failing.*TypeError/);
});
