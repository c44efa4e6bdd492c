import { readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { fileURLToPath } from 'node:url';
import { expect, test } from 'vitest';
import { folderWith, runCommand, startCommand } from '../support/command.js';
import { actionsOf, liveOf, pool } from '../support/fleets.js';
import { machine } from '../support/requests.js';
import { useRig } from '../support/use-rig.js';
import { failureOf, FOR_EVER } from '../support/waiting.js';

const rig = useRig();

const FIXTURE = fileURLToPath(new URL('../fixtures/saved-plan-1.json', import.meta.url));
/** It seals the fixture's data, which is no secret. */
const FIXTURE_KEY = 'uRQ9Ho0FbbBlXi0cqMivSrN5QqrWXC3snv23cedfXIQ';
const LARGER = { spec: { instanceType: 'm5.xlarge' } };
const run = (words, input?) => runCommand(input ? `${words} -f -` : words, rig.settings, input);
const newPlanFile = () => join(folderWith({}), 'plan.json');

test('a saved plan holds no secret, and its apply does what was reviewed and asks nothing', async () => {
  const [cluster, file] = [rig.cluster(), newPlanFile()];
  await rig.millwright.applyCluster({ cluster, pools: [pool({ replicas: 2 })] });
  const files = { cluster, machines: [machine({ marker: 'secret-token' })], pools: [pool({ replicas: 2, ...LARGER })] };
  const { stdout } = await run(`plan --out ${file} --before-delete true`, files);
  expect(stdout).toMatch(/availabilityZone: +"us-east-1a".*imageId: +"ami-.*subnetId: +"subnet-.*2 members/s);
  expect(readFileSync(file, 'utf8')).not.toContain('secret-token');

  const refused = [
    await run(`apply --plan ${file}`),
    await run(`apply --plan ${file} --prune`),
    await run(`apply --plan ${file}`, files),
  ];
  expect(refused.map(({ code, stderr }) => `${code} ${stderr}`)).toEqual([
    expect.stringMatching(/^2 .*planned with beforeDelete/),
    expect.stringMatching(/^2 .*cannot go with --prune/),
    expect.stringMatching(/^2 .*cannot go with --file/),
  ]);

  // As PowerShell would pass it on.
  writeFileSync(file, `\uFEFF${readFileSync(file, 'utf8').replaceAll('\n', '\r\n')}`, 'utf16le');
  expect((await run(`apply --plan ${file} --before-delete true`)).code).toBe(0);
  expect(actionsOf(await rig.millwright.planCluster(files))).toEqual(['none m0', 'none workers']);
});

test('a plan of version 1 still opens, and other files are refused by name', async () => {
  const saved = JSON.parse(readFileSync(FIXTURE, 'utf8'));
  await rig.replaceWorker({ MILLWRIGHT_SEAL_KEYS: `${rig.sealKey},${FIXTURE_KEY}` });
  // It is known for the same request, though this emulator's subnet has another id than the one that it saw.
  expect((await run(`apply --plan ${FIXTURE}`)).stderr).toContain('The cluster has changed');
  saved.request.approved = (await rig.millwright.planCluster(saved.request)).changes.map(({ id }) => id);
  expect((await run(`apply --plan ${join(folderWith({ saved }), 'saved')}`)).stdout).toMatch(/example-node +running/);

  const folder = folderWith({ later: { millwrightPlan: 2 }, script: '#!/bin/sh\nsecret' });
  const refused = await Promise.all(
    ['later', 'script', 'absent'].map((name) => run(`apply --plan ${join(folder, name)}`)),
  );
  expect(refused.map(({ code, stderr }) => `${code} ${stderr}`)).toEqual([
    expect.stringMatching(/^2 .*later is not a plan.*millwrightPlan/),
    expect.stringMatching(/^2 .*script is not a plan.*not JSON\n$/),
    expect.stringMatching(/^2 .*absent/s),
  ]);
});

test('a refusal says whether the cluster or the request has changed', async () => {
  const [cluster, file] = [rig.cluster(), newPlanFile()];
  const files = { cluster, pools: [pool({ replicas: 1 })] };
  await rig.millwright.applyCluster(files);
  await run(`plan --out ${file}`, files);
  const saved = JSON.parse(readFileSync(file, 'utf8'));
  const edited = { ...saved.request, pools: [{ ...saved.request.pools[0], replicas: 5 }] };
  expect((await failureOf(rig.millwright.applyCluster(edited))).message).toMatch(/^The request has changed/);

  await rig.millwright.scalePool({ cluster, name: 'workers', replicas: 2 });
  expect(await run(`apply --plan ${file}`)).toMatchObject({
    code: 1,
    stderr: expect.stringContaining('The cluster has changed'),
  });
  expect(liveOf(rig, cluster)).toHaveLength(2);
});

test("a pool's new data is a change that is never shown, and that needs a yes", async () => {
  const cluster = rig.cluster();
  const withData = (marker) => ({ cluster, pools: [pool({ replicas: 1, marker })] });
  await rig.millwright.applyCluster(withData('first-token'));
  const unasked = await run('apply', withData('second-token'));
  expect(unasked).toMatchObject({ code: 2, stdout: expect.stringMatching(/update pool workers\n +bootstrap: /) });
  expect(JSON.stringify(unasked)).not.toMatch(/-token/);

  const { changes } = await rig.millwright.planCluster(withData('second-token'));
  const swapped = rig.millwright.applyCluster({ ...withData('third-token'), approved: [changes[0].id] });
  expect((await failureOf(swapped)).message).toMatch(/^The request has changed/);
  expect(actionsOf(await rig.millwright.planCluster(withData('first-token')))).toEqual(['none workers']);
});

test('SIGTERM detaches as Ctrl-C does, and a plan says that the apply is still running', async () => {
  const files = { cluster: rig.cluster(), machines: [machine()] };
  rig.proxy.configure({ pendingMs: FOR_EVER });
  const apply = startCommand('apply -f - --yes --json', rig.settings, files);
  const [, workflowId] = await apply.untilPrinted(/Started workflow (\S+)\n.*starting/s);
  apply.child.kill('SIGTERM');
  const { code, stdout, stderr } = await apply.ended;
  expect([code, JSON.parse(stdout).error]).toMatchObject([
    130,
    { type: 'Interrupted', details: { workflows: [{ workflowId }] } },
  ]);
  expect(stderr).toContain(`millwright attach ${workflowId}`);

  expect((await run('plan', files)).stderr).toMatch(new RegExp(`an apply is running.*${workflowId}`));
  rig.proxy.configure({ pendingMs: 0 });
  await (await rig.millwright.attach(workflowId)).result();
});

test('an apply that leaves a pool short says so in its result and its last line', async () => {
  const files = { cluster: rig.cluster(), pools: [pool({ replicas: 2 })] };
  const { machines } = await rig.millwright.applyCluster(files);
  await rig.aws.ec2.stopInstances({ InstanceIds: [machines[0].instanceId] });
  expect((await rig.millwright.applyCluster(files)).warnings).toContain('pool workers has 1 of 2 members running');
  expect((await run('apply --yes', files)).stdout).toMatch(/Still short: pool workers has 1 of 2 members running\.\n$/);
});
