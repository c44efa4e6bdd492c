import { beforeEach, expect, test } from 'vitest';
import { discloses } from '../support/disclosure.js';
import { actionsOf, liveOf } from '../support/fleets.js';
import { serve } from '../support/hooks.js';
import { fetchedDataOf, KUBEADM_SUCCEEDED, kubeadmCluster, kubeadmMaster } from '../support/kubeadm-machines.js';
import { launchesOf } from '../support/outcomes.js';
import { useRig } from '../support/use-rig.js';
import { failureOf, until, untilProgress } from '../support/waiting.js';
import { attentionOf } from '../support/watch.js';

const rig = useRig();
beforeEach(() => rig.proxy.configure({ newInstances: { console: KUBEADM_SUCCEEDED } }));

const withFlags = (extraArgs, more = {}) => ({ clusterConfiguration: { apiServer: { extraArgs } }, ...more });
const SPEC = withFlags([{ name: 'event-ttl', value: '1h' }]);
const NODE = { name: 'n0', role: 'node' };

async function started() {
  const cluster = kubeadmCluster(rig);
  await rig.millwright.createMachine({ cluster, ...kubeadmMaster(SPEC) });
  const plan = (master, changes = {}) =>
    rig.millwright.planCluster({ cluster: { ...cluster, ...changes }, machines: [master] });
  return { cluster, plan };
}

test('a changed spec plans a replacement that names its fields and no secret, and a reworded one plans nothing', async () => {
  const { plan } = await started();
  expect(actionsOf(await plan(kubeadmMaster(withFlags({ 'event-ttl': '1h' }, { files: [] }))))).toEqual(['none m0']);

  const files = [{ path: '/etc/password', content: 'correct-horse-battery' }];
  const changed = await plan(kubeadmMaster(withFlags({ 'event-ttl': '2h' }, { files })));
  expect(actionsOf(changed)).toEqual(['replace m0']);
  expect(changed.changes[0].fields.map(({ path }) => path).sort()).toEqual([
    expect.stringMatching(/^bootstrap\.clusterConfiguration\.apiServer\.extraArgs/),
    expect.stringMatching(/^bootstrap\.files/),
  ]);
  expect(discloses(changed, 'correct-horse')).toBe(false);
});

test.each([{ endpoint: '127.0.0.1:2' }, { podCIDRs: ['10.32.0.0/16'] }])(
  'a change to %j is refused',
  async (change) => {
    const { cluster } = await started();
    const changed = { ...cluster, kubernetes: { ...cluster.kubernetes, ...change } };
    const applying = rig.millwright.applyCluster({ cluster: changed, machines: [kubeadmMaster(SPEC)] });
    expect((await failureOf(applying)).message).toContain(`cluster.kubernetes.${Object.keys(change)[0]} cannot change`);
  },
);

test('a plan honours rolloutAfter and certificatesExpiryDays', async () => {
  const { plan } = await started();
  const actionWith = async (limits) => actionsOf(await plan(kubeadmMaster(SPEC, limits)));
  expect(await actionWith({ rolloutAfter: '2020-01-01T00:00:00Z' })).toEqual(['none m0']);
  expect(await actionWith({ rolloutAfter: new Date().toISOString() })).toEqual(['replace m0']);
  expect(await actionWith({ certificatesExpiryDays: 364 })).toEqual(['none m0']);
  expect(await actionWith({ certificatesExpiryDays: 366 })).toEqual(['replace m0']);
});

test('certificates that are about to end need attention, fail the audit and plan a replacement', async () => {
  const { cluster, plan } = await started();
  const { instanceId } = launchesOf(rig, cluster)[0];
  const findings = async () => (await rig.millwright.auditCluster({ cluster })).findings.map(({ kind }) => kind);
  const ageBy = (days) => rig.proxy.setCondition(instanceId, { launchTime: new Date(Date.now() - days * 86_400_000) });
  ageBy(330);
  expect(await findings()).not.toContain('certificates');
  expect(actionsOf(await plan(kubeadmMaster(SPEC)))).toEqual(['none m0']);

  ageBy(340);
  expect(await findings()).toContain('certificates');
  expect(actionsOf(await plan(kubeadmMaster(SPEC)))).toEqual(['replace m0']);
  await rig.millwright.applyCluster({ cluster, machines: [], rollout: { hooks: false } });
  await until(async () => /certificates of m0 end on/.test((await attentionOf(rig, cluster)).join()));
});

test("a node's data holds no key, and is not launched without a hook that gives it a token", async () => {
  const { cluster } = await started();
  const machines = [kubeadmMaster(SPEC), kubeadmMaster({}, NODE)];
  const unhooked = await failureOf(rig.millwright.applyCluster({ cluster, machines, rollout: { hooks: false } }));
  expect(unhooked.message).toMatch(/n0 has kubeadm data/);
  expect(launchesOf(rig, cluster)).toHaveLength(1);

  const hooks = serve(rig, { beforeLaunch: ({ launch }) => ({ bootstrap: launch.bootstrap }) });
  await rig.millwright.applyCluster({ cluster, machines, rollout: { hooks } });
  const data = await fetchedDataOf(rig, launchesOf(rig, cluster)[1].instanceId);
  expect(data).toContain('kubeadm join');
  expect(data).not.toContain('PRIVATE KEY');
});

test('if kubeadm fails, so does the request, with the end of its output', async () => {
  const console = 'millwright: kubeadm output: [ERROR NumCPU]: 1 is less than 2\nmillwright: kubeadm failed\n';
  rig.proxy.configure({ newInstances: { console } });
  const cluster = kubeadmCluster(rig);
  const failure = await failureOf(rig.millwright.applyCluster({ cluster, machines: [kubeadmMaster()] }));
  expect(failure.message).toContain('[ERROR NumCPU]: 1 is less than 2');
  expect(liveOf(rig, cluster)).toEqual([]);
});

test('a cluster whose API is down says so, keeps its master, and holds up no other', async () => {
  const cluster = kubeadmCluster(rig);
  const machines = [kubeadmMaster(), kubeadmMaster({}, NODE)];
  const stuck = await rig.millwright.start('applyCluster', { cluster, machines, rollout: { healthy: '20s' } });
  await untilProgress(stuck, /no network plugin/);

  await started();
  expect((await rig.temporal.workflow.getHandle(stuck.workflowId).describe()).status.name).toBe('RUNNING');
  expect(await failureOf(stuck.result())).toMatchObject({
    type: 'Timeout',
    message: expect.stringContaining('millwright hooks'),
  });
  expect(liveOf(rig, cluster)).toHaveLength(1);
});
