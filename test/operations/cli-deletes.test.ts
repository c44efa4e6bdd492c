import { join } from 'node:path';
import { expect, test } from 'vitest';
import { RECORD_MEMO, RECORD_UPDATE } from '../../model/record.js';
import { folderWith, runCommand, untilAsked } from '../support/command.js';
import { idsOf, masters, pool } from '../support/fleets.js';
import { serve } from '../support/hooks.js';
import { machine, noise } from '../support/requests.js';
import { useRig } from '../support/use-rig.js';

const rig = useRig();

const store = 'ignition-inline';
const REFUSED = { code: 2, stderr: expect.stringContaining('Add --yes') };
const UNHOOKED = 'No hook runs';

/** Makes a cluster. `run` is the command line on that cluster, with no terminal. */
async function clusterOf(names: string[], { nodes = [], pools = [] } = {}) {
  const cluster = rig.cluster();
  const machines = [...masters({ store }, names), ...nodes.map((name) => machine({ name, store }))];
  const files = { cluster, machines, pools };
  const made = (await rig.millwright.applyCluster(files)).machines;
  const settings = { ...rig.settings, MILLWRIGHT_CLUSTER: cluster.name };
  return {
    cluster,
    files,
    settings,
    made: Object.fromEntries(made.map((one) => [one.name, one])),
    run: (words: string, input?: object) => runCommand(words, settings, input),
    live: () => idsOf(rig, cluster).length,
  };
}

test('with no terminal, all that the files hold is deleted only with --yes', async () => {
  const { files, run, live } = await clusterOf([], { nodes: ['n0', 'n1'], pools: [pool({ replicas: 1, store })] });
  const file = join(folderWith({ 'files.json': files }), 'files.json');
  expect(await run(`delete -f ${file}`)).toMatchObject(REFUSED);
  expect(await run('delete -f - --no-wait --json', files)).toMatchObject(REFUSED);
  expect(await run('delete -f -', { ...files, machines: [] })).toMatchObject(REFUSED);
  expect(live()).toBe(3);

  // The key of a smaller delete is no consent to a larger one that begins with it.
  expect((await run(`delete n0 n1 -f ${file} --key ${files.cluster.name}`)).code).toBe(0);
  expect(await run(`delete -f ${file} --key ${files.cluster.name}`)).toMatchObject(REFUSED);
  expect(live()).toBe(1);
  expect((await run(`delete -f ${file} --yes`)).code).toBe(0);
  expect(live()).toBe(0);
});

test('the quorum is judged by the masters that run now', async () => {
  const { made, settings, run, live } = await clusterOf(['m0', 'm1', 'm2']);
  expect(await run('delete m0 --name m1 --no-wait --force --skip-hooks')).toMatchObject(REFUSED);
  expect((await run(`delete ${made.m0.instanceId} ${made.m1.instanceId}`)).stderr).toContain('has no machine named');
  expect(live()).toBe(3);

  await rig.aws.ec2.terminateInstances({ InstanceIds: [made.m2.instanceId] });
  expect(await run('delete m0')).toMatchObject({ code: 2, stderr: expect.stringContaining('1 of 3') });
  expect((await run('delete m2')).code).toBe(0);

  const declined = await untilAsked('delete m0', settings);
  expect(declined.shown).toMatch(/etcdctl member remove[^]*- delete machine m0[^]*1 of 2/);
  expect([(await declined.answer('n')).code, live()]).toEqual([130, 2]);
  expect([(await (await untilAsked('delete m0', settings)).answer('y')).code, live()]).toEqual([0, 1]);

  expect(await run('delete m1')).toMatchObject({ code: 2, stderr: expect.stringContaining('no master') });
  const last = await run('delete m1 --yes');
  expect([last.code, live()]).toEqual([0, 0]);
  expect(last.stderr).not.toContain(UNHOOKED);
});

test('a master whose delete waits for its hook is not counted on', async () => {
  const { cluster, run, live } = await clusterOf(['m0', 'm1', 'm2']);
  let letGo;
  const held = new Promise((resolve) => (letGo = resolve));
  await rig.millwright.setHooks({ cluster, hooks: serve(rig, { beforeDelete: () => held }) });
  const first = await run('delete m0 --no-wait --drain 0s');
  expect(first.code).toBe(0);
  expect(await run('delete m1 --no-wait')).toMatchObject(REFUSED);
  letGo();
  await (await rig.millwright.attach(first.stdout.trim())).result();
  expect(live()).toBe(2);
});

test('a node and a bootstrap machine go without a word, even beside a single master', async () => {
  const { run, live } = await clusterOf(['prod-bootstrap', 'm0'], { nodes: ['n0'] });
  expect(await run('delete m0')).toMatchObject(REFUSED);
  const { code, stderr } = await run('delete prod-bootstrap n0');
  expect([code, live()]).toEqual([0, 1]);
  expect(stderr).not.toContain('warning');
});

test('a cluster that cannot be read has not passed, and --yes still queues a delete for a later worker', async () => {
  const { settings, run, live } = await clusterOf(['m0', 'm1', 'm2']);
  rig.faults.deny('ec2:DescribeInstances');
  expect(await run('delete m0')).toMatchObject({ code: 2, stderr: expect.stringMatching(/could not be read.*--yes/) });
  await rig.faults.clear();

  const unserved = (words) => runCommand(words, { ...settings, MILLWRIGHT_TASK_QUEUE: 'unserved' });
  const [unasked, queued] = await Promise.all(['delete m0 --no-wait', 'delete m1 --no-wait --yes'].map(unserved));
  expect([unasked, queued.code, live()]).toMatchObject([REFUSED, 0, 3]);
  await rig.temporal.workflow.getHandle(queued.stdout.trim()).terminate();
});

test("a master's delete says what it leaves, unless a hook runs", async () => {
  const { cluster, made, run } = await clusterOf(['m0', 'm1', 'm2', 'm3', 'm4', 'm5', 'm6']);
  const said = async (words) => {
    const { code, stderr } = await run(`${words} --drain 0s`);
    expect(code, stderr).toBe(0);
    return stderr;
  };
  const { address } = made.m0.addresses.find(({ type }) => type === 'InternalIP');
  expect(await said('delete m0')).toMatch(
    new RegExp(`${UNHOOKED} for m0 \\(${address}\\).*etcdctl member remove.*kubectl delete node`),
  );
  expect(await said('delete m1 --before-delete true')).not.toContain(UNHOOKED);

  await rig.millwright.setHooks({ cluster, hooks: serve(rig, { beforeDelete: () => undefined }) });
  expect(await said('delete m2')).not.toContain(UNHOOKED);
  expect(await said('delete m3 --skip-hooks')).toContain(UNHOOKED);
  // The hooks of the flags take the place of those that are remembered.
  expect(await said('delete m4 --after-keep true')).toContain(UNHOOKED);
});

test('each way to scale in says what it leaves, and a scale-out does not', async () => {
  const sized = (replicas) => pool({ replicas, store });
  const { cluster, files, run } = await clusterOf([], { nodes: ['n0'], pools: [sized(5)] });
  const leftBy = async (words, input?) => {
    const { code, stderr } = await run(words, input);
    expect(code, stderr).toBe(0);
    return /No hook runs for (.*?)\. .*kubectl delete node/.exec(stderr)?.[1];
  };
  const MEMBERS = 'the members that leave pool workers';
  expect(await leftBy('scale workers --replicas 6')).toBeUndefined();
  expect(await leftBy('scale workers --replicas 5 --json')).toBe(MEMBERS);
  const [{ name }] = (await rig.millwright.listMachines({ cluster, names: ['workers'] })).machines;
  expect(await leftBy(`delete ${name} --shrink`)).toBe(name);
  expect(await leftBy('apply -f - --yes', { ...files, pools: [sized(3)] })).toBe(MEMBERS);

  const saved = join(folderWith({}), 'plan.json');
  await run(`plan -f - --prune --out ${saved}`, { cluster, pools: [sized(3)] });
  expect(await leftBy(`apply --plan ${saved}`)).toBe('n0');

  await rig.millwright.setHooks({ cluster, hooks: serve(rig, { afterDelete: () => undefined }) });
  expect(await leftBy('scale workers --replicas 2')).toBeUndefined();
  await rig.millwright.setHooks({ cluster, hooks: false });
  expect(await leftBy('delete-pool workers')).toBe(MEMBERS);
});

test('hooks are found in a record that is too large for its memo', async () => {
  const { cluster, run } = await clusterOf([], { pools: [pool({ replicas: 2, store })] });
  const record = rig.temporal.workflow.getHandle(`millwright/cluster/${rig.account}/${cluster.region}/${cluster.name}`);
  const buckets = Array.from({ length: 700 }, () => noise(60));
  await record.executeUpdate(RECORD_UPDATE, { args: [{ amendments: [{ enrol: { buckets, requestedAt: 0 } }] }] });
  expect((await record.describe()).memo[RECORD_MEMO]).toHaveProperty('elsewhere');

  expect((await run('scale workers --replicas 1')).stderr).toContain(UNHOOKED);
  await rig.millwright.setHooks({ cluster, hooks: serve(rig, { beforeDelete: () => undefined }) });
  expect(await run('scale workers --replicas 0')).toMatchObject({
    code: 0,
    stderr: expect.not.stringContaining(UNHOOKED),
  });
});
