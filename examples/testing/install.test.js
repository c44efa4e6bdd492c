// Tests an installer with no AWS account: node --test install.test.js
import assert from 'node:assert/strict';
import { after, afterEach, test } from 'node:test';
import { startStack } from 'millwright-aws/testing';

const stack = await startStack();
after(() => stack.stop());
afterEach(() => stack.faults.clear());

// The code under test. Yours would be imported.
function install(millwright, cluster, spec) {
  return millwright.createMachines({
    cluster,
    bootstrap: { format: 'ignition', text: JSON.stringify({ ignition: { version: '3.2.0' } }) },
    machines: ['master-0', 'master-1', 'master-2'].map((name, index) => ({
      name,
      role: 'control-plane',
      spec: { ...spec, subnet: cluster.subnets[index] },
      fallbacks: [{ instanceType: 'm6i.large' }],
    })),
    onFailure: 'rollback',
  });
}

const held = async (wanted) => (await stack.holdings()).filter(({ kind }) => kind === wanted);

test('a zone with no capacity for the usual type gets the fallback', async () => {
  const cluster = stack.cluster();
  stack.faults.noCapacity({ instanceType: 'm5.large', zone: 'us-east-1b' });

  const { machines } = await install(stack.millwright, cluster, stack.spec({ instanceType: 'm5.large' }));
  assert.deepEqual(
    machines.map(({ instanceType }) => instanceType),
    ['m5.large', 'm6i.large', 'm5.large'],
  );

  await stack.millwright.deleteCluster({ cluster });
  assert.deepEqual(await stack.holdings(), []);
});

test('an install that meets a quota leaves no instance', async () => {
  const cluster = stack.cluster();
  stack.faults.fail('ec2:RunInstances', 'VcpuLimitExceeded');

  await assert.rejects(install(stack.millwright, cluster, stack.spec()), { type: 'QuotaExceeded' });
  assert.deepEqual(await held('instance'), []);
  await stack.millwright.deleteCluster({ cluster });
});

test('a policy that denies S3 deletes leaves the data, and still lets the machines go', async () => {
  const cluster = stack.cluster({ bestEffortDeleteIgnition: true });
  await install(stack.millwright, cluster, stack.spec());
  stack.faults.deny('s3:Delete*');

  const { warnings } = await stack.millwright.deleteCluster({ cluster });
  assert.notDeepEqual(warnings, []);
  assert.deepEqual(await held('instance'), []);
  assert.equal((await held('object')).length, 3);
});
