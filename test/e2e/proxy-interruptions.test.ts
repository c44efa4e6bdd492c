import { expect, test } from 'vitest';
import { awsAt } from '../support/account.js';
import { ec2, filter, find, launch, outcome, proxy, run, tagged, terminate, useProxy } from '../support/use-proxy.js';
import { until } from '../support/waiting.js';

useProxy();

const SPOT = { InstanceMarketOptions: { MarketType: 'spot' } };

const launchSpot = async (MaxCount) => (await run({ ...SPOT, MaxCount })).Instances.map(({ InstanceId }) => InstanceId);
const requests = async (query = {}) => (await ec2.describeSpotInstanceRequests(query)).SpotInstanceRequests;
const idsWith = async (query) => (await requests(query)).map(({ InstanceId }) => InstanceId);

/** The request's state and status, and the instance's state and reason. */
async function shown(id) {
  const [{ State, Status }] = await requests(filter('instance-id', id));
  const [instance] = await find({ InstanceIds: [id] });
  return [State, Status.Code, instance.State.Name, instance.StateReason?.Code];
}

test("makes a one-time request for each spot instance, without the instance's tags", async () => {
  await launch();
  const TagSpecifications = [tagged('instance', { pool: 'a' }), tagged('spot-instances-request', { team: 'b' })];
  const { Instances } = await run({ ...SPOT, MaxCount: 2, TagSpecifications });
  expect(await requests()).toMatchObject(
    Instances.map(({ InstanceId, SpotInstanceRequestId }) => ({
      InstanceId,
      SpotInstanceRequestId,
      Type: 'one-time',
      State: 'active',
      Status: { Code: 'fulfilled' },
    })),
  );
  const named = (await find({})).map(({ SpotInstanceRequestId }) => SpotInstanceRequestId);
  expect(named).toEqual([undefined, expect.stringMatching(/^sir-/), expect.stringMatching(/^sir-/)]);
  expect(await idsWith({ SpotInstanceRequestIds: [named[2]] })).toEqual([Instances[1].InstanceId]);
  expect(await requests(filter('tag:pool', 'a'))).toEqual([]);
  expect(await requests(filter('tag:team', 'b'))).toHaveLength(2);
  expect((await awsAt(proxy.endpoint, 'eu-west-1').ec2.describeSpotInstanceRequests({})).SpotInstanceRequests).toEqual(
    [],
  );
});

test('closes a reclaimed request at once, while its instance runs on', async () => {
  const [reclaimed, spared] = await launchSpot(2);
  const before = Date.now();
  await proxy.interrupt(reclaimed);
  expect(await shown(reclaimed)).toEqual(['closed', 'instance-terminated-no-capacity', 'running', undefined]);
  expect(await idsWith(filter('state', 'active'))).toEqual([spared]);
  const notices = await requests(filter('status-code', 'marked-for-termination', 'instance-terminated-no-capacity'));
  expect(notices).toMatchObject([{ InstanceId: reclaimed }]);
  expect(notices[0].Status.UpdateTime.getTime()).toBeGreaterThan(before - 1000);

  await terminate(reclaimed, spared);
  const ended = ['terminated', 'Client.UserInitiatedShutdown'];
  expect(await shown(reclaimed)).toEqual(['closed', 'instance-terminated-no-capacity', ...ended]);
  expect(await shown(spared)).toEqual(['closed', 'instance-terminated-by-user', ...ended]);
});

const TERMINATED = ['terminated', 'Server.SpotInstanceTermination'];

test.for([
  [undefined, 'closed', ['closed', 'instance-terminated-no-capacity', ...TERMINATED]],
  ['instance-terminated-by-experiment', 'closed', ['closed', 'instance-terminated-by-experiment', ...TERMINATED]],
  ['marked-for-termination', 'active', ['closed', 'instance-terminated-no-capacity', ...TERMINATED]],
  ['marked-for-stop', 'active', ['disabled', 'instance-stopped-no-capacity', 'stopped', 'Server.SpotInstanceShutdown']],
])('takes an instance back when its notice is over: %s', async ([code, state, afterwards]) => {
  const [id] = await launchSpot(1);
  await proxy.interrupt(id, { code, noticeMs: 1500 });
  expect(await shown(id)).toEqual([state, code ?? 'instance-terminated-no-capacity', 'running', undefined]);
  await until(() => proxy.launches[0].state !== 'running');
  expect(await shown(id)).toEqual(afterwards);
});

test('refuses a notice that EC2 would not give', async () => {
  const [spot] = await launchSpot(1);
  await expect(proxy.interrupt(await launch(), { noticeMs: 1 })).rejects.toThrow('is no spot instance');
  await expect(proxy.interrupt(spot, { code: 'fulfilled' })).rejects.toThrow('"fulfilled" is no spot notice');
  await expect(proxy.interrupt(spot, { noticeMs: Infinity })).rejects.toThrow('noticeMs must be');
  expect(proxy.launches.map(({ state }) => state)).toEqual(['running', 'running']);
});

test('pages requests, and refuses what EC2 refuses', async () => {
  const ids = await launchSpot(7);
  const { SpotInstanceRequests: page, NextToken } = await ec2.describeSpotInstanceRequests({ MaxResults: 5 });
  expect(page).toHaveLength(5);
  expect(await idsWith({ MaxResults: 5, NextToken })).toEqual(ids.slice(5));
  const refused = [
    filter('instance-state-name', 'running'),
    { SpotInstanceRequestIds: ['sir-absent'] },
    { SpotInstanceRequestIds: [page[0].SpotInstanceRequestId], MaxResults: 5 },
  ];
  expect(await Promise.all(refused.map((query) => outcome(requests(query))))).toEqual([
    'InvalidParameterValue',
    'InvalidSpotInstanceRequestID.NotFound',
    'InvalidParameterCombination',
  ]);
});

test('has a smaller bucket for a listing with no filter or page', async () => {
  proxy.configure({ rateLimits: true });
  const burst = async (query) =>
    new Set(await Promise.all(Array.from({ length: 100 }, () => outcome(requests(query)))));
  expect(await burst({})).toEqual(new Set(['ok', 'RequestLimitExceeded']));
  expect(await burst(filter('state', 'active'))).toEqual(new Set(['ok']));
});

test('finds events by any of their codes, also those that are over', async () => {
  const [retiring, stopping, rebooting] = [await launch(), await launch(), await launch(), await launch()];
  const [notBefore, notBeforeDeadline] = [new Date('2030-01-15'), new Date('2030-01-22')];
  proxy.setCondition(retiring, { events: [{ code: 'instance-retirement', notBefore, notBeforeDeadline }] });
  proxy.setCondition(stopping, { events: [{ code: 'instance-stop', description: '[Completed] Degraded hardware' }] });
  proxy.setCondition(rebooting, { events: [{ code: 'system-reboot' }] });
  const listed = async () =>
    (await ec2.describeInstanceStatus(filter('event.code', 'instance-retirement', 'instance-stop'))).InstanceStatuses;
  const first = await listed();
  expect(first).toMatchObject([
    { InstanceId: retiring, Events: [{ NotBefore: notBefore, NotBeforeDeadline: notBeforeDeadline }] },
    { InstanceId: stopping, Events: [{ Code: 'instance-stop', Description: '[Completed] Degraded hardware' }] },
  ]);
  expect(await listed()).toEqual(first);
});
