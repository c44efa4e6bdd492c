import { expect, test } from 'vitest';
import { describeInstance, launchForeign, tagsOf } from '../support/account.js';
import { request } from '../support/requests.js';
import { useRig } from '../support/use-rig.js';
import { failureOf } from '../support/waiting.js';
import { writesIn } from '../support/wire.js';

const rig = useRig({ MILLWRIGHT_LAG_WINDOW: '5m' });

const adoption = (cluster, instanceID, more) => ({
  cluster,
  name: 'm0',
  role: 'node',
  adopt: true,
  spec: { instanceID },
  ...more,
});
const adopt = (...args) => rig.millwright.createMachine(adoption(...args));

async function look(id) {
  const instance = await describeInstance(rig.aws, id);
  return { state: instance.State.Name, tags: tagsOf(instance) };
}

test('an adopted instance keeps its tags, is the same machine when asked for again, and ends with a delete', async () => {
  const cluster = rig.cluster({ additionalTags: { team: 'new', env: 'prod' } });
  const id = await launchForeign(rig.aws, { Name: 'from-capa', team: 'old', 'kubernetes.io/cluster/eks': 'owned' });
  const machine = await adopt(cluster, id);

  expect(machine).toMatchObject({ name: 'm0', instanceId: id, state: 'running' });
  expect((await look(id)).tags).toMatchObject({
    Name: 'from-capa',
    team: 'old',
    env: 'prod',
    'millwright/machine': 'm0',
  });
  expect((await look(id)).tags[`kubernetes.io/cluster/${cluster.name}`]).toBeUndefined();
  expect(await adopt(cluster, id, { spec: { providerID: machine.providerID } })).toEqual(machine);
  expect((await rig.millwright.listMachines({ cluster })).machines).toMatchObject([{ instanceId: id }]);
  expect(writesIn(rig.proxy.calls)).toEqual(['CreateTags']);

  const { resources } = await rig.millwright.deleteMachine({ cluster, name: 'm0' });
  expect(resources).toMatchObject([{ kind: 'instance', id, outcome: 'deleted' }]);
  expect((await look(id)).state).toBe('terminated');
});

test('without adopt, a request that names an instance is refused with the hint, and AWS is not called', async () => {
  const spec = { providerID: `aws:///us-east-1a/${await launchForeign(rig.aws)}` };
  const handle = await rig.startRaw('createMachine', request(rig.cluster(), { spec }));
  const { cause } = await failureOf(handle.result());
  expect(cause).toMatchObject({ type: 'InvalidRequest', message: expect.stringContaining('set adopt: true') });
  expect(rig.proxy.calls).toEqual([]);
});

test('an instance that another machine owns is a Conflict, and deleting the loser leaves it alone', async () => {
  const [owner, cluster] = [rig.cluster(), rig.cluster()];
  const { instanceId } = await rig.millwright.createMachine(request(owner, { store: 'ignition-inline' }));
  const before = await look(instanceId);

  const error = await failureOf(adopt(cluster, instanceId));
  expect(error).toMatchObject({ type: 'Conflict', message: expect.stringContaining(`m0 of cluster ${owner.name}`) });
  await rig.millwright.deleteMachine({ cluster, name: 'm0' });
  expect(await look(instanceId)).toEqual(before);
});

test('of two machines that both see an instance as unowned, one gets it', async () => {
  const cluster = rig.cluster();
  const id = await launchForeign(rig.aws);
  let release;
  const released = new Promise((resolve) => (release = resolve));
  rig.proxy.inject({ action: 'CreateTags', fault: { before: () => released }, times: 2 });

  const attempts = ['a', 'b'].map((name) => adopt(cluster, id, { name }).catch((error) => error));
  expect(await Promise.race(attempts)).toMatchObject({ type: 'Conflict' });
  release();
  const [winner] = (await Promise.all(attempts)).filter(({ instanceId }) => instanceId === id);
  expect(await look(id)).toMatchObject({ state: 'running', tags: { 'millwright/machine': winner.name } });
  expect(rig.proxy.calls.filter(({ write }) => write)).toMatchObject([{ action: 'CreateTags' }]);
});

test('a rollback removes our tags and nothing else, and frees the instance for another machine', async () => {
  const { controlPlaneTargetGroups } = rig.network;
  const tags = { Name: 'from-capa', 'sigs.k8s.io/cluster-api-provider-aws/role': 'control-plane' };
  const id = await launchForeign(rig.aws, tags);
  // Taking a live member out of its balancer would be an outage.
  await rig.aws.elbv2.registerTargets({
    TargetGroupArn: controlPlaneTargetGroups[0].arn,
    Targets: [{ Id: id, Port: 6443 }],
  });
  rig.proxy.inject({ action: 'RegisterTargets', skip: 1, fault: 'denied' });

  const error = await failureOf(adopt(rig.cluster({ controlPlaneTargetGroups }), id, { role: 'control-plane' }));
  expect(error).toMatchObject({ type: 'AccessDenied', details: { cleanup: { resources: [{ kind: 'tags', id }] } } });
  expect(await look(id)).toEqual({ state: 'running', tags });
  expect(writesIn(rig.proxy.calls)).toEqual(['CreateTags', 'RegisterTargets', 'DeleteTags']);
  expect((await adopt(rig.cluster(), id)).instanceId).toBe(id);
});

test('a delete that stops an adoption in flight does not terminate the instance', async () => {
  const cluster = rig.cluster({ controlPlaneTargetGroups: rig.network.controlPlaneTargetGroups });
  const id = await launchForeign(rig.aws);
  const stuck = rig.proxy.inject({ action: 'RegisterTargets', fault: { error: 'InvalidTarget' }, times: Infinity });
  const adopting = failureOf(adopt(cluster, id, { role: 'control-plane' }));
  await stuck.hit;

  await rig.millwright.deleteMachine({ cluster, name: 'm0' });
  expect((await adopting).type).toBe('Aborted');
  expect(await look(id)).toEqual({ state: 'running', tags: { Name: 'foreign' } });
});

test('an instance that is missing, stopped or short of room for tags is refused and left as it is', async () => {
  const stopped = await launchForeign(rig.aws);
  await rig.aws.ec2.stopInstances({ InstanceIds: [stopped] });
  const crowded = await launchForeign(rig.aws, Object.fromEntries(Array.from({ length: 41 }, (_, n) => [`k${n}`, ''])));

  const errors = await Promise.all(['i-00000000', stopped, crowded].map((id) => failureOf(adopt(rig.cluster(), id))));
  expect(errors.map(({ type, message }) => `${type}: ${message}`)).toEqual([
    expect.stringMatching(/^InvalidRequest: spec.instanceID: .*does not exist/),
    expect.stringMatching(/^Conflict: .*is stopped/),
    expect.stringMatching(/^InvalidRequest: .*51 tags/),
  ]);
  expect(writesIn(rig.proxy.calls)).toEqual([]);
});
