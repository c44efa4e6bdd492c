import { setTimeout as sleep } from 'node:timers/promises';
import { expect, test } from 'vitest';
import { describeInstance, launchForeign, tagsOf } from '../support/account.js';
import { inEmptyNamespace } from '../support/empty-namespace.js';
import { outcomesOf } from '../support/outcomes.js';
import { request } from '../support/requests.js';
import { useRig } from '../support/use-rig.js';
import { failureOf, FOR_EVER, untilProgress } from '../support/waiting.js';

const LAG_WINDOW_MS = 3000;
const rig = useRig({ MILLWRIGHT_LAG_WINDOW: `${LAG_WINDOW_MS}ms` });

const store = 'ignition-inline';
const always = (action, fault) => rig.proxy.inject({ action, times: Infinity, fault });

test('what EC2 has forgotten is already gone, though a policy that goes by tags denies the call', async () => {
  const cluster = rig.cluster();
  const spec = { publicIP: true, elasticIpPool: {}, tenancy: 'host', dynamicHostAllocation: {} };
  const { instanceId } = await rig.millwright.createMachine(request(cluster, { store, spec }));
  const [, address, host] = await rig.holdings();
  await rig.aws.ec2.terminateInstances({ InstanceIds: [instanceId] });
  await rig.aws.ec2.releaseAddress({ AllocationId: address.id });
  await rig.aws.ec2.releaseHosts({ HostIds: [host.id] });
  for (const action of ['TerminateInstances', 'ReleaseAddress', 'ReleaseHosts']) always(action, 'denied');

  const report = await rig.millwright.deleteMachine({ cluster, name: 'm0' });
  expect(outcomesOf(report)).toEqual(['instance already-gone', 'address already-gone', 'host already-gone']);
});

test('a create does not finish off a live machine whose delete an operator stopped', async () => {
  const cluster = rig.cluster({ controlPlaneTargetGroups: rig.network.controlPlaneTargetGroups });
  const master = request(cluster, { store, role: 'control-plane' });
  await rig.millwright.createMachine(master);
  const mistake = await rig.millwright.start('deleteMachine', { cluster, name: 'm0', timeouts: { drain: '1h' } });
  await untilProgress(mistake, /^draining/);
  await rig.temporal.workflow.getHandle(mistake.workflowId).terminate();

  expect(await failureOf(rig.millwright.createMachine(master))).toMatchObject({ type: 'Conflict' });
  expect(await rig.kinds()).toEqual(['instance']);
  await rig.millwright.deleteMachine({ cluster, name: 'm0' });
  expect(await rig.kinds()).toEqual([]);
});

test.each([
  ['launch', 'RunInstances', {}],
  ['address', 'AllocateAddress', { publicIP: true, elasticIpPool: {} }],
])('an unsettled %s that made nothing is settled by short deletes, in time', async (kind, action, spec) => {
  const cluster = rig.cluster();
  const stuck = rig.proxy.inject({ action, fault: 'hang' });
  always(action, { error: 'InsufficientInstanceCapacity', status: 500 });
  const create = await rig.millwright.start('createMachine', request(cluster, { store, spec }));
  await stuck.hit;
  await rig.temporal.workflow.getHandle(create.workflowId).terminate();
  const deleteBriefly = () => rig.millwright.deleteMachine({ cluster, name: 'm0', timeouts: { cleanup: '1ms' } });

  expect(outcomesOf((await failureOf(deleteBriefly())).details.cleanup)).toEqual([`${kind} left-behind`]);
  await sleep(LAG_WINDOW_MS);
  await deleteBriefly();
  expect(await rig.kinds()).toEqual([]);
});

test('a misspelt instance profile fails even if each launch goes stale before the wait is over', async () => {
  const cluster = rig.cluster({ s3Bucket: { presignedURLDuration: '3s' } });
  always('RunInstances', { error: 'InvalidParameterValue', message: 'Invalid IAM Instance Profile name' });

  const { details } = await failureOf(rig.millwright.createMachine(request(cluster)));
  expect(details.problems).toMatchObject([{ path: 'spec.iamInstanceProfile' }]);
});

test('the leftover tags of a failed adoption are not taken from a later one', async () => {
  const cluster = rig.cluster({ controlPlaneTargetGroups: rig.network.controlPlaneTargetGroups });
  const instanceID = await launchForeign(rig.aws);
  const adoption = { cluster, name: 'm0', role: 'control-plane', adopt: true, spec: { instanceID } };
  for (const action of ['RegisterTargets', 'DeleteTags']) rig.proxy.inject({ action, fault: 'denied' });
  expect(outcomesOf((await failureOf(rig.millwright.createMachine(adoption))).details.cleanup)).toEqual([
    'tags left-behind',
  ]);

  await rig.millwright.createMachine(adoption);
  await rig.millwright.auditCluster({ cluster, fix: true });
  expect(tagsOf(await describeInstance(rig.aws, instanceID))['millwright/machine']).toBe('m0');
});

test('deleteCluster stops a create that began a moment before it', async () => {
  const cluster = rig.cluster();
  rig.proxy.configure({ pendingMs: FOR_EVER });
  const create = await rig.millwright.start('createMachine', request(cluster));
  await rig.millwright.deleteCluster({ cluster });

  expect(await failureOf(create.result())).toMatchObject({ type: 'Aborted' });
  expect(await rig.kinds()).toEqual([]);
});

test("with Temporal's memory lost, deleteCluster removes an instance that only its last search shows", async () => {
  const forgetful = await inEmptyNamespace(rig);
  const cluster = rig.cluster();
  const { instanceId } = await rig.millwright.createMachine(request(cluster, { store: 'secrets-manager' }));
  const tagCluster = (Value) =>
    rig.aws.ec2.createTags({ Resources: [instanceId], Tags: [{ Key: 'millwright/cluster', Value }] });
  await tagCluster('not-shown-yet');
  rig.proxy.inject({ action: 'ListSecrets', fault: { before: () => tagCluster(cluster.name) } });

  await forgetful.deleteCluster({ cluster });
  expect(await rig.kinds()).toEqual([]);
});
