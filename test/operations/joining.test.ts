import { expect, test } from 'vitest';
import { commandsLaunched, inline } from '../support/bootstrap-data.js';
import { folderWith, runCommand } from '../support/command.js';
import { liveOf, pool } from '../support/fleets.js';
import { machine } from '../support/requests.js';
import { useRig } from '../support/use-rig.js';
import { failureOf } from '../support/waiting.js';

const rig = useRig();

const [INIT, JOIN] = ['kubeadm init', 'kubeadm join --control-plane'];
const EITHER = `if first; then ${INIT}; else ${JOIN}; fi`;
const rollout = { hooks: false };

const master = (name, command, joinCommand?, spec = {}) => ({
  ...machine({ name, role: 'control-plane', store: 'cloud-init-inline', spec, bootstrap: inline(command) }),
  joinBootstrap: joinCommand && inline(joinCommand),
});

const refused = (type, pattern) => ({ type, message: expect.stringMatching(pattern) });

test('only the first launch gets the data that starts the cluster', async () => {
  const cluster = rig.cluster();
  const [first, second] = [master('m0', INIT, JOIN), master('m1', JOIN)];
  await rig.millwright.applyCluster({ cluster, machines: [first, second] });
  expect(commandsLaunched(rig).sort()).toEqual([INIT, JOIN]);

  await rig.proxy.reset();
  const { instanceId } = await rig.millwright.replaceMachine({ cluster, ...first, rollout });
  await rig.proxy.interrupt(instanceId);
  await rig.millwright.applyCluster({ cluster, machines: [first, second], allowReplace: true, rollout });
  await rig.millwright.deleteMachine({ cluster, name: 'm0' });
  await rig.millwright.createMachine({ cluster, ...first });
  await rig.millwright.createMachines({ cluster, machines: [first, master('m2', INIT, JOIN)] });
  await rig.millwright.applyCluster({ cluster, machines: [master('m3', INIT, JOIN)] });
  expect(commandsLaunched(rig)).toEqual(Array(5).fill(JOIN));
});

test('adding or changing joinBootstrap plans as none, and bad join data is refused on the first day', async () => {
  const cluster = rig.cluster();
  const broken = { ...master('m0', INIT), joinBootstrap: { format: 'cloud-init', text: 'no header' } };
  for (const create of [
    () => rig.millwright.createMachine({ cluster, ...broken }),
    () => rig.millwright.applyCluster({ cluster, machines: [broken] }),
  ])
    expect((await failureOf(create())).details.problems).toMatchObject([
      { path: expect.stringMatching(/joinBootstrap$/) },
    ]);

  await rig.millwright.createMachine({ cluster, ...master('m0', INIT) });
  expect(await rig.millwright.planCluster({ cluster, machines: [master('m0', INIT, JOIN)] })).toMatchObject({
    changes: [{ action: 'none' }],
    refusals: [],
  });
});

test('a request that would start the cluster twice is refused before any write, and its plan says so', async () => {
  const cluster = rig.cluster();
  const machines = [master('m0', INIT), master('m1', INIT)];
  const twice = /m0, m1 .*`kubeadm init`.*first alone/;
  expect(await failureOf(rig.millwright.createMachines({ cluster, machines }))).toMatchObject(
    refused('InvalidRequest', twice),
  );
  expect((await rig.millwright.planCluster({ cluster, machines })).refusals).toEqual([expect.stringMatching(twice)]);
  expect(
    await failureOf(rig.millwright.applyCluster({ cluster, pools: [pool({ bootstrap: inline(INIT) })] })),
  ).toMatchObject(refused('InvalidRequest', /Pool workers/));
  expect(await rig.kinds()).toEqual([]);

  await rig.millwright.createMachine({ cluster, ...machines[0] });
  await rig.millwright.createMachines({ cluster, machines: [machines[0]] });
  const again = refused('Conflict', /m[01] .*`kubeadm init`.*joinBootstrap/);
  const larger = master('m0', INIT, undefined, { instanceType: 'm5.xlarge' });
  expect(await failureOf(rig.millwright.createMachine({ cluster, ...machines[1] }))).toMatchObject(again);
  expect(await failureOf(rig.millwright.replaceMachine({ cluster, ...machines[0], rollout }))).toMatchObject(again);
  expect(
    await failureOf(rig.millwright.replaceMachine({ cluster, ...master('m0', INIT, INIT), rollout })),
  ).toMatchObject(again);
  expect(
    await failureOf(
      rig.millwright.applyCluster({ cluster, machines: [larger, master('m2', JOIN)], allowReplace: true, rollout }),
    ),
  ).toMatchObject(again);
  expect(commandsLaunched(rig)).toEqual([INIT]);
});

test('of requests that race to start a cluster, one launches', async () => {
  const cluster = rig.cluster();
  const results = await Promise.allSettled(
    ['a', 'b', 'c'].map((name) => rig.millwright.createMachine({ cluster, ...master(name, INIT) })),
  );
  expect(results.map((result) => result.reason?.type ?? 'made').sort()).toEqual(['Conflict', 'Conflict', 'made']);
  expect(commandsLaunched(rig)).toEqual([INIT]);
});

test('a first master that found no capacity still starts the cluster on the next try', async () => {
  const cluster = rig.cluster();
  const first = { ...master('m0', INIT, JOIN, { instanceType: 'c5.large' }), timeouts: { capacity: '0s' } };
  const request = { cluster, machines: [first, master('m1', JOIN)] };
  rig.faults.noCapacity({ instanceType: 'c5.large' });
  await failureOf(rig.millwright.applyCluster(request));
  await rig.proxy.reset();
  await rig.millwright.applyCluster(request);
  expect(commandsLaunched(rig)).toEqual([INIT]);
});

test("data that chooses for itself goes to all of a new cluster's masters, and later only as joinBootstrap", async () => {
  const cluster = rig.cluster();
  await rig.millwright.createMachines({ cluster, machines: [master('m0', EITHER), master('m1', EITHER)] });
  expect(await failureOf(rig.millwright.replaceMachine({ cluster, ...master('m0', EITHER), rollout }))).toMatchObject(
    refused('Conflict', /may start/),
  );
  await rig.millwright.replaceMachine({ cluster, ...master('m0', EITHER, EITHER), rollout });
  expect(commandsLaunched(rig)).toEqual(Array(3).fill(EITHER));
});

test('with no master left there is nothing to join, and deleting it starts afresh', async () => {
  const cluster = rig.cluster();
  const only = master('m0', INIT, JOIN);
  await rig.proxy.interrupt((await rig.millwright.createMachine({ cluster, ...only })).instanceId);
  const failure = await failureOf(
    rig.millwright.applyCluster({ cluster, machines: [only], allowReplace: true, rollout }),
  );
  expect(failure).toMatchObject(refused('Conflict', /nothing to join.*afresh.*delete m0/));
  expect(liveOf(rig, cluster)).toEqual([]);

  await rig.millwright.deleteMachine({ cluster, name: 'm0' });
  await rig.millwright.createMachine({ cluster, ...only });
  expect(commandsLaunched(rig)).toEqual([INIT, INIT]);
});

test("on the command line, the flags that made a control plane give its first master's successor the join data", async () => {
  const { spec } = master('cp', INIT);
  const infrastructureRef = { kind: 'AWSMachineTemplate', name: 'cp' };
  const folder = folderWith({ 'init.txt': inline(INIT).text, 'join.txt': inline(JOIN).text });
  const documents = [
    { cluster: rig.cluster() },
    {
      kind: 'KubeadmControlPlane',
      metadata: { name: 'cp' },
      spec: { replicas: 1, machineTemplate: { infrastructureRef } },
    },
    { kind: 'AWSMachineTemplate', metadata: { name: 'cp' }, spec: { template: { spec } } },
  ];
  const flags = `--bootstrap cp-0=${folder}/init.txt --bootstrap cp=${folder}/join.txt -f -`;
  expect(await runCommand(`apply --yes ${flags}`, rig.settings, documents)).toMatchObject({ code: 0 });
  expect(await runCommand(`replace cp-0 --skip-hooks ${flags}`, rig.settings, documents)).toMatchObject({ code: 0 });
  expect(commandsLaunched(rig)).toEqual([INIT, JOIN]);
});
