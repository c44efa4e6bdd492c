import { describe, expect, test } from 'vitest';
import { toTagList } from '../../activities/aws/tags.js';
import { emulatorAt, IMAGE } from '../../testing/aws.js';
import { inline } from '../support/bootstrap-data.js';
import { newGroup } from '../support/fleets.js';
import { request } from '../support/requests.js';
import { useRig } from '../support/use-rig.js';
import { makeBystanders } from './bystanders.js';
import { checkNeverMoreThan, watchReady } from './capacity.js';
import { RULES } from './change-model.js';
import { FIRST, HEALED_NODE } from './change-script.js';
import {
  checkLetGoFirst,
  checkNewerStands,
  checkNothingUnnamed,
  checkNotStartedAgain,
  checkNoTwins,
  endingOf,
  NEWER_TAGS,
  STARTS,
} from './checker.js';
import { checkDataOutlastsLaunch, checkDeletedIsGone, checkEndings, checkGivenStays } from './cluster-model.js';
import { isChosen } from './sampling.js';
import { WATCH_RULES } from './watch-model.js';

// Each check is shown the misdeed that it is there for, done through the same proxy as the engine's calls.

const rig = useRig();

const checkerTest = test.runIf(isChosen('checker'));
const asEngine = () => emulatorAt(rig.proxy.endpoint);

function launch(cluster, Name = 'm0', parameters = {}) {
  const Tags = toTagList({ Name, 'millwright/cluster': cluster.name, 'millwright/machine': Name });
  const call = { ImageId: IMAGE, InstanceType: 'm5.large', MinCount: 1, MaxCount: 1, ...parameters };
  return asEngine()
    .ec2.runInstances({ ...call, TagSpecifications: [{ ResourceType: 'instance', Tags }] })
    .then(({ Instances }) => Instances[0].InstanceId);
}

const terminate = (id: string) => asEngine().ec2.terminateInstances({ InstanceIds: [id] });
const played = (workflow: string, more = {}) => ({
  workflow,
  names: [],
  type: 'success',
  startedAt: 0,
  endedAt: Date.now(),
  ...more,
});

checkerTest('twins, an overshoot, a leak and a survivor of deleteCluster are seen', async () => {
  const cluster = rig.cluster();
  await launch(cluster);
  checkNoTwins(rig, cluster);
  checkNeverMoreThan(rig, cluster, 1);
  await launch(cluster);

  expect(() => checkNoTwins(rig, cluster)).toThrow('twin instances');
  expect(() => checkNeverMoreThan(rig, cluster, 1)).toThrow('overshoot');
  await expect(checkNothingUnnamed(rig, { type: 'success' })).rejects.toThrow('no report names');
  await expect(checkDeletedIsGone({ rig, cluster, played: [played('deleteCluster')] })).rejects.toThrow(
    'was live when deleteCluster succeeded',
  );
  const earlier = played('deleteCluster', { endedAt: 1 });
  await expect(checkDeletedIsGone({ rig, cluster, played: [earlier] })).rejects.toThrow('has outlived deleteCluster');
  const aborted = played('createMachine', { startedAt: 2, type: 'Aborted' });
  await expect(checkDeletedIsGone({ rig, cluster, played: [earlier, aborted] })).rejects.toThrow(
    'no request since the delete has kept it',
  );
  expect(() => checkEndings({ rig, cluster, played: [earlier, aborted] })).toThrow('nothing explains');
});

checkerTest('an instance that is taken from its caller, with no successor and no hook, is seen', async () => {
  const cluster = rig.cluster();
  const instanceId = await launch(cluster);
  const checkNeverFewerThan = watchReady(rig, cluster, []);
  await terminate(instanceId);

  expect(() => checkNeverFewerThan(1)).toThrow('capacity fell');
  expect(() => checkLetGoFirst(rig, [instanceId])).toThrow('before beforeDelete had returned');
  const given = [played('createMachine', { value: { instanceId } })];
  expect(() => checkGivenStays({ rig, cluster, played: given })).toThrow('terminated though nobody deleted it');
});

checkerTest('data that goes before its instance has started is seen', async () => {
  const cluster = rig.cluster();
  const object = { Bucket: cluster.s3Bucket.name, Key: 'node/incarnation' };
  await asEngine().s3.createBucket({ Bucket: object.Bucket });
  await asEngine().s3.putObject({ ...object, Body: Buffer.from('data') });
  const instanceId = await launch(cluster, 'm0', { ClientToken: 'incarnation-0' });
  const side = { rig, cluster, played: [played('createMachine', { value: { instanceId } })] };
  checkDataOutlastsLaunch(side);

  await asEngine().s3.deleteObject(object);
  const late = await launch(cluster, 'm1', { ClientToken: 'incarnation-1' });
  side.played.push(played('createMachine', { value: { instanceId: late } }));
  expect(() => checkDataOutlastsLaunch(side)).toThrow('nothing to boot from');
});

checkerTest.for(['secrets-manager', 'cloud-init-inline'])(
  'data that starts a cluster is seen, in %s',
  async (store) => {
    checkNotStartedAgain(rig);
    await rig.millwright.createMachine(
      request(rig.cluster(), { store, role: 'control-plane', bootstrap: inline(STARTS) }),
    );
    expect(() => checkNotStartedAgain(rig)).toThrow('would start a second cluster');
  },
);

checkerTest("the loss of a newer request's tag is seen", async () => {
  const cluster = rig.cluster();
  const call = { Resources: [await launch(cluster)], Tags: toTagList(NEWER_TAGS) };
  await asEngine().ec2.createTags(call);
  checkNewerStands(rig, cluster, 'm0');
  await asEngine().ec2.deleteTags(call);
  expect(() => checkNewerStands(rig, cluster, 'm0')).toThrow('has undone a newer one');
});

checkerTest('a bystander that is touched, and an ending that the contract lacks, are seen', async () => {
  const checkUntouched = await (await makeBystanders(rig))(rig.cluster().name, 'm0');
  await terminate(rig.proxy.launches.at(-1).instanceId);
  await expect(checkUntouched()).rejects.toThrow('a bystander was changed');
  const result = () => Promise.reject(Object.assign(new Error('x is undefined'), { type: 'TypeError' }));
  await expect(endingOf({ workflowId: 'w', result })).rejects.toThrow('TypeError');
});

describe('the rules of the model of changes', () => {
  const judge = (name: string, story: object) =>
    Promise.resolve().then(() =>
      RULES.find((rule) => rule.name === name)({ rig, sent: [], lostAt: new Map(), letGoAt: new Map(), ...story }),
    );
  const planOf = (row: object) => () => Promise.resolve([{ action: 'none', fields: [], ...row }]);

  checkerTest('a working master that goes with no hook, or with no successor, is seen', async () => {
    const cluster = rig.cluster();
    const firstIds = [await launch(cluster, 'm0'), await launch(cluster, 'm1')];
    await judge('workingMastersStay', { cluster, firstIds });

    await terminate(firstIds[0]);
    await expect(judge('workingMastersStay', { cluster, firstIds })).rejects.toThrow('before beforeDelete');
    const letGoAt = new Map([[firstIds[0], Date.now()]]);
    await expect(judge('workingMastersStay', { cluster, firstIds, letGoAt })).rejects.toThrow('no other instance');
  });

  checkerTest('a success that leaves members outdated is seen', async () => {
    const applied = (outdated) => [{ type: 'success', wanted: FIRST, value: { pools: [{ outdated, replicas: 2 }] } }];
    await judge('successIsTrue', { sent: applied(0) });
    await expect(judge('successIsTrue', { sent: applied(1) })).rejects.toThrow('not as it asked');
  });

  checkerTest('a group that a plan hides is seen', async () => {
    const [cluster, groups] = [rig.cluster(), { extra: await newGroup(rig) }];
    const story = { cluster, groups, plan: planOf({ name: 'workers' }) };
    await launch(cluster, 'workers');
    await judge('planHidesNoGroup', story);

    await launch(cluster, 'workers', { SubnetId: cluster.subnets[0].id, SecurityGroupIds: [groups.extra] });
    await expect(judge('planHidesNoGroup', story)).rejects.toThrow('plans as none');
  });

  checkerTest('a canceled size that the pool still wants is seen', async () => {
    const plan = planOf({ name: 'workers', fields: [{ path: 'replicas', from: 6 }] });
    const ending = (type) => ({ cluster: rig.cluster(), plan, sent: [{ type, replicas: 6, endedAt: Date.now() }] });
    await judge('canceledGrowthStops', ending('success'));
    await expect(judge('canceledGrowthStops', ending('Canceled'))).rejects.toThrow('that was canceled');
  });
});

describe('the rules of the model of healing', () => {
  /** A cluster whose one member has just been terminated and replaced. `judge` takes what else the story has. */
  async function replaced() {
    const [cluster, startedAt] = [rig.cluster(), Date.now() - 1];
    const instanceId = await launch(cluster, 'workers');
    await launch(cluster, 'workers');
    await terminate(instanceId);
    const empty = { sent: [], lostAt: new Map(), ailments: [], pauses: [], hookCalls: [] };
    const judge = async (name: string, story = {}) =>
      WATCH_RULES.find((rule) => rule.name === name)({ rig, cluster, firstIds: [instanceId], ...empty, ...story });
    return { cluster, instanceId, startedAt, judge };
  }

  checkerTest('healing of what was well, had recovered or was not yet due is seen', async () => {
    const { instanceId, startedAt: from, judge } = await replaced();
    for (const rule of ['healthyInstancesStay', 'nothingIsLaunchedInVain']) {
      await judge(rule, { ailments: [{ instanceId, from }] });
      await expect(judge(rule)).rejects.toThrow('healing');
      await expect(judge(rule, { ailments: [{ instanceId, from, until: from - 1 }] })).rejects.toThrow('healing');
    }
    const ailments = [{ instanceId, from: Date.now() + 1 }];
    await expect(judge('healthyInstancesStay', { ailments })).rejects.toThrow('no cause');
  });

  checkerTest('healing and an apply in a pause are seen', async () => {
    const { instanceId, startedAt, judge } = await replaced();
    const [first, second] = rig.proxy.launches.slice(-2).map(({ launchedAt }) => launchedAt);
    const pausedAt = (from) => ({ pauses: [{ from, until: Date.now() + 1 }] });
    const ailments = [{ instanceId, from: startedAt }];
    await judge('healingRestsInAPause', { ...pausedAt(second), ailments });
    await expect(judge('healingRestsInAPause', pausedAt(first))).rejects.toThrow('launched in a pause');
    await expect(judge('healingRestsInAPause', pausedAt(second))).rejects.toThrow(`terminated ${instanceId}`);
    await expect(judge('healingRestsInAPause', { ...pausedAt(first), ailments })).rejects.toThrow('and then');

    const applied = (type) => ({ ...pausedAt(0), sent: [{ wanted: FIRST, type, startedAt, endedAt: startedAt }] });
    await judge('aPauseRefusesApplies', applied('Conflict'));
    await expect(judge('aPauseRefusesApplies', applied('success'))).rejects.toThrow('ended as success');
  });

  checkerTest('a missed deadline, an uncordon, and an end that is reported wrongly are seen', async () => {
    const { instanceId, startedAt: deadline, judge } = await replaced();
    const called = (...calls) => ({ hookCalls: calls.map(([hook, at, more]) => ({ hook, at, instanceId, ...more })) });
    const drain = ['beforeDelete', 1, { deadline }];
    const ailments = [{ instanceId, from: 0, deadline }];
    await judge('deadlinesAreMet', { ailments, ...called(drain) });
    await expect(judge('deadlinesAreMet', { ailments })).rejects.toThrow('no drain');
    await judge('doomedNodesStayCordoned', called(['afterKeep', 0], drain));
    await expect(judge('doomedNodesStayCordoned', called(drain, ['afterKeep', 2]))).rejects.toThrow('got afterKeep');

    const lost = ['afterDelete', 2, { reason: 'lost' }];
    await judge('eachEndIsReportedOnce', { ailments, ...called(lost) });
    await expect(judge('eachEndIsReportedOnce', called(lost, lost))).rejects.toThrow('more than once');
    await expect(judge('eachEndIsReportedOnce', called(lost))).rejects.toThrow('and was not');
    await expect(judge('eachEndIsReportedOnce')).rejects.toThrow('got no afterDelete');
  });

  checkerTest('a pool that ends short, and a machine that still ails, are seen', async () => {
    const { cluster, judge } = await replaced();
    const instanceId = await launch(cluster, HEALED_NODE);
    const sized = (from) => ({ plan: async () => [{ name: 'workers', fields: [{ path: 'replicas', from }] }] });
    await judge('allIsHealed', sized(1));
    await expect(judge('allIsHealed', sized(2))).rejects.toThrow('is to have 2 running');
    await expect(judge('allIsHealed', { ...sized(1), ailments: [{ instanceId }] })).rejects.toThrow('still has');
  });

  checkerTest('a member too many is seen, unless it is the surge of a roll that a pause has stopped', async () => {
    const { cluster, judge } = await replaced();
    await launch(cluster, HEALED_NODE);
    await launch(cluster, 'workers');
    const plan = () => Promise.resolve([{ name: 'workers', fields: [{ path: 'replicas', from: 1 }] }]);
    const after = (message: string) => judge('allIsHealed', { plan, sent: [{ message }] });
    const stopped = 'Cluster c was paused by root. Pool workers is half rolled.';
    await after(stopped);
    await expect(after('Cluster c was paused by root.')).rejects.toThrow('is to have 1 running');

    await launch(cluster, 'workers');
    await expect(after(stopped)).rejects.toThrow('is to have 1 running');
  });
});
