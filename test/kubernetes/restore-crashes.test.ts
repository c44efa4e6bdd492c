import { beforeAll, expect, test } from 'vitest';
import { until } from '../support/waiting.js';
import { useTemplate } from './cluster.js';
import { installWithSnapshots, lose, mastersOf, saveAndGoOn, stateOf, succeed } from './restore.js';

const cluster = useTemplate({ masters: 3, nodes: 1 });
beforeAll(() => {
  // Each snapshot then has a Node of the name that the first new master takes.
  cluster.edit('cluster.yaml', (text) =>
    text.replace(/(initConfiguration:\s+nodeRegistration:\s+name:).*/, '$1 first'),
  );
  return installWithSnapshots(cluster);
});

const launches = () => cluster.rig.proxy.launches.length;
const called = (action: string) => cluster.rig.proxy.inject({ action, times: 1, fault: 'lose-reply' }).hit;

test('the worker is killed at each step of a restore, and the same command finishes it', async () => {
  const { rig, hosts, balancer } = cluster;
  const { expectRestored } = await saveAndGoOn(cluster);
  const [third, ...two] = mastersOf(cluster);
  await lose(cluster, two);
  const [before, starts] = [launches(), hosts.starts()];
  const [stopped, launched, deregistered, terminated] = [
    'StopInstances',
    'RunInstances',
    'DeregisterTargets',
    'TerminateInstances',
  ].map(called);
  const moments = [
    () => stopped,
    () => launched,
    () => until(() => mastersOf(cluster).some(balancer.isTarget), 300_000),
    () => deregistered,
    () => until(() => launches() === before + 2, 300_000),
    () => until(() => launches() === before + 3, 300_000),
    () => terminated,
  ];

  const first = cluster.start('restore --yes');
  for (const moment of moments) {
    await Promise.race([moment(), first.ended.then(({ stderr }) => expect.fail(stderr))]);
    await rig.replaceWorker();
  }
  first.child.kill('SIGKILL');

  await succeed(cluster, 'restore --yes');
  expect([launches() - before, hosts.starts() - starts, stateOf(cluster, third)]).toEqual([3, 1, 'terminated']);
  await expectRestored('first');
});

test("a restore that fails or is canceled leaves the old masters' disks, and the same command carries on", async () => {
  const { rig, hosts } = cluster;
  const { expectRestored } = await saveAndGoOn(cluster);
  const [third, ...two] = mastersOf(cluster);
  await lose(cluster, two);
  const startAgain = `aws ec2 start-instances --region ${rig.region} --instance-ids ${third.instanceId}`;
  const starts = hosts.starts();

  // The worker can read the snapshot, and the host cannot, as under a VPC endpoint's policy.
  const isPresigned = ({ params }) => 'X-Amz-Signature' in params.query;
  const denial = rig.proxy.inject({
    action: 'GetObject',
    match: isPresigned,
    times: Infinity,
    fault: { error: 'AccessDenied', status: 403 },
  });
  const failed = await cluster.run('restore --yes');
  expect(failed).toMatchObject({ code: 1, stderr: expect.stringMatching(/403[^]*disks are kept/) });
  expect(failed.stderr).toContain(startAgain);
  expect([stateOf(cluster, third), mastersOf(cluster)]).toEqual(['stopped', []]);
  denial.remove();

  const { workflowId } = JSON.parse((await succeed(cluster, 'restore --yes --no-wait --json')).stdout).workflows[0];
  await until(() => mastersOf(cluster).length === 2, 300_000);
  const canceled = await cluster.start(`cancel ${workflowId}`).ended;
  expect(canceled.stderr).toContain(startAgain);
  expect([stateOf(cluster, third), mastersOf(cluster).length]).toEqual(['stopped', 1]);
  expect(await cluster.run('apply --yes --allow-replace')).toMatchObject({
    code: 1,
    stderr: expect.stringContaining('A restore is unfinished'),
  });

  const [founder] = mastersOf(cluster);
  await succeed(cluster, 'restore --yes');
  expect([founder.isUp, hosts.starts() - starts, stateOf(cluster, third)]).toEqual([true, 2, 'terminated']);
  await expectRestored('first');
});

test('every instance is lost, and no Node says which instance it had', async () => {
  const { expectRestored } = await saveAndGoOn(cluster);
  await lose(cluster, cluster.hosts.live());
  await succeed(cluster, 'restore --yes');
  await expectRestored('first');
});
