import assert from 'node:assert/strict';
import { describeInstance } from '../support/account.js';
import { inline } from '../support/bootstrap-data.js';
import { idsOf, liveOf, masters, pool } from '../support/fleets.js';
import type { Rig } from '../support/rig.js';
import { NEWER_TAGS, STARTS } from './checker.js';
import { POOL_CHANGES } from './pool-changes.js';
import type { Request } from './strike.js';

/** One request to a cluster that exists already, and what must be so during it and after it. */
export interface Change {
  /** For the `applyCluster` that makes the cluster. */
  before: object;
  request: Request;
  /** Another caller's request, which asks for at least as much. By default, the same one. */
  secondCaller?: Request;
  /** A request that began later and asks for a tag besides, on the machine or pool that it names first. */
  newer?: Request;
  /** The cluster remembers every hook. */
  hasHooks?: boolean;
  /** Deletes what the request is about. */
  competingDelete: Request;
  /** How many instances are left when that has. */
  spared: number;
  /** The fewest ready instances, and the most instances, at any moment. */
  bounds: [fewest: number, most: number];
  /** The target groups in which an instance has to be healthy to be ready. */
  groups?: string[];
  /** How many instances it launches if nothing fails, and how many more the second caller does. */
  launches: number;
  secondLaunches?: number;
  /** Looks at the cluster before the request, and returns the check of the cluster after it. */
  expectation: () => Promise<() => Promise<void>>;
}

const LARGER = 'm5.xlarge';
const TAGGED = { additionalTags: NEWER_TAGS };

const arnsOf = ({ network }: Rig) => network.controlPlaneTargetGroups.map(({ arn }) => arn);
const heldIds = async (rig: Rig, kind: string) =>
  (await rig.holdings()).flatMap((holding) => (holding.kind === kind ? holding.id : [])).sort();

async function checkControlPlane(rig: Rig, cluster, names: string[]) {
  const live = liveOf(rig, cluster);
  const found = live.map(({ tags, state }) => `${tags.Name} ${state}`).sort();
  const wanted = names.map((name) => `${name} running`);
  assert.deepEqual(found, wanted, `not exactly one instance a name: ${found.join(', ')}`);
  const targets = arnsOf(rig).flatMap((arn) => live.map(({ instanceId }) => `${arn} ${instanceId}`));
  assert.deepEqual(
    await heldIds(rig, 'target'),
    targets.sort(),
    'the balancers do not hold exactly the live instances',
  );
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
    newer: ['applyCluster', { cluster: changed, machines: masters({ spec: { ...spec, ...TAGGED } }, ['m0']) }],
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
  const described = (names, changes = {}) =>
    masters({ spec: { ...spec, ...changes } }, names).map((master) =>
      master.name === 'm0' ? { ...master, bootstrap: inline(STARTS), joinBootstrap: master.bootstrap } : master,
    );
  const roll = (names, changes = {}): Request => [
    'applyCluster',
    { cluster, machines: described(names, { instanceType: LARGER, ...changes }), allowReplace: true },
  ];
  async function addresses() {
    const nameOf = (id) => liveOf(rig, cluster).find(({ instanceId }) => instanceId === id)?.tags.Name;
    const { Addresses } = await rig.aws.ec2.describeAddresses({});
    return Addresses.map(({ InstanceId, PublicIp }) => `${nameOf(InstanceId)} ${PublicIp}`).sort();
  }
  const dataOfFirst = async () => (await heldIds(rig, 'secret')).filter((id) => id.includes('/m0/'));
  return {
    before: { cluster, machines: described(['m0', 'm1']) },
    request: roll(['m0']),
    secondCaller: roll(['m1', 'm0']),
    newer: roll(['m0'], TAGGED),
    hasHooks: true,
    competingDelete: ['deleteMachine', { cluster, name: 'm0' }],
    spared: 1,
    bounds: [2, 3],
    groups: arnsOf(rig),
    launches: 1,
    secondLaunches: 1,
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

/** One of two masters goes, and with it a pool. */
function prune(rig: Rig, plain): Change {
  const [group] = rig.network.controlPlaneTargetGroups;
  const cluster = { ...plain, controlPlaneTargetGroups: [group] };
  const store = 'cloud-init-inline';
  return {
    before: { cluster, machines: masters({ store }, ['m0', 'm1']), pools: [pool({ store, replicas: 1 })] },
    request: ['applyCluster', { cluster, machines: masters({ store }, ['m0']), prune: true }],
    competingDelete: ['deleteMachine', { cluster, name: 'm1' }],
    hasHooks: true,
    spared: 1,
    bounds: [1, 3],
    groups: [group.arn],
    launches: 0,
    async expectation() {
      const { instanceId } = liveOf(rig, cluster).find(({ tags }) => tags.Name === 'm0');
      return async () => {
        assert.deepEqual(idsOf(rig, cluster), [instanceId], 'not exactly the master that stays is live');
        assert.deepEqual(await heldIds(rig, 'target'), [`${group.arn} ${instanceId}`]);
      };
    },
  };
}

export const CHANGES: Record<string, (rig: Rig, cluster) => Change> = { update, replace, prune, ...POOL_CHANGES };
