import { createHash, randomBytes } from 'node:crypto';
import { beforeEach, describe, expect, test } from 'vitest';
import { caCertHashOf, generateClusterKeys } from '../../bootstrap/kubeadm/keys.js';
import { keysSecretName } from '../../model/stored-names.js';
import { describeInstance } from '../support/account.js';
import { discloses, runsOn } from '../support/disclosure.js';
import { inEmptyNamespace } from '../support/empty-namespace.js';
import { actionsOf } from '../support/fleets.js';
import {
  fetchedDataOf,
  KUBEADM_SUCCEEDED,
  kubeadmCluster,
  kubeadmMaster,
  storedKeysOf,
} from '../support/kubeadm-machines.js';
import { launchesOf } from '../support/outcomes.js';
import { machine } from '../support/requests.js';
import { useRig } from '../support/use-rig.js';
import { failureOf, until } from '../support/waiting.js';
import { attentionOf } from '../support/watch.js';

// No host runs here, so these restores end where the first master should answer. test/kubernetes has the rest.

const rig = useRig();
beforeEach(() => rig.proxy.configure({ newInstances: { console: KUBEADM_SUCCEEDED } }));

const KUBEADM_FAILED = 'millwright: kubeadm output: no space left\nmillwright: kubeadm failed\n';
const DATA = randomBytes(4096);
const statesOf = (cluster) => launchesOf(rig, cluster).map(({ state }) => state);

/** A cluster of one master that runs, and a snapshot of it. */
async function saved(changes = {}) {
  const Bucket = `snapshots-${randomBytes(6).toString('hex')}`;
  await rig.aws.s3.createBucket({ Bucket });
  const cluster = { ...kubeadmCluster(rig), watch: false, ...changes };
  const master = kubeadmMaster({}, { name: 'm0' });
  const { instanceId } = await rig.millwright.createMachine({ cluster, ...master });
  const facts = {
    ...{ takenAt: new Date(Date.now() - 90_000).toISOString(), reason: 'on request', revision: 7, s3Uri: '' },
    ...{ bytes: DATA.length, sha256: createHash('sha256').update(DATA).digest('hex') },
    ...{ kubernetesVersion: 'v1.34.1', etcdVersion: '3.6.4', endpoint: '127.0.0.1:1', cluster: cluster.name },
    authority: caCertHashOf(await storedKeysOf(rig, cluster)),
  };
  async function save(id: string, changes = {}, Body = DATA) {
    const Key = `${cluster.name}/${id}`;
    await rig.aws.s3.putObject({ Bucket, Key: `${Key}.db`, Body });
    await rig.aws.s3.putObject({ Bucket, Key: `${Key}.json`, Body: JSON.stringify({ ...facts, id, ...changes }) });
  }
  await save('b');
  const request = { cluster: { ...cluster, snapshots: { s3Uri: `s3://${Bucket}` } }, machines: [master] };
  return { cluster, request, instanceId, save };
}

describe('a restore is refused, and changes nothing,', () => {
  let one: Awaited<ReturnType<typeof saved>>;
  beforeEach(async () => void (one ??= await saved()));

  async function expectRefusal(changes, type: string, words: RegExp, client = rig.millwright) {
    const before = rig.proxy.calls.length;
    const refusal = await failureOf(client.restoreCluster({ ...one.request, force: true, ...changes }));
    expect(refusal).toMatchObject({ type, message: expect.stringMatching(words) });
    expect(rig.proxy.calls.slice(before).filter(({ write }) => write)).toEqual([]);
  }

  test.each([
    ['is cut short', {}, DATA.subarray(0, 100), /has 100 bytes, and had 4096/],
    ['is altered', {}, Buffer.concat([DATA.subarray(1), Buffer.of(0)]), /has been altered/],
    ['is of another cluster', { cluster: 'other' }, DATA, /is of cluster other/],
    ['is of an earlier cluster of its name', { authority: 'sha256:0' }, DATA, /another cluster of this name/],
    ['is of another endpoint', { endpoint: 'old.example:6443' }, DATA, /old\.example:6443/],
    ['is of an older minor version', { kubernetesVersion: 'v1.33.4' }, DATA, /Put v1\.33\.4 in the files/],
    ['is of a newer minor version', { kubernetesVersion: 'v1.35.0' }, DATA, /Put v1\.35\.0 in the files/],
    ['is of a newer etcd', { etcdVersion: '3.7.1' }, DATA, /imageTag to 3\.7\.1-0/],
    ['has lost a field of its description', { sha256: undefined }, DATA, /does not describe a snapshot/],
  ])('if the snapshot %s', async (_, changes, body, words) => {
    await one.save('a', changes, body);
    await expectRefusal({ snapshot: 'a' }, 'InvalidRequest', words);
  });

  test('if there is no such snapshot', () => expectRefusal({ snapshot: 'z' }, 'InvalidRequest', /z\.db is none/));

  test('if the API is silent, but EC2 shows nothing wrong with the masters', () =>
    expectRefusal({ force: false }, 'Conflict', /may still have its quorum/));

  test('if the masters have data of their own, or an external etcd', async () => {
    await expectRefusal({ machines: [machine({ role: 'control-plane' })] }, 'InvalidRequest', /KubeadmConfigSpec/);
    const external = { endpoints: ['https://etcd:2379'], caFile: '/a', certFile: '/b', keyFile: '/c' };
    const machines = [kubeadmMaster({ clusterConfiguration: { etcd: { external } } }, { name: 'm0' })];
    await expectRefusal({ machines }, 'InvalidRequest', /external/);
  });

  test('if a node would be newer than the masters', () => {
    const machines = [...one.request.machines, machine({ name: 'n0', kubernetesVersion: 'v1.35.0' })];
    return expectRefusal({ machines }, 'InvalidRequest', /n0 would be newer/);
  });

  test("if the files' keys are not the snapshot's", async () => {
    const { cluster } = one.request;
    const kubernetes = {
      ...cluster.kubernetes,
      keys: JSON.stringify(await generateClusterKeys({ encryptionAlgorithm: 'ECDSA-P256' })),
    };
    await expectRefusal({ cluster: { ...cluster, kubernetes } }, 'InvalidRequest', /another cluster of this name/);
  });

  test('if the new master could not be launched', () => {
    const [master] = one.request.machines;
    const machines = [{ ...master, spec: { ...master.spec, ami: { id: 'ami-0000000000000dead' } } }];
    return expectRefusal({ machines }, 'InvalidRequest', /ami-0000000000000dead/);
  });

  test('if the old master is protected', async () => {
    await rig.aws.ec2.modifyInstanceAttribute({ InstanceId: one.instanceId, DisableApiStop: { Value: true } });
    await expectRefusal({}, 'Conflict', /stop protection/);
  });

  test("if the keys and Temporal's database are both lost", async () => {
    await rig.aws.secrets.deleteSecret({
      SecretId: keysSecretName(one.cluster.name),
      ForceDeleteWithoutRecovery: true,
    });
    await expectRefusal({}, 'Conflict', /keys of cluster .* are missing/, await inEmptyNamespace(rig));
  });
});

test("with every master and Temporal's database lost, an apply does not start the cluster empty", async () => {
  const { request, cluster, instanceId } = await saved();
  await rig.aws.ec2.terminateInstances({ InstanceIds: [instanceId] });
  const millwright = await inEmptyNamespace(rig);
  const refusal = expect.stringMatching(/would start it empty.*snapshot b/);
  expect((await millwright.planCluster(request)).refusals).toEqual([refusal]);
  expect(await failureOf(millwright.applyCluster(request))).toMatchObject({ type: 'Conflict', message: refusal });
  expect(statesOf(cluster)).toEqual(['terminated']);
});

test('a dry run names the newest snapshot and its age, and changes nothing', async () => {
  const { request, cluster, save } = await saved();
  await save('a');
  const machines = [kubeadmMaster({}, { name: 'm1' })];
  const { snapshot, changes, warnings } = await rig.millwright.restoreCluster({
    ...request,
    machines,
    force: true,
    dryRun: true,
  });
  expect(snapshot.id).toBe('b');
  expect(changes.map(({ action, name }) => `${action} ${name}`)).toEqual(['create m1', 'delete m0']);
  expect(warnings[0]).toMatch(/is 1m3\ds old/);
  expect(statesOf(cluster)).toEqual(['running']);
});

test('a first master that fails is removed, and the old one can be started again and applied', async () => {
  const { request, cluster, instanceId } = await saved();
  request.cluster.watch = true;
  const isListed = async () =>
    (await attentionOf(rig, cluster)).some((entry) => /restore is unfinished.*start-instances/.test(entry));
  rig.proxy.configure({ newInstances: { console: KUBEADM_FAILED } });
  let atLaunch;
  rig.proxy.inject({ action: 'RunInstances', fault: { before: () => (atLaunch = statesOf(cluster)) } });
  rig.proxy.inject({ action: 'StopInstances', times: 1, fault: 'lose-reply' });

  const { type, message } = await failureOf(rig.millwright.restoreCluster({ ...request, force: true }));
  expect([type, atLaunch, statesOf(cluster)]).toEqual(['LaunchFailed', ['stopped'], ['stopped', 'terminated']]);
  expect(message).toMatch(new RegExp(`no space left[^]*start-instances .* ${instanceId}\``));
  await until(isListed);

  await rig.aws.ec2.startInstances({ InstanceIds: [instanceId] });
  await until(() => statesOf(cluster)[0] === 'running');
  expect(actionsOf(await rig.millwright.applyCluster(request))).toEqual(['none m0']);
  await until(async () => !(await isListed()));
});

test("a restore of another namespace's cluster is refused, unless it takes the cluster over", async () => {
  const { request, cluster, instanceId } = await saved();
  const Key = 'millwright/record';
  const recordOnOld = async () =>
    (await describeInstance(rig.aws, instanceId)).Tags.find((tag) => tag.Key === Key).Value;
  const own = await recordOnOld();
  const Value = own.replace(/ns=.*/, 'ns=0a1b2c3d:team-b');
  await rig.aws.ec2.createTags({ Resources: [instanceId], Tags: [{ Key, Value }] });
  const restore = (changes) => rig.millwright.restoreCluster({ ...request, force: true, ...changes });

  expect((await failureOf(restore({}))).message).toContain('managed by the Temporal namespace team-b');
  await restore({ takeOver: true, dryRun: true });
  expect([await recordOnOld(), statesOf(cluster)]).toEqual([Value, ['running']]);

  rig.proxy.configure({ newInstances: { console: KUBEADM_FAILED } });
  expect((await failureOf(restore({ takeOver: true }))).type).toBe('LaunchFailed');
  expect([await recordOnOld(), statesOf(cluster)]).toEqual([own, ['stopped', 'terminated']]);
});

test('a master that only fails in its balancer may have a whole etcd', async () => {
  const { request, instanceId } = await saved({ controlPlaneTargetGroups: rig.network.controlPlaneTargetGroups });
  rig.proxy.setCondition(instanceId, { targetHealth: 'Target.FailedHealthChecks' });
  expect((await failureOf(rig.millwright.restoreCluster(request))).message).toContain('may still have its quorum');
});

test("the old masters' version does not hold up the nodes of a newer snapshot, and its revision is ahead of any before", async () => {
  const { request, cluster, instanceId, save } = await saved();
  await save('c', { kubernetesVersion: 'v1.35.0' });
  await rig.aws.ec2.terminateInstances({ InstanceIds: [instanceId] });
  const options = { kubernetesVersion: 'v1.35.0' };
  const onSameImage = { ...request, machines: [kubeadmMaster({}, options)] };
  expect((await failureOf(rig.millwright.restoreCluster(onSameImage))).message).toContain('on the same image');
  const master = kubeadmMaster({ preKubeadmCommands: ['install-kubernetes'] }, options);
  const machines = [master, machine({ name: 'n0', ...options })];
  const startedAt = Date.now();
  const restore = await rig.millwright.start('restoreCluster', { ...request, machines });
  const [, founder] = await Promise.race([
    until(() => statesOf(cluster)[1] && launchesOf(rig, cluster)),
    restore.result(),
  ]);

  const [, bump] = /--bump-revision (\d+)/.exec(await fetchedDataOf(rig, founder.instanceId));
  expect(Number(bump) + 7).toBeGreaterThan(10 * startedAt);
  await restore.cancel();
  await failureOf(restore.result());
});

test("nothing else changes the masters meanwhile, the snapshot's URL stays sealed, and a delete removes both masters", async () => {
  const { request, cluster } = await saved();
  const restore = await rig.millwright.start('restoreCluster', { ...request, force: true });
  const [, { instanceId }] = await until(() => statesOf(cluster)[1] === 'running' && launchesOf(rig, cluster));

  const [, url, signature] = /url = \\?"(.*X-Amz-Signature=(\w+).*?)\\?"/.exec(await fetchedDataOf(rig, instanceId));
  expect(Buffer.from(await (await fetch(url)).arrayBuffer())).toEqual(DATA);
  for (const other of [
    rig.millwright.applyCluster({ ...request, allowReplace: true }),
    rig.millwright.replaceMachine({ cluster, ...request.machines[0] }),
  ].map(failureOf))
    expect(await other).toMatchObject({ type: 'Conflict', message: expect.stringContaining('is being restored') });

  await rig.millwright.deleteCluster({ cluster });
  expect(await failureOf(restore.result())).toMatchObject({ type: 'Aborted' });
  expect(statesOf(cluster)).toEqual(['terminated', 'terminated']);
  expect(discloses(await runsOn(rig), signature)).toBe(false);
});
