import { describe, expect, test } from 'vitest';
import { describeInstance } from '../support/account.js';
import { request } from '../support/requests.js';
import { useRig } from '../support/use-rig.js';
import { failureOf, untilProgress } from '../support/waiting.js';
import { sent } from '../support/wire.js';

const rig = useRig();

const NO_CAPACITY = { error: 'InsufficientInstanceCapacity' };
const inline = (options) => request(rig.cluster(), { store: 'ignition-inline', ...options });
const refuseLaunches = (fault, times = Infinity) => rig.proxy.inject({ action: 'RunInstances', fault, times });
const launches = () => sent(rig.proxy.calls, 'RunInstances');

describe('without capacity', () => {
  test('each fallback is tried at once, over the original spec and under a token of its own', async () => {
    const [first, second] = rig.network.subnets;
    for (const error of ['InsufficientInstanceCapacity', 'SpotMaxPriceTooLow', 'Unsupported'])
      refuseLaunches({ error }, 1);
    const fallbacks = [
      { instanceType: 'm5a.large' },
      { subnet: second },
      { marketType: 'OnDemand' },
      { instanceType: 'c5.large' },
    ];
    const spec = { spotMarketOptions: { maxPrice: '0.1' } };
    const operation = await rig.millwright.start('createMachine', inline({ spec, fallbacks }));

    expect(await operation.result()).toMatchObject({ instanceType: 'm5.large', availabilityZone: 'us-east-1a' });
    expect(
      launches().map((launch) => [
        launch.InstanceType,
        launch['NetworkInterface.1.SubnetId'],
        launch['InstanceMarketOptions.SpotOptions.MaxPrice'],
      ]),
    ).toEqual([
      ['m5.large', first.id, '0.1'],
      ['m5a.large', first.id, '0.1'],
      ['m5.large', second.id, '0.1'],
      ['m5.large', first.id, undefined],
    ]);
    expect(Object.keys(launches()[3]).filter((name) => name.startsWith('InstanceMarketOptions'))).toEqual([]);
    expect(new Set(launches().map(({ ClientToken }) => ClientToken)).size).toBe(4);
    const { events } = await rig.temporal.workflow.getHandle(operation.workflowId).fetchHistory();
    expect(events.filter((event) => event.timerStartedEventAttributes)).toEqual([]);
    expect(await rig.kinds()).toEqual(['instance']);
  });

  test('the create goes round again, says why it waits, and starts each round with the first choice', async () => {
    const shortage = refuseLaunches(NO_CAPACITY);
    const operation = await rig.millwright.start(
      'createMachine',
      inline({ fallbacks: [{ instanceType: 'c5.large' }] }),
    );
    const { detail } = await untilProgress(operation, /waiting to try again/);
    expect(detail).toMatch(
      /for m5.large in us-east-1a, c5.large in us-east-1a, m5.large in us-east-1b, .*1c \(InsufficientInstanceCapacity\)/,
    );
    shortage.remove();

    await operation.result();
    const types = launches().map(({ InstanceType }) => InstanceType);
    const round = ['m5.large', 'c5.large', 'm5.large', 'm5.large', 'c5.large', 'c5.large'];
    expect(types.slice(0, 7)).toEqual([...round, 'm5.large']);
    expect(await rig.kinds()).toEqual(['instance']);
  });

  test('it fails with NoCapacity once timeouts.capacity is over, and leaves nothing', async () => {
    refuseLaunches(NO_CAPACITY);
    const options = { store: 'secrets-manager', timeouts: { capacity: '1s' } };
    const error = await failureOf(rig.millwright.createMachine(request(rig.cluster(), options)));

    expect(error).toMatchObject({ type: 'NoCapacity', details: { awsCode: 'InsufficientInstanceCapacity' } });
    expect(error.message).toContain('m5.large in us-east-1b, m5.large in us-east-1c within timeouts.capacity (1s)');
    const times = rig.proxy.calls.filter(({ action }) => action === 'RunInstances').map(({ at }) => at);
    expect(times.at(-1) - times[0]).toBeGreaterThanOrEqual(1000);
    expect(await rig.kinds()).toEqual([]);
  });
});

test.each([
  ['VcpuLimitExceeded', 'QuotaExceeded', 2],
  ['MaxSpotInstanceCountExceeded', 'QuotaExceeded', 2],
  ['UnauthorizedOperation', 'AccessDenied', 1],
])('%s fails as %s, by name and with no wait, after %i of its two candidates', async (awsCode, type, tried) => {
  refuseLaunches({ error: awsCode });
  const error = await failureOf(rig.millwright.createMachine(inline({ fallbacks: [{ instanceType: 'c5.large' }] })));
  expect(error).toMatchObject({ type, details: { awsCode } });
  expect(error.message).toContain(`ec2:RunInstances: ${awsCode}`);
  expect(launches()).toHaveLength(tried);
});

describe('an instance profile that EC2 does not know', () => {
  const unknownProfile = {
    error: 'InvalidParameterValue',
    message: 'Value (nodes) for parameter iamInstanceProfile.name is invalid. Invalid IAM Instance Profile name',
  };

  test('is waited for, with the same launch', async () => {
    refuseLaunches(unknownProfile, 1);
    await rig.millwright.createMachine(inline());
    expect(launches()).toEqual([launches()[0], launches()[0]]);
    expect(await rig.kinds()).toEqual(['instance']);
  });

  test('is blamed once the wait is over', async () => {
    refuseLaunches(unknownProfile);
    const error = await failureOf(rig.millwright.createMachine(inline()));
    expect(error).toMatchObject({
      type: 'InvalidRequest',
      details: { problems: [{ path: 'spec.iamInstanceProfile' }] },
    });
    expect(launches().length).toBeGreaterThan(1);
  });
});

test('termination protection is lifted only with force', async () => {
  const { cluster, ...machine } = inline();
  const { instanceId } = await rig.millwright.createMachine({ cluster, ...machine });
  await rig.aws.ec2.modifyInstanceAttribute({ InstanceId: instanceId, DisableApiTermination: { Value: true } });

  const error = await failureOf(rig.millwright.deleteMachine({ cluster, name: 'm0' }));
  expect(error).toMatchObject({ type: 'CleanupIncomplete', message: expect.stringContaining('delete it with force') });
  expect(rig.proxy.count('ModifyInstanceAttribute')).toBe(0);
  expect((await describeInstance(rig.aws, instanceId)).State.Name).toBe('running');

  const { resources } = await rig.millwright.deleteMachine({ cluster, name: 'm0', force: true });
  expect(resources).toMatchObject([{ id: instanceId, outcome: 'deleted' }]);
  expect(await rig.kinds()).toEqual([]);
});
