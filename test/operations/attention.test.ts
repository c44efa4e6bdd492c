import { beforeAll, expect, test } from 'vitest';
import { NEEDS_ATTENTION } from '../../contract/core/workflows.js';
import { freePort } from '../../testing/servers/ports.js';
import { runCommand } from '../support/command.js';
import { masters, pool } from '../support/fleets.js';
import { machine, request } from '../support/requests.js';
import { useRig } from '../support/use-rig.js';
import { failureOf, until, untilProgress } from '../support/waiting.js';

const rig = useRig();

let port: number;
beforeAll(async () => {
  port = await freePort();
  await rig.replaceWorker({ MILLWRIGHT_HTTP_ADDRESS: `127.0.0.1:${port}` });
});

const INLINE = { store: 'ignition-inline' };
const HEAL = { every: '500ms' };
const PATIENCE = { timeout: 40_000, interval: 500 };

const run = (words: string[], cluster) => runCommand([...words, '--cluster', cluster.name], rig.settings);
const jsonOf = async (words, cluster) => JSON.parse((await run([...words, '--json'], cluster)).stdout);
const recordOf = ({ region, name }) =>
  rig.temporal.workflow.getHandle(`millwright/cluster/${rig.account}/${region}/${name}`);
const overQuota = () => rig.faults.fail('ec2:RunInstances', 'VcpuLimitExceeded', { times: 1 });

async function statusesInMetrics(cluster) {
  const text = await (await fetch(`http://127.0.0.1:${port}/metrics`)).text();
  const samples = text.matchAll(
    new RegExp(`^millwright_needs_attention.cluster="${cluster.name}",status="(.*)". (.*)`, 'gm'),
  );
  return [...samples].flatMap(([, status, count]) => Array(Number(count)).fill(status)).sort();
}

/** Waits until the metrics have these statuses, and checks that the other three views agree. */
async function expectListed(cluster, statuses: string[]) {
  await expect.poll(() => statusesInMetrics(cluster), PATIENCE).toEqual(statuses);
  const [operations, all, inFilter] = await Promise.all([
    jsonOf(['operations'], cluster),
    runCommand('clusters --json', rig.settings),
    rig.temporal.workflow.count(`MillwrightCluster="${cluster.name}" AND ${NEEDS_ATTENTION}`),
  ]);
  const summary = JSON.parse(all.stdout).clusters.find(({ name }) => name === cluster.name);
  expect(operations.attention.map(({ status }) => status).sort()).toEqual(statuses);
  expect([summary?.attention ?? 0, inFilter.count > 0]).toEqual([statuses.length, statuses.length > 0]);
  return { ...operations, summary };
}

test('a failure is listed until it is mended, and a refusal or a cancel never is', async () => {
  const cluster = rig.cluster();
  const [a, b] = ['a', 'b'].map((name) => request(cluster, { ...INLINE, name }));
  overQuota();
  await failureOf(rig.millwright.createMachine(a));
  await rig.millwright.createMachine(b);
  const refusals = [
    rig.millwright.scalePool({ cluster, name: 'typo', replicas: 1 }),
    rig.millwright.createMachine({ ...b, role: 'control-plane' }),
  ];
  expect(await Promise.all(refusals.map(failureOf))).toMatchObject([{ type: 'InvalidRequest' }, { type: 'Conflict' }]);
  rig.faults.noCapacity();
  const waiting = await rig.millwright.start('createMachine', request(cluster, { ...INLINE, name: 'c' }));
  await untilProgress(waiting, /capacity/);
  expect((await expectListed(cluster, ['failed', 'waiting'])).attention).toMatchObject([
    { kind: 'machine', name: 'a', cause: expect.stringMatching(/QuotaExceeded.*VcpuLimitExceeded/) },
    { workflowId: waiting.workflowId, cause: expect.stringMatching(/capacity/) },
  ]);
  await waiting.cancel();
  await failureOf(waiting.result());

  const { operations, summary } = await expectListed(cluster, ['failed']);
  expect(operations).toMatchObject([{ workflow: 'createMachine', status: 'failed' }]);
  expect(summary.health).toBe('needs-attention');
  await rig.faults.clear();
  await rig.millwright.createMachine(a);
  expect(await expectListed(cluster, [])).toMatchObject({ operations: [], summary: { health: 'not-watched' } });
});

test('a success with nothing to mend writes nothing, and opens no record', async () => {
  const cluster = rig.cluster();
  await rig.millwright.auditCluster({ cluster });
  await expect(recordOf(cluster).describe()).rejects.toThrow(/not found/);

  overQuota();
  await failureOf(rig.millwright.createMachine(request(cluster, { ...INLINE, name: 'other' })));
  await rig.millwright.createMachine(request(cluster, INLINE));
  const { historyLength } = await recordOf(cluster).describe();
  await rig.millwright.createMachine(request(cluster, INLINE));
  expect(await recordOf(cluster).describe()).toMatchObject({ historyLength });
});

test("a note keeps its cluster's record open, until the cluster is deleted", async () => {
  const cluster = rig.cluster();
  overQuota();
  await failureOf(rig.millwright.createMachines({ cluster, machines: [machine(INLINE)] }));
  await expectListed(cluster, ['failed']);
  await rig.millwright.deleteCluster({ cluster });
  expect((await expectListed(cluster, [])).summary).toBeUndefined();
});

test('a note lapses after a day, and its record closes', async () => {
  const cluster = rig.cluster();
  overQuota();
  await failureOf(rig.millwright.createMachine(request(cluster, INLINE)));
  const record = recordOf(cluster);
  const [note] = await until(async () => (await record.describe()).memo.record.ledger.failures);
  const aged = { ...note, endedAt: Date.now() - 24 * 3600_000 + 2000 };
  const ending = { workflow: note.workflow, names: note.names, hasSucceeded: false, note: aged };
  await record.executeUpdate('change', { args: [{ amendments: [{ ending }] }] });
  await record.result();
  expect(Date.now()).toBeGreaterThanOrEqual(aged.endedAt + 24 * 3600_000);
  await expectListed(cluster, []);
});

test('a request whose ending cannot be noted ends as it would have', async () => {
  const cluster = rig.cluster({ identity: { roleArn: `arn:aws:iam::${rig.account}:role/unreachable` } });
  rig.faults.deny('sts:AssumeRole', { times: 1 });
  let release: () => void;
  const released = new Promise<void>((resolve) => (release = resolve));
  const { hit } = rig.proxy.inject({ action: 'AssumeRole', times: Infinity, fault: { before: () => released } });

  const failure = await failureOf(rig.millwright.scalePool({ cluster, name: 'workers', replicas: 1 }));
  expect(failure.type).toBe('AccessDenied');
  await hit;
  release();
});

test('what a delete or an expiry leaves is listed until it has gone', async () => {
  const cluster = rig.cluster({ bestEffortDeleteSecrets: true });
  await rig.millwright.createMachine(request(cluster, { store: 'secrets-manager' }));
  rig.faults.deny('secretsmanager:DeleteSecret');
  await rig.millwright.deleteMachine({ cluster, name: 'm0' });
  const expiring = request(cluster, { name: 'm1', store: 'secrets-manager' });
  await rig.millwright.createMachine({ ...expiring, bootstrap: { ...expiring.bootstrap, ttl: '2s' } });
  expect((await expectListed(cluster, ['left-behind', 'left-behind'])).operations).toMatchObject([
    { workflow: 'expireBootstrapData' },
    { workflow: 'deleteMachine', reason: expect.stringMatching(/^secret /) },
  ]);

  await rig.faults.clear();
  await rig.millwright.auditCluster({ cluster, fix: true });
  await expectListed(cluster, []);
});

test("a delete that could not finish is listed, with its machine's record, until it is sent again", async () => {
  const cluster = rig.cluster();
  await rig.millwright.createMachine(request(cluster, { store: 'secrets-manager' }));
  rig.faults.deny('secretsmanager:DeleteSecret');
  await failureOf(rig.millwright.deleteMachine({ cluster, name: 'm0', timeouts: { cleanup: '1s' } }));
  expect((await expectListed(cluster, ['failed', 'left-behind'])).attention).toMatchObject([
    { name: 'm0', workflow: 'deleteMachine' },
    { name: 'm0', workflow: 'machineRecord' },
  ]);

  await rig.faults.clear();
  await rig.millwright.deleteMachine({ cluster, name: 'm0' });
  expect((await expectListed(cluster, [])).summary).toBeUndefined();
});

test("a scheduled audit's findings are listed until an audit is clean", async () => {
  const cluster = rig.cluster();
  const { instanceId } = await rig.millwright.createMachine(request(cluster, INLINE));
  await rig.faults.interrupt(instanceId);
  expect((await rig.millwright.auditCluster({ cluster })).findings).toHaveLength(1);
  await expectListed(cluster, []);

  const { scheduleId } = await rig.millwright.scheduleAudit({ cluster }, { every: '24h' });
  await rig.temporal.schedule.getHandle(scheduleId).trigger();
  expect((await expectListed(cluster, ['findings'])).attention[0].cause).toContain('machine m0 is terminated');
  await rig.millwright.unscheduleAudit({ cluster });
  await rig.millwright.deleteMachine({ cluster, name: 'm0' });
  await rig.millwright.auditCluster({ cluster });
  await expectListed(cluster, []);
});

test('a dead master is listed with its next step, until it is replaced', async () => {
  const cluster = rig.cluster();
  const desired = {
    cluster,
    machines: masters({ kubernetesVersion: 'v1.33.4' }),
    pools: [pool({ replicas: 1, heal: HEAL })],
  };
  const { machines } = await rig.millwright.applyCluster(desired);
  await until(async () =>
    (await runCommand('clusters', rig.settings)).stdout.match(`${cluster.name} .*1\\.33\\.4 +healthy`),
  );

  await rig.faults.interrupt(machines.find(({ name }) => name === 'm2').instanceId);
  expect((await expectListed(cluster, ['unhealthy'])).attention).toMatchObject([
    { kind: 'machine', name: 'm2', cause: expect.stringMatching(/terminated/), nextStep: expect.stringMatching(/\w/) },
  ]);

  await rig.millwright.replaceMachine({ cluster, ...desired.machines[2], rollout: { hooks: false } });
  expect((await expectListed(cluster, [])).summary.health).toBe('healthy');
  await rig.millwright.deleteCluster({ cluster });
});

test('a short pool is listed until healing fills it, which history shows', async () => {
  const cluster = rig.cluster();
  const pools = [pool({ replicas: 1, heal: HEAL, timeouts: { capacity: '0s' } })];
  await rig.millwright.applyCluster({ cluster, pools });
  rig.faults.noCapacity();
  await failureOf(rig.millwright.scalePool({ cluster, name: 'workers', replicas: 2 }));
  await expectListed(cluster, ['failed', 'unhealthy']);
  expect((await run(['operations'], cluster)).stdout).toMatch(/^unhealthy .* workers\n {2}.*1 of 2/m);

  await rig.faults.clear();
  await expectListed(cluster, []);
  expect((await jsonOf(['history'], cluster)).history[0]).toMatchObject({
    what: 'healPool workers',
    by: 'healing',
    reason: expect.stringMatching(/\w/),
  });
  await rig.millwright.deleteCluster({ cluster });
});

test('a pause is listed once, and pause, resume and report-disruption show in history', async () => {
  const cluster = rig.cluster();
  const desired = { cluster, pools: [pool({ replicas: 1, heal: HEAL })] };
  const [{ instanceId }] = (await rig.millwright.applyCluster(desired)).machines;
  expect((await run(['pause', '--by', 'ada', '--reason', 'A freeze'], cluster)).stdout).toContain('is paused');
  expect(await failureOf(rig.millwright.applyCluster(desired))).toMatchObject({ type: 'Conflict' });
  const { attention, summary } = await expectListed(cluster, ['paused']);
  expect([attention[0].cause, summary.paused]).toEqual([expect.stringMatching(/by ada .*: A freeze\.$/), true]);

  const report = ['report-disruption', instanceId, '--reason', 'a bad disk'];
  const refused = await run([...report, '--deadline', 'soon'], cluster);
  expect([refused.code, refused.stderr]).toEqual([2, expect.stringContaining('deadline: must be a time')]);
  expect((await run(report, cluster)).code).toBe(0);
  const shown = await Promise.all(
    [['list'], ['get', instanceId], ['describe', instanceId]].map((words) => run(words, cluster)),
  );
  for (const { stdout } of shown) expect(stdout).toMatch(/disruptions.*a bad disk.*, for \d+s$/ims);

  expect(await jsonOf(['resume'], cluster)).toEqual({ paused: false });
  await until(() => rig.proxy.launches.find((one) => one.instanceId === instanceId).terminatedAt);
  await expectListed(cluster, []);
  expect((await jsonOf(['history'], cluster)).history.map(({ what }) => what)).toEqual([
    'healPool workers',
    'resumeCluster',
    `reportDisruption ${instanceId}`,
    'applyCluster',
    'pauseCluster',
    'applyCluster: create pool workers',
  ]);
  await rig.millwright.deleteCluster({ cluster });
});
