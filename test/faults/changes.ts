import assert from 'node:assert/strict';
import { describeInstance } from '../support/account.js';
import { liveOf, masters, pool } from '../support/fleets.js';
import type { Rig } from '../support/rig.js';
import type { Request } from './strike.js';

/** One request to a cluster that exists already, and what must be so during it and after it. */
export interface Change {
  /** For the `applyCluster` that makes the cluster. */
  before: object;
  request: Request;
  /** Another caller's request, which asks for at least as much. By default, the same one. */
  secondCaller?: Request;
  /** Deletes what the request is about. */
  competingDelete: Request;
  /** How many instances are left when that has. */
  spared: number;
  /** The fewest ready instances, and the most instances, at any moment. */
  bounds: [fewest: number, most: number];
  /** The target groups in which an instance has to be healthy to be ready. */
  groups?: string[];
  /** How many instances it launches if nothing fails. */
  launches: number;
  /** Looks at the cluster before the request, and returns the check of the cluster after it. */
  expectation: () => Promise<() => Promise<void>>;
}

const LARGER = 'm5.xlarge';

const arnsOf = ({ network }: Rig) => network.controlPlaneTargetGroups.map(({ arn }) => arn);
const idsOf = async (rig: Rig, kind: string) =>
  (await rig.holdings()).flatMap((holding) => (holding.kind === kind ? holding.id : [])).sort();

async function checkControlPlane(rig: Rig, cluster, names: string[]) {
  const live = liveOf(rig, cluster);
  const found = live.map(({ tags, state }) => `${tags.Name} ${state}`).sort();
  const wanted = names.map((name) => `${name} running`);
  assert.deepEqual(found, wanted, `not exactly one instance a name: ${found.join(', ')}`);
  const targets = arnsOf(rig).flatMap((arn) => live.map(({ instanceId }) => `${arn} ${instanceId}`));
  assert.deepEqual(await idsOf(rig, 'target'), targets.sort(), 'the balancers do not hold exactly the live instances');
}

/** Tags, groups, metadata options and balancers, all at once. */
function update(rig: Rig, cluster): Change {
  const { controlPlaneTargetGroups, securityGroups } = rig.network;
  const spec = {
    additionalSecurityGroups: [{ id: securityGroups.node }],
    instanceMetadataOptions: { httpPutResponseHopLimit: 3 },
  };
  const [joined] = controlPlaneTargetGroups;
  const ownGroups = { controlplane: securityGroups.controlplane };
  const changed = { ...cluster, securityGroups: ownGroups, additionalTags: { team: 'new' }, controlPlaneTargetGroups };
  return {
    before: {
      cluster: { ...changed, additionalTags: { old: 'x' }, controlPlaneTargetGroups: [joined] },
      machines: masters({ spec: { additionalSecurityGroups: [{ id: securityGroups.lb }] } }, ['m0']),
    },
    request: ['applyCluster', { cluster: changed, machines: masters({ spec }, ['m0']) }],
    competingDelete: ['deleteMachine', { cluster, name: 'm0' }],
    spared: 0,
    bounds: [1, 1],
    launches: 0,
    async expectation() {
      const [{ instanceId }] = liveOf(rig, cluster);
      return async () => {
        await checkControlPlane(rig, cluster, ['m0']);
        const { SecurityGroups, MetadataOptions } = await describeInstance(rig.aws, instanceId);
        const [{ tags }] = liveOf(rig, cluster);
        const groups = SecurityGroups.map(({ GroupId }) => GroupId).sort();
        assert.deepEqual(groups, [securityGroups.controlplane, securityGroups.node].sort());
        assert.deepEqual([tags.team, tags.old, MetadataOptions.HttpPutResponseHopLimit], ['new', undefined, 3]);
      };
    },
  };
}

/** One of two masters, each with balancers, an Elastic IP and stored data. The second caller replaces both. */
function replace(rig: Rig, plain): Change {
  const cluster = { ...plain, controlPlaneTargetGroups: rig.network.controlPlaneTargetGroups };
  const spec = { publicIP: true, elasticIpPool: {} };
  const roll = (names): Request => [
    'applyCluster',
    {
      cluster,
      machines: masters({ spec: { ...spec, instanceType: LARGER } }, names),
      allowReplace: true,
      rollout: { hooks: false },
    },
  ];
  async function addresses() {
    const nameOf = (id) => liveOf(rig, cluster).find(({ instanceId }) => instanceId === id)?.tags.Name;
    const { Addresses } = await rig.aws.ec2.describeAddresses({});
    return Addresses.map(({ InstanceId, PublicIp }) => `${nameOf(InstanceId)} ${PublicIp}`).sort();
  }
  const dataOfFirst = async () => (await idsOf(rig, 'secret')).filter((id) => id.includes('/m0/'));
  return {
    before: { cluster, machines: masters({ spec }, ['m0', 'm1']) },
    request: roll(['m0']),
    secondCaller: roll(['m1', 'm0']),
    competingDelete: ['deleteMachine', { cluster, name: 'm0' }],
    spared: 1,
    bounds: [2, 3],
    groups: arnsOf(rig),
    launches: 1,
    async expectation() {
      const [kinds, held, oldData] = [await rig.kinds(), await addresses(), await dataOfFirst()];
      return async () => {
        await checkControlPlane(rig, cluster, ['m0', 'm1']);
        assert.equal(liveOf(rig, cluster).find(({ tags }) => tags.Name === 'm0').instanceType, LARGER);
        assert.deepEqual(await addresses(), held, 'each name keeps its Elastic IP');
        assert.deepEqual(await rig.kinds(), kinds, 'the cluster holds as much of each kind as before');
        assert.notDeepEqual(await dataOfFirst(), oldData, 'the successor has data of its own');
      };
    },
  };
}

const SURGE = 2;

/** `from` and `to` count members. */
function changePool(from: number, to: number, requestFor: (cluster) => Request, instanceType = 'm5.large') {
  const isRoll = instanceType === LARGER;
  return (rig: Rig, cluster): Change => ({
    before: { cluster, pools: from > 0 ? [pool({ replicas: from })] : [] },
    request: requestFor(cluster),
    competingDelete: ['deletePool', { cluster, name: 'workers' }],
    spared: 0,
    bounds: [Math.min(from, to), Math.max(from, to + (isRoll ? SURGE : 1))],
    launches: isRoll ? to : Math.max(0, to - from),
    expectation: async () => async () => {
      const members = liveOf(rig, cluster).map((member) => `${member.instanceType} ${member.state}`);
      assert.deepEqual(members, Array(to).fill(`${instanceType} running`), `the pool has: ${members.join(', ')}`);
      if (to === 0) assert.deepEqual(await rig.holdings(), [], 'the pool has left something');
    },
  });
}

const scaleTo = (replicas: number) => (cluster) => ['scalePool', { cluster, name: 'workers', replicas }];
const applyPool = (options) => (cluster) => [
  'applyCluster',
  { cluster, pools: [pool(options)], ...(options.spec && { allowReplace: true, rollout: { maxSurge: SURGE } }) },
];

export const CHANGES: Record<string, (rig: Rig, cluster) => Change> = {
  update,
  replace,
  'pool-create': changePool(0, 4, applyPool({ replicas: 4 })),
  'pool-scale-out': changePool(1, 4, scaleTo(4)),
  'pool-scale-in': changePool(4, 2, scaleTo(2)),
  'pool-roll': changePool(3, 3, applyPool({ replicas: 3, spec: { instanceType: LARGER } }), LARGER),
  'pool-delete': changePool(3, 0, (cluster) => ['deletePool', { cluster, name: 'workers' }]),
};
