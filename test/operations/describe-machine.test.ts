import { expect, test } from 'vitest';
import { parseKeys } from '../../sealing/keys.js';
import { unseal } from '../../sealing/seal.js';
import { discloses } from '../support/disclosure.js';
import { machine, request } from '../support/requests.js';
import { useRig } from '../support/use-rig.js';
import { failureOf } from '../support/waiting.js';

const rig = useRig();

async function create(options = {}, changes = {}) {
  const cluster = rig.cluster(changes);
  const { instanceId } = await rig.millwright.createMachine(request(cluster, options));
  return {
    cluster,
    instanceId,
    describe: (more = {}) => rig.millwright.describeMachine({ cluster, name: 'm0', ...more }),
  };
}

test('a machine that runs and never joins shows its checks, events, targets and data', async () => {
  const [group] = rig.network.controlPlaneTargetGroups;
  const { instanceId, describe } = await create({ role: 'control-plane' }, { controlPlaneTargetGroups: [group] });
  const events = [{ code: 'instance-retirement' }, { code: 'system-reboot', description: '[Completed] Reboot' }];
  rig.proxy.setCondition(instanceId, {
    instanceStatus: 'impaired',
    targetHealth: 'Target.Timeout',
    events,
    console: 'Linux',
  });

  const diagnosis = await describe();
  expect(diagnosis).toMatchObject({
    instanceId,
    role: 'control-plane',
    statusChecks: { system: 'ok', instance: 'impaired' },
    events: [{ code: 'instance-retirement' }],
    targets: [{ id: group.arn, state: 'unhealthy', reason: 'Target.Timeout' }],
    bootstrap: { stored: true, store: 's3' },
    hints: [/instance status check/, /security groups/, /instance-retirement/].map((hint) =>
      expect.stringMatching(hint),
    ),
  });
  expect(Date.parse(diagnosis.bootstrap.expiresAt)).toBeGreaterThan(Date.now());
  expect(diagnosis.console).toBeUndefined();
});

test("the console gives a hint, and reaches Temporal's history only sealed", async () => {
  const { cluster, instanceId, describe } = await create({ store: 'secrets-manager' });
  const output =
    'token 5ecre7\nMillwright could not load the bootstrap data: 5ecre7 failed with AccessDeniedException\n';
  rig.proxy.setCondition(instanceId, { console: output });

  const handle = await rig.startRaw('describeMachine', { cluster, name: 'm0', console: true });
  const { hints, console: sealed } = await handle.result();
  expect(hints).toEqual([expect.stringContaining('--for node')]);
  expect(String(await unseal(sealed, parseKeys(rig.sealKey)))).toBe(output);
  const history = await handle.fetchHistory();
  expect(discloses(history, '--for node')).toBe(true);
  expect(discloses([history, rig.worker.log()], '5ecre7')).toBe(false);
  expect((await describe({ console: true })).console).toBe(output);
});

test('data that the machine has deleted is not stored, and data that expired is a hint', async () => {
  const read = await create({ store: 'parameter-store' });
  const Names = (await rig.holdings()).filter(({ kind }) => kind === 'parameter').map(({ id }) => id);
  expect((await read.describe()).bootstrap.stored).toBe(true);
  await rig.aws.ssm.deleteParameters({ Names });
  expect((await read.describe()).bootstrap).toEqual({ stored: false, store: 'ssm-parameter-store' });

  const late = await create({ bootstrap: { ttl: '1s' } });
  await expect
    .poll(async () => (await late.describe()).hints.join(), { timeout: 60_000, interval: 1000 })
    .toContain('expired at');
});

test('a look that is denied gives a warning, and the rest', async () => {
  const { describe } = await create();
  rig.proxy.inject({ action: 'GetConsoleOutput', times: Infinity, fault: 'denied' });
  expect(await describe({ console: true })).toMatchObject({
    statusChecks: { system: 'ok' },
    warnings: expect.arrayContaining([expect.stringContaining('ec2:GetConsoleOutput')]),
    hints: [],
  });
});

test("a spot interruption shows in the state's reason", async () => {
  const { instanceId, describe } = await create({ spec: { marketType: 'Spot' } });
  await rig.faults.interrupt(instanceId);
  expect(await describe()).toMatchObject({
    state: 'terminated',
    stateReason: expect.stringContaining('Server.SpotInstanceTermination'),
    hints: [expect.stringContaining('spot instance back')],
  });
});

test("a pool's member is described by its name", async () => {
  const cluster = rig.cluster();
  const { role, ...pool } = machine({ name: 'workers', store: 'secrets-manager', replicas: 1 });
  const [{ name, instanceId }] = (await rig.millwright.applyCluster({ cluster, pools: [pool] })).machines;
  expect(await rig.millwright.describeMachine({ cluster, name })).toMatchObject({
    instanceId,
    pool: 'workers',
    bootstrap: { stored: true, store: 'secrets-manager' },
    losses: [],
  });
  await rig.millwright.deletePool({ cluster, name: 'workers' });
});

test('an unknown name is refused, with the account that was searched', async () => {
  const failure = await failureOf(rig.millwright.describeMachine({ cluster: rig.cluster(), name: 'nobody' }));
  expect(failure).toMatchObject({
    type: 'InvalidRequest',
    message: expect.stringContaining(`nobody in account ${rig.account}`),
  });
});
