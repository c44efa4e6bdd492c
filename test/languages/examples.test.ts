import { cpSync, readFileSync, rmSync } from 'node:fs';
import { join } from 'node:path';
import { gunzipSync } from 'node:zlib';
import { beforeAll, describe, expect, test } from 'vitest';
import { describeInstance } from '../support/account.js';
import { launchesSent } from '../support/bootstrap-data.js';
import { folderWith, startProgram } from '../support/command.js';
import { useRig } from '../support/use-rig.js';
import { FOR_EVER } from '../support/waiting.js';
import { buildGo, CHECKOUT, GO, installPython, PYTHON, run } from './toolchains.js';

const USER_DATA = '#cloud-config\nruncmd: [echo a-secret-token]\n';

let python: Awaited<ReturnType<typeof installPython>>;
let commands: Record<string, string[]>;
beforeAll(async () => {
  const [go] = await Promise.all([buildGo(), installPython().then((command) => (python = command))]);
  commands = { Go: [go], Python: [...python, join(PYTHON, 'installer.py')] };
});

const rig = useRig();

describe.each(['Go', 'Python'])('the example in %s', (language) => {
  const start = (cluster: string, settings = {}) =>
    startProgram([...commands[language], cluster], { ...rig.settings, ...settings });

  test('falls back, is killed, carries on under its keys, and deletes through its hook', async () => {
    const { name } = rig.cluster();
    rig.faults.noCapacity({ instanceType: 'm6i.large' });
    rig.proxy.configure({ pendingMs: FOR_EVER });

    const first = start(name);
    await first.untilPrinted(/no room for m6i.large: InsufficientInstanceCapacity\n.*node-0 is starting/s);
    first.child.kill('SIGKILL');
    const holdings = await rig.holdings();
    expect(holdings.map(({ kind }) => kind)).toEqual(['instance', 'secret']);
    const [{ id: instanceId }, { id: SecretId }] = holdings;
    const launches = launchesSent(rig).length;
    expect(await describeInstance(rig.aws, instanceId)).toMatchObject({ InstanceType: 'm5.large' });
    const { SecretBinary } = await rig.aws.secrets.getSecretValue({ SecretId });
    expect(gunzipSync(SecretBinary).toString()).toBe(USER_DATA);
    const { events } = await rig.temporal.workflow.getHandle(`key/${name}/create/m5.large`).fetchHistory();
    const recorded = Buffer.from(events[0].workflowExecutionStartedEventAttributes.input.payloads[0].data);
    expect(JSON.parse(recorded.toString()).bootstrap).toEqual({ format: 'cloud-init', sealed: expect.any(String) });

    const second = start(name);
    await second.untilPrinted(/node-0 is starting/);
    rig.proxy.configure({ pendingMs: 0 });
    const { code, stdout, stderr } = await second.ended;
    expect(code, stderr).toBe(0);
    expect(stdout).toMatch(RegExp(`draining aws:///us-east-1a/${instanceId}\n.*deleted instance ${instanceId}`, 's'));
    expect(await rig.holdings()).toEqual([]);

    // With no keys, this run would make the machine again.
    expect(await start(name).ended).toMatchObject({ code: 0, stdout: expect.not.stringContaining('draining') });
    expect(launchesSent(rig)).toHaveLength(launches);
  });

  test('stops at a failure of another type', async () => {
    rig.faults.fail('ec2:RunInstances', 'VcpuLimitExceeded');
    expect(await start(rig.cluster().name).ended).toMatchObject({
      code: 1,
      stdout: expect.not.stringContaining('no room'),
      stderr: expect.stringContaining('QuotaExceeded'),
    });
    expect(await rig.holdings()).toEqual([]);
  });
});

test('both languages open the sealing vector', async () => {
  expect(await run(GO, 'go', 'test', '-count=1', '-v', './seal')).toContain('--- PASS: TestVector');
  expect(await run(PYTHON, ...python, '-m', 'unittest', '-v')).toMatch(/test_vector .* ok/);
});

test("the Go example's types are those of the schemas", async () => {
  const copy = folderWith({});
  for (const folder of ['examples/go', 'schemas'])
    cpSync(join(CHECKOUT, folder), join(copy, folder), { recursive: true });
  const types = (root: string) => join(root, 'examples/go/types.go');
  rmSync(types(copy));
  await run(join(copy, 'examples/go'), 'go', 'generate');
  expect(readFileSync(types(CHECKOUT), 'utf8'), 'Run `npm run generate:go`').toBe(readFileSync(types(copy), 'utf8'));
});
