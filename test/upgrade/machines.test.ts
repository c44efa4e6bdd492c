import { afterAll, beforeAll, describe, expect, inject, test } from 'vitest';
import { iamPolicies } from '../../iam/policy.js';
import { allows } from '../support/iam.js';
import { launchesOf } from '../support/outcomes.js';
import { request } from '../support/requests.js';
import type { Rig } from '../support/rig.js';
import { failureOf, until } from '../support/waiting.js';
import { finishedCluster, PATIENCE_MS, workInFlight } from './old-work.js';
import { RELEASES } from './release.js';
import { startOnRelease, stopRelease, unmoved } from './upgrade.js';

// One story, in order. The release's worker does the first half and today's the second. `old` is the release's client.

describe.each(Object.entries(RELEASES))('from %s', (version, commit) => {
  let rig: Rig, old, finished, untouched, inFlight, overtaking;

  beforeAll(async () => {
    ({ rig, old } = await startOnRelease(inject('servers'), commit));
    [finished, untouched] = await Promise.all([finishedCluster(rig, old), finishedCluster(rig, old)]);
    inFlight = await workInFlight(rig, old);

    await stopRelease(rig, inFlight);
    await inFlight.toCancel.operation.cancel();
    const { cluster, operation } = inFlight.abandoningBucket;
    await rig.temporal.workflow.getHandle(operation.workflowId).terminate();
    // The bucket's workflow closes between its tries.
    const ofBucket = rig.temporal.workflow.getHandle(`millwright/bucket/${rig.account}/${cluster.s3Bucket.name}`);
    if ((await ofBucket.describe()).status.name === 'RUNNING') await ofBucket.terminate();
    await rig.addWorker();
    overtaking = await rig.millwright.start('deleteCluster', { cluster: inFlight.toOvertake.cluster });
    // Its instances are still held at pending, so the batch cannot end by itself.
    await until(
      () => launchesOf(rig, inFlight.toOvertake.cluster).some(({ state }) => state === 'shutting-down'),
      PATIENCE_MS,
    );
    await rig.proxy.reset();
  });

  afterAll(async () => {
    await old?.close();
    await rig?.stop();
  });

  const liveIn = (cluster) =>
    launchesOf(rig, cluster)
      .filter(({ state }) => state !== 'terminated')
      .map(({ instanceId }) => instanceId);

  const storedFor = async (cluster) =>
    (await rig.holdings()).filter(({ id }) => id.includes(cluster.name)).map(({ kind }) => kind);

  const idsOf = (machines) => machines.map(({ instanceId }) => instanceId).sort();

  const plan = async (desired) =>
    Object.fromEntries((await rig.millwright.planCluster(desired)).changes.map(({ name, action }) => [name, action]));

  const unchanged = ({ machines }) => Object.fromEntries(machines.map(({ name }) => [name, 'none']));

  test.each(['makingBucket', 'uploading', 'launching', 'waitingForCapacity', 'starting', 'batch'])(
    'a create that was left at %s finishes, with one instance for each name',
    async (step) => {
      const { cluster, operation } = inFlight[step];
      const result = await operation.result();
      const machines = result.machines ?? [result];
      expect(machines.map(({ state }) => state)).toEqual(Array(step === 'batch' ? 3 : 1).fill('running'));
      expect(idsOf(launchesOf(rig, cluster))).toEqual(idsOf(machines));
    },
  );

  test('a bucket that was left with no tags, by work that was then terminated, is finished by the next create', async () => {
    const { cluster } = inFlight.abandoningBucket;
    await rig.millwright.createMachine(request(cluster));
    const { TagSet } = await rig.aws.s3.getBucketTagging({ Bucket: cluster.s3Bucket.name });
    expect(TagSet).toContainEqual({ Key: 'millwright/cluster', Value: cluster.name });
  });

  test('a create that was cancelled between the workers rolls back', async () => {
    const { cluster, operation } = inFlight.toCancel;
    expect(await failureOf(operation.result())).toMatchObject({ type: 'Canceled' });
    expect([...liveIn(cluster), ...(await storedFor(cluster))]).toEqual([]);
  });

  test('a rollback that was under way finishes, and the create fails for its own reason', async () => {
    const { cluster, operation } = inFlight.rollingBack;
    expect(await failureOf(operation.result())).toMatchObject({ type: 'QuotaExceeded' });
    expect(await storedFor(cluster)).toEqual([]);
  });

  test("today's deleteCluster stops a batch that the release began", async () => {
    const { cluster, operation } = inFlight.toOvertake;
    await overtaking.result();
    expect([...liveIn(cluster), ...(await storedFor(cluster))]).toEqual([]);
    expect(await failureOf(operation.result())).toMatchObject({ type: 'Aborted' });
  });

  test('the deletes that were under way finish', async () => {
    const { deleting, deletingCluster, searchingCluster, completing, deletingBucket } = inFlight;
    const { resources } = await deleting.operation.result();
    expect(resources.map(({ kind }) => kind).sort()).toEqual(['address', 'host', 'instance', 'object']);
    expect([...liveIn(deleting.cluster), ...(await storedFor(deleting.cluster))]).toEqual(['bucket']);
    for (const { cluster, operation } of [deletingCluster, searchingCluster]) {
      await operation.result();
      expect([...liveIn(cluster), ...(await storedFor(cluster))]).toEqual([]);
    }
    for (const { cluster, operation } of [completing, deletingBucket]) {
      await operation.result();
      expect(await storedFor(cluster)).toEqual([]);
      expect(liveIn(cluster)).toHaveLength(1);
    }
  });

  test('stored data expires, and its machines stay', async () => {
    await expect.poll(() => storedFor(inFlight.expiring), { timeout: 90_000, interval: 500 }).toEqual(['bucket']);
    expect(liveIn(inFlight.expiring)).toHaveLength(2);
  });

  test("the release's machines plan as unchanged", async () => {
    const { cluster, machines } = finished;
    expect(await plan({ cluster, machines })).toEqual(unchanged(finished));
  });

  test("a new tag on one of the release's machines is an update, which keeps its instance", async () => {
    const { cluster, made } = finished;
    const name = 'secrets-manager';
    const machines = finished.machines.map((one) =>
      one.name === name ? { ...one, spec: { ...one.spec, additionalTags: { team: 'b' } } } : one,
    );
    expect(await plan({ cluster, machines })).toEqual({ ...unchanged(finished), [name]: 'update' });

    await rig.millwright.applyCluster({ cluster, machines: machines.filter((one) => one.name === name) });
    expect(liveIn(cluster).sort()).toEqual(idsOf(made));
    expect(launchesOf(rig, cluster).filter(({ tags }) => tags.team === 'b')).toMatchObject([{ tags: { Name: name } }]);
    expect(await plan({ cluster, machines })).toEqual(unchanged(finished));
    finished.machines = machines;
  });

  test("a secret that the release stored is for today's node policy alone, and a plan names its plain disks", async () => {
    const { cluster, machines } = finished;
    const { SecretList } = await rig.aws.secrets.listSecrets({});
    const { ARN: resource, Tags } = SecretList.find(({ Name }) => Name.includes(cluster.name));
    const context = Object.fromEntries(Tags.map(({ Key, Value }) => [`aws:ResourceTag/${Key}`, Value]));
    const { node, controlPlane } = iamPolicies({ cluster, features: ['secrets-manager'] });
    const access = { action: 'secretsmanager:GetSecretValue', resource, context };
    expect([allows(node, access), allows(controlPlane, access)]).toEqual([true, false]);
    const { warnings } = await rig.millwright.planCluster({ cluster, machines });
    // Since 0.3.0, only the adopted instance has plain disks.
    const plain = version < '0.3.0' ? /not encrypted: .*machine master/ : /not encrypted: machine adopted\./;
    expect(warnings).toContainEqual(expect.stringMatching(plain));
  });

  test("repeated requests return the release's machines, and an audit finds nothing", async () => {
    const { cluster, machines, made } = finished;
    const again = await Promise.all(machines.map((one) => rig.millwright.createMachine({ cluster, ...one })));
    expect(idsOf(again)).toEqual(idsOf(made));
    expect(idsOf((await old.listMachines({ cluster })).machines)).toEqual(idsOf(made));
    expect((await old.auditCluster({ cluster })).findings).toEqual([]);
  });

  test("the release's master is replaced, and its successor gets its address", async () => {
    const { cluster, machines, made } = finished;
    const isMaster = ({ name }) => name === 'master';
    const publicIp = ({ addresses }) => addresses.find(({ type }) => type === 'ExternalIP').address;
    const successor = await rig.millwright.replaceMachine({
      cluster,
      ...machines.find(isMaster),
      rollout: { hooks: false },
    });
    expect(publicIp(successor)).toBe(publicIp(made.find(isMaster)));
    expect(liveIn(cluster).sort()).toEqual(idsOf([...made.filter((one) => !isMaster(one)), successor]));
  });

  test('a cluster that only the release has touched deletes completely', async () => {
    const { name, region } = untouched.cluster;
    const { resources } = await rig.millwright.deleteCluster({ cluster: { name, region } });
    const terminated = resources.filter(({ kind }) => kind === 'instance').map(({ id }) => id);
    expect(terminated.sort()).toEqual(idsOf(untouched.made));
    expect([...liveIn(untouched.cluster), ...(await storedFor(untouched.cluster))]).toEqual([]);
  });

  test('all that the release made is deleted, given only the names of its clusters', async () => {
    const { cluster } = finished;
    expect((await old.completeBootstrap({ cluster, name: 'parameter-store' })).resources).toMatchObject([
      { kind: 'parameter' },
    ]);
    await rig.millwright.deleteMachine({ cluster, name: 'master' });

    const clusters = [cluster, ...Object.values(inFlight).map((held) => held.cluster ?? held)];
    await Promise.all(clusters.map(({ name, region }) => rig.millwright.deleteCluster({ cluster: { name, region } })));
    expect(await rig.kinds()).toEqual([]);
  });

  test("nothing of the release's is left open", async () => {
    await expect.poll(() => unmoved(rig), { timeout: 30_000 }).toEqual([]);
  });
});
