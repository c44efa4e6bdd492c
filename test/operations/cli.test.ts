import { expect, test } from 'vitest';
import { parse } from 'yaml';
import { freePort } from '../../testing/servers/ports.js';
import { runCommand, startCommand, startOnTerminal, untilAsked } from '../support/command.js';
import { machine, request } from '../support/requests.js';
import { useRig } from '../support/use-rig.js';
import { failureOf, FOR_EVER, until, untilProgress } from '../support/waiting.js';

const rig = useRig();
const ESCAPE = '\x1b';
const COLOR = new RegExp(`${ESCAPE}\\[\\d+m`);

const run = (words: string, input?: object | string, settings = {}) =>
  runCommand(words, { ...rig.settings, ...settings }, input);
const flagsFor = ({ name, region }) => `--cluster ${name} --region ${region}`;

test('a batch shows plain lines up to "ready", and can then be listed, got and deleted', async () => {
  const cluster = rig.cluster();
  const batch = { cluster, machines: [machine({ name: 'a' }), machine({ name: 'b' })] };
  rig.proxy.configure({ pendingMs: FOR_EVER });
  const creating = startCommand('create -f - --json', rig.settings, batch);
  await creating.untilPrinted(/^a: starting/m);
  await creating.untilPrinted(/^b: starting/m);
  rig.proxy.configure({ pendingMs: 0 });

  const created = await creating.ended;
  const { machines } = JSON.parse(created.stdout);
  expect(created.code).toBe(0);
  expect(machines.map(({ name, state }) => `${name} ${state}`)).toEqual(['a running', 'b running']);
  const [started, ...lines] = created.stderr.trimEnd().split('\n');
  expect(started).toMatch(`Started workflow createMachines/${cluster.name}/`);
  expect(lines.filter((line) => !/^[ab]: [a-z]+( \(.*\))?$/.test(line))).toEqual([]);
  expect(lines).toEqual(expect.arrayContaining(['a: ready', 'b: ready']));

  const [listed, got, absent, completed] = await Promise.all([
    run(`list ${flagsFor(cluster)}`),
    run(`get ${flagsFor(cluster)} --name b --json`),
    run(`get ${flagsFor(cluster)} --name c`),
    run('complete-bootstrap -f - --name a', batch),
  ]);
  expect(listed.stdout).toMatch(
    new RegExp(`^NAME +STATE.*\na +running +${machines[0].instanceId} .*\nb +running .*\n$`),
  );
  expect(JSON.parse(got.stdout)).toEqual({ machines: [machines[1]] });
  expect(absent).toMatchObject({ code: 1, stdout: '', stderr: expect.stringContaining('has no machine named c') });
  expect(completed.stdout).toMatch(/^deleted +object +a /m);
  expect(await rig.kinds()).toEqual(['bucket', 'instance', 'instance', 'object']);

  const deleted = await run('delete -f - --yes --json', batch);
  const outcomes = JSON.parse(deleted.stdout).resources.map(
    ({ machine, kind, outcome }) => `${machine} ${kind} ${outcome}`,
  );
  expect(outcomes).toEqual(['a instance deleted', 'b instance deleted', 'b object deleted']);
  expect((await run('delete-bootstrap-bucket -f -', batch)).stdout).toMatch(/^deleted +bucket /m);
  expect(await rig.kinds()).toEqual([]);
});

test('names are arguments, the cluster can come from settings, and m2 comes before m10', async () => {
  const cluster = rig.cluster({ controlPlaneTargetGroups: rig.network.controlPlaneTargetGroups.slice(0, 1) });
  const machines = ['m10', 'm2'].map((name) => machine({ name, role: 'control-plane', store: 'ignition-inline' }));
  await rig.millwright.createMachines({ cluster, machines });
  const here = (words: string) => run(words, '', { MILLWRIGHT_CLUSTER: cluster.name });

  const [listed, wide, yaml, json, absent] = await Promise.all(
    ['list', 'list -o wide', 'get m10 m2 -o yaml', 'get m10 --name m2 -o json', 'get m22 -o yaml'].map(here),
  );
  expect(listed.stdout).toMatch(/ ROLE +MARKET +IMAGE +AGE\nm2 .* control-plane +OnDemand +ami-\w+ +\d+[sm]\nm10 /);
  expect(wide.stdout).toMatch(/PROVIDER-ID\nm2 .* subnet-\w+ +aws:/);
  expect(yaml.stdout).toMatch(/^machines:\n {2}- name: m2\n/);
  expect(parse(yaml.stdout)).toEqual(JSON.parse(json.stdout));
  expect(absent).toMatchObject({ code: 1, stdout: expect.stringMatching(/^error:\n {2}type: NotFound/) });

  const mistyped = await here('delete m1o');
  expect(mistyped).toMatchObject({ code: 0, stdout: '' });
  expect(mistyped.stderr).toContain('has no machine named m1o. Did you mean m10?');

  const deleted = await here('delete m2 --yes');
  expect(deleted.stdout).toMatch(/^terminated +instance +m2 /m);
  expect(deleted.stdout).toMatch(/^deregistered +target +m2 /m);
  expect(deleted.stderr).not.toContain('has no machine');
  expect(await rig.kinds()).toEqual(['instance', 'target']);
});

test('--timeout ends the wait and not the work, which operations and clusters then show', async () => {
  const cluster = rig.cluster();
  const inline = { store: 'ignition-inline' };
  rig.proxy.inject({ action: 'RunInstances', fault: { error: 'VcpuLimitExceeded', message: 'too many' } });
  await run('create -f -', request(cluster, { ...inline, name: 'refused' }));
  await failureOf((await rig.startRaw('createMachine', { cluster: rig.cluster() })).result());
  await rig.millwright.createMachine(request(cluster, { ...inline, name: 'fine' }));
  rig.proxy.configure({ pendingMs: FOR_EVER });
  const waited = await run('create -f - --timeout 1s --json', request(cluster, { ...inline, name: 'slow' }));
  const { type, details } = JSON.parse(waited.stdout).error;
  expect([waited.code, type]).toEqual([124, 'StillRunning']);
  const [{ workflowId }] = details.workflows;
  await untilProgress(await rig.millwright.attach(workflowId), /^starting/);

  const { operations } = await until(async () => {
    const shown = JSON.parse((await run(`operations --cluster ${cluster.name} --json`)).stdout);
    return shown.operations.map(({ status }) => status).join() === 'running,failed' && shown;
  });
  expect(operations).toMatchObject([
    { workflowId, cluster: cluster.name, reason: expect.stringMatching(/^slow: starting/) },
    { workflow: 'createMachine', reason: expect.stringMatching(/^QuotaExceeded: .*too many/) },
  ]);
  const [first, clusters] = await Promise.all([run(`operations --cluster ${cluster.name} --limit 1`), run('clusters')]);
  expect((await run(`operations --cluster ${cluster.name} --limit 1 --json`)).stderr).toContain('1 of 2');
  expect(clusters.stdout).toMatch(new RegExp(`^${cluster.name} +us-east-1 +${rig.account} +2\\b`, 'm'));

  rig.proxy.configure({ pendingMs: 0 });
  expect((await run(/^running .*\n {2}millwright (attach .*)/m.exec(first.stdout)[1])).stdout).toMatch(
    /^slow +running/m,
  );
});

test('clusters and operations work in a namespace without the search attributes', async () => {
  const TEMPORAL_NAMESPACE = `plain-${rig.account}`;
  await rig.temporal.workflowService.registerNamespace({
    namespace: TEMPORAL_NAMESPACE,
    workflowExecutionRetentionPeriod: { seconds: 86_400 },
  });
  const worker = await rig.addWorker({ TEMPORAL_NAMESPACE, MILLWRIGHT_SEARCH_ATTRIBUTES: 'off' });
  const plain = (words: string, input?: object) => run(words, input, { TEMPORAL_NAMESPACE });
  const cluster = rig.cluster();
  await plain('create -f -', request(cluster, { store: 'ignition-inline' }));
  await plain('create -f -', request(cluster, { store: 'ignition-inline', role: 'control-plane' }));
  rig.proxy.inject({ action: 'RunInstances', fault: { error: 'VcpuLimitExceeded' } });
  await plain('create -f -', request(cluster, { store: 'ignition-inline', name: 'm1' }));
  await worker.kill();

  const { stdout } = await until(async () => {
    const shown = await plain(`operations --cluster ${cluster.name}`);
    return shown.stdout.includes('failed') && shown;
  });
  expect(stdout).toMatch(new RegExp(`^failed .* ${cluster.name} +m1\n.*QuotaExceeded: `, 'm'));
  expect(stdout).not.toContain('Conflict');
  expect(JSON.parse((await plain('clusters --json')).stdout).clusters).toMatchObject([
    { name: cluster.name, machines: 1, health: 'needs-attention' },
  ]);
});

test('Ctrl-C detaches, and the cancel that it suggests undoes the create', async () => {
  rig.proxy.configure({ pendingMs: FOR_EVER });
  const creating = startCommand('create -f -', rig.settings, request(rig.cluster(), { store: 'secrets-manager' }));
  await creating.untilPrinted(/m0: starting/);
  creating.child.kill('SIGINT');

  const { code, stderr } = await creating.ended;
  expect(code).toBe(130);
  expect(stderr).toMatch(/millwright attach createMachine\//);
  expect(await rig.kinds()).toEqual(['instance', 'secret']);

  const canceled = await run(/millwright (cancel .*)/.exec(stderr)[1]);
  expect(canceled).toMatchObject({ code: 0, stdout: expect.stringMatching(/^m0 +canceled/m) });
  expect(await rig.kinds()).toEqual([]);
});

test('after --no-wait, attach draws progress on a terminal, and a late cancel fails', async () => {
  rig.proxy.configure({ pendingMs: FOR_EVER });
  const { stdout } = await run('create -f - --no-wait', request(rig.cluster(), { store: 'ignition-inline' }));
  const attached = startOnTerminal(`attach ${stdout.trim()}`, rig.settings);
  await attached.untilPrinted(/m0 +starting.*\r\n\d+s, 1 starting\. Ctrl-C detaches/);
  rig.proxy.configure({ pendingMs: 0 });

  const shown = await attached.ended;
  expect(shown.code).toBe(0);
  expect(shown.stdout).toContain(`${ESCAPE}[2A`);
  expect(shown.stdout).toMatch(/m0 +running +i-/);
  expect(await run(`cancel ${stdout.trim()}`)).toMatchObject({
    code: 1,
    stderr: expect.stringContaining('ended before'),
  });
  expect(await rig.kinds()).toEqual(['instance']);
});

test('delete-cluster goes ahead only on a yes, and NO_COLOR takes the color away', async () => {
  const cluster = rig.cluster();
  await rig.millwright.createMachine(request(cluster));
  const words = `delete-cluster ${flagsFor(cluster)}`;
  async function answer(text: string) {
    const asked = await untilAsked(words, rig.settings);
    expect(asked.shown).toContain('- delete machine m0');
    expect(asked.shown).toContain(`cluster ${cluster.name} in us-east-1 of account ${rig.account}`);
    return asked.answer(text);
  }

  const [piped, declined] = await Promise.all([run(words, 'y\n'), answer('')]);
  expect(piped).toMatchObject({ code: 2, stderr: expect.stringContaining('Add --yes') });
  expect(declined).toMatchObject({ code: 130, stdout: expect.stringContaining('Nothing was deleted') });
  expect(await rig.kinds()).toEqual(['bucket', 'instance', 'object']);

  expect((await answer('y')).code).toBe(0);
  expect(await rig.kinds()).toEqual([]);

  const [colored, plain] = await Promise.all(
    ['', '1'].map((NO_COLOR) => startOnTerminal('validate', { NO_COLOR }).ended),
  );
  expect(colored.stdout).toMatch(COLOR);
  expect(plain.stdout).toMatch(/^error: Give -f/);
});

test("a failure exits 1 with its type, and AWS's words cannot drive the terminal", async () => {
  const fault = { error: 'VcpuLimitExceeded', message: 'too many \x9b2J\u202e' };
  rig.proxy.inject({ action: 'RunInstances', fault });
  const { code, stdout, stderr } = await run(
    'create -f - --json',
    request(rig.cluster(), { store: 'ignition-inline' }),
  );

  expect(code).toBe(1);
  expect(JSON.parse(stdout).error).toMatchObject({
    type: 'QuotaExceeded',
    message: expect.stringContaining(fault.message),
    details: { awsCode: 'VcpuLimitExceeded' },
  });
  expect(stderr).toMatch(/^error: QuotaExceeded: .*too many \\u009b2J\\u202e/m);
  expect(stdout + stderr).not.toMatch(/[\x9b\u202e]/);
});

test("what AWS finds wrong with a request exits 2, at the file's line", async () => {
  const wrong = JSON.stringify(request(rig.cluster(), { spec: { ami: { id: 'ami-0000000a' } } }), null, 1);
  const line = wrong.split('\n').findIndex((text) => text.includes('ami-0000000a')) + 1;
  const { code, stderr } = await run('create -f -', wrong);
  expect(code).toBe(2);
  expect(stderr).toContain(`\n<stdin>:${line}: spec.ami.id: `);
});

test('a dry run shows what it resolved and asks EC2 for permission, with no Temporal and no change', async () => {
  const TEMPORAL_ADDRESS = `127.0.0.1:${await freePort()}`;
  const dryRun = () => run('create -f request.json --dry-run', '', { TEMPORAL_ADDRESS, MILLWRIGHT_SEAL_KEYS: '' });
  const allowed = await dryRun();
  expect(allowed).toMatchObject({ code: 0, stderr: 'This was a dry run: nothing was changed.\n' });
  expect(allowed.stdout).toMatch(new RegExp(`example-node +secrets-manager .* ami-\\w+ +${rig.network.subnets[0].id}`));
  const writes = rig.proxy.calls.filter(({ action }) => !/^(Describe|Get)/.test(action));
  expect(writes).toMatchObject([{ action: 'RunInstances', code: 'DryRunOperation' }]);

  rig.proxy.inject({ action: 'RunInstances', fault: { error: 'UnauthorizedOperation', status: 403 } });
  expect(await dryRun()).toMatchObject({ code: 1, stderr: expect.stringMatching(/AccessDenied: .*RunInstances/) });
  expect(await rig.kinds()).toEqual([]);
});

test('audit --every makes one schedule, which audits, is replaced and is removed', async () => {
  const cluster = rig.cluster();
  const { instanceId } = await rig.millwright.createMachine(request(cluster, { store: 'ignition-inline' }));
  await rig.aws.ec2.stopInstances({ InstanceIds: [instanceId] });
  await rig.millwright.scheduleAudit({ cluster }, { every: '2h' });
  const [scheduled, audited, strict, clean] = await Promise.all([
    run('audit -f - --fix --every 1h --json', { cluster }),
    run('audit -f -', { cluster }),
    run('audit -f - --exit-code', { cluster }),
    run('audit -f - --exit-code', { cluster: rig.cluster() }),
  ]);
  expect([strict.code, clean.code]).toEqual([4, 0]);
  expect(audited).toMatchObject({ code: 0, stdout: expect.stringContaining(instanceId) });

  const schedule = rig.temporal.schedule.getHandle(JSON.parse(scheduled.stdout).scheduleId);
  await until(async () => (await schedule.describe()).spec.intervals[0].every === 3_600_000);
  expect((await schedule.describe()).action.args).toEqual([{ cluster, fix: true }]);
  await schedule.trigger();
  const { action } = await until(async () => (await schedule.describe()).info.recentActions[0]);
  const report = await (await rig.millwright.attach(action.workflow.workflowId)).result();
  expect(report).toMatchObject({ findings: [{ id: instanceId }] });

  expect((await run('audit -f - --unschedule', { cluster })).stdout).toContain('no longer has an audit schedule');
  expect(await rig.millwright.unscheduleAudit({ cluster })).toEqual({ removed: false });
});

test('whatever is missing is named with its fix, and nothing is left queued', async () => {
  const create = (settings: object) => run('create -f request.json', '', settings);
  const nobody = `${rig.taskQueue}-nobody`;
  const dead = `${rig.taskQueue}-dead`;
  // Temporal remembers a poller for minutes after it has gone.
  const poll = { namespace: 'default', taskQueue: { name: dead }, identity: 'dead' };
  const { workflowService } = rig.temporal;
  await until(async () => {
    await rig.temporal
      .withDeadline(Date.now() + 2500, () => workflowService.pollWorkflowTaskQueue(poll))
      .catch(() => {});
    return (await workflowService.describeTaskQueue(poll)).pollers.length > 0;
  });

  const outcomes = await Promise.all([
    create({ TEMPORAL_ADDRESS: `127.0.0.1:${await freePort()}` }),
    create({ TEMPORAL_NAMESPACE: 'absent' }),
    create({ MILLWRIGHT_TASK_QUEUE: nobody }),
    create({ MILLWRIGHT_TASK_QUEUE: dead }),
    create({ MILLWRIGHT_SEAL_KEYS: '' }),
  ]);
  expect(outcomes.map(({ code, stderr }) => `${code} ${stderr}`)).toEqual([
    expect.stringMatching(/^3 error: Cannot connect to Temporal.*\nSet TEMPORAL_ADDRESS.*\n$/),
    expect.stringMatching(/^3 error: Temporal has no namespace "absent". Check TEMPORAL_NAMESPACE.\n$/),
    expect.stringMatching(/^3 error: No worker is serving.*\nStart one with `millwright worker`.*\n$/),
    expect.stringMatching(/^3 Started workflow .*\nerror: No worker is serving.*Nothing was done.\nStart one.*\n$/),
    expect.stringMatching(/^2 error: InvalidRequest.*\n.*`millwright keygen`.*\n$/),
  ]);
  const withdrawn = rig.temporal.workflow.getHandle(/workflow (\S+)/.exec(outcomes[3].stderr)[1]);
  expect((await withdrawn.describe()).status.name).toBe('TERMINATED');
});
