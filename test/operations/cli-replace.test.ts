import { expect, test } from 'vitest';
import { runCommand } from '../support/command.js';
import { idsOf, pool } from '../support/fleets.js';
import { KUBEADM_SUCCEEDED, kubeadmCluster, kubeadmMaster } from '../support/kubeadm-machines.js';
import { cloudConfig, machine } from '../support/requests.js';
import { useRig } from '../support/use-rig.js';

const rig = useRig();

const run = (words: string, input?: object | string) => runCommand(words, rig.settings, input);
const byName = ({ name, region }) => `--cluster ${name} --region ${region}`;

test("replace gives one member a successor, with its pool's files or without, and never other data", async () => {
  const cluster = rig.cluster();
  const desired = { cluster, pools: [pool({ replicas: 3 })] };
  const [first, second, kept] = (await rig.millwright.applyCluster(desired)).machines;

  expect(await run(`replace ${kept.name} ${byName(cluster)} --bootstrap -`, cloudConfig('other'))).toMatchObject({
    code: 2,
    stderr: expect.stringContaining('--bootstrap cannot go with'),
  });
  expect(await run(`replace ${first.name} ${byName(cluster)}`)).toMatchObject({ code: 0 });
  expect(await run(`replace ${second.name} -f -`, desired)).toMatchObject({ code: 0 });

  const old = [first, second, kept].map(({ instanceId }) => instanceId);
  expect(idsOf(rig, cluster)).toHaveLength(3);
  expect(idsOf(rig, cluster).filter((id) => old.includes(id))).toEqual([kept.instanceId]);
});

test("a pool or a machine whose name only looks like a member's is replaced as itself", async () => {
  const cluster = rig.cluster();
  const { name, ...template } = machine({ name: 'node-20270131' });
  const pools = [pool({ name: 'workers-20270131', replicas: 1, store: 'cloud-init-inline' })];
  const { machines } = await rig.millwright.applyCluster({ cluster, machines: [{ name, ...template }], pools });

  expect(await run(`replace ${name} -f -`, { cluster, ...template })).toMatchObject({ code: 0 });
  const ofPool = await run(`replace workers-20270131 ${byName(cluster)} --bootstrap -`, cloudConfig('other'));
  expect(ofPool).toMatchObject({ code: 0 });
  const isNew = (id) => machines.every(({ instanceId }) => instanceId !== id);
  expect(idsOf(rig, cluster).map(isNew)).toEqual([true, true]);
});

test("replace refuses files whose kubeadm spec differs from the pool's, and takes those that agree", async () => {
  rig.proxy.configure({ newInstances: { console: KUBEADM_SUCCEEDED } });
  const cluster = kubeadmCluster(rig);
  await rig.millwright.createMachine({ cluster, ...kubeadmMaster() });
  // The pool has no members, because the emulator has no API that could give them a token.
  const filesWith = (command: string) => {
    const { role, ...node } = kubeadmMaster({ preKubeadmCommands: [command] }, { role: 'node' });
    return { cluster, pools: [{ ...node, name: 'workers', replicas: 0 }] };
  };
  await rig.millwright.applyCluster(filesWith('echo old'));

  expect(await run('replace workers -f -', filesWith('echo new'))).toMatchObject({
    code: 1,
    stderr: expect.stringMatching(/differ from pool workers in bootstrap\.preKubeadmCommands.*millwright apply/),
  });
  expect(await run('replace workers -f -', filesWith('echo old'))).toMatchObject({ code: 0 });
});
