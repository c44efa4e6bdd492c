import { expect, test } from 'vitest';
import { balancedCluster, idsOf, masters, pool } from '../support/fleets.js';
import { KUBEADM_SUCCEEDED, kubeadmCluster, kubeadmMaster } from '../support/kubeadm-machines.js';
import { machine } from '../support/requests.js';
import { useRig } from '../support/use-rig.js';
import { failureOf } from '../support/waiting.js';

// Launches that cannot work, which are refused while every instance is still there.

const rig = useRig();

const UNHOOKED = { allowReplace: true, rollout: { hooks: false } };

async function expectRefused(desired, pattern: RegExp) {
  const { writes } = rig.proxy;
  expect((await rig.millwright.planCluster(desired)).refusals.join()).toMatch(pattern);
  expect((await failureOf(rig.millwright.applyCluster({ ...desired, ...UNHOOKED }))).message).toMatch(pattern);
  expect(rig.proxy.writes).toBe(writes);
}

test('what removes first keeps its instance if the launch would be refused', async () => {
  const cluster = rig.cluster();
  const { NetworkInterface } = await rig.aws.ec2.createNetworkInterface({ SubnetId: rig.network.subnets[0].id });
  const fixed = machine({ spec: { networkInterfaces: [NetworkInterface.NetworkInterfaceId] } });
  const rollout = { maxSurge: 0, maxUnavailable: 1 };
  const wanting = (options) => ({ cluster, pools: [pool({ replicas: 1, rollout, ...options })] });
  await rig.millwright.applyCluster({ ...wanting({}), machines: [fixed] });
  const ids = idsOf(rig, cluster);

  await expectRefused(wanting({ spec: { instanceType: 'm6g.large' } }), /x86_64.*arm64/);
  await expectRefused(wanting({ fallbacks: [{ instanceType: 'm6g.large' }] }), /fallbacks\[0\].*arm64/);
  rig.proxy.configure({ missingProfiles: ['nodes'] });
  await expectRefused(wanting({ spec: { instanceType: 'm5.xlarge' } }), /EC2 would refuse.*iamInstanceProfile/);
  const failures = await Promise.all([
    failureOf(rig.millwright.replacePool({ cluster, name: 'workers' })),
    failureOf(rig.millwright.replaceMachine({ cluster, ...fixed })),
  ]);
  for (const { message } of failures) expect(message).toMatch(/EC2 would refuse/);
  expect(idsOf(rig, cluster)).toEqual(ids);
});

test('masters do not leave behind a pool that the request does not name', async () => {
  const cluster = rig.cluster();
  const at = (kubernetesVersion) => masters({ kubernetesVersion }, ['m0']);
  const pools = [pool({ replicas: 0, kubernetesVersion: 'v1.30.9' })];
  await rig.millwright.applyCluster({ cluster, machines: at('v1.33.4'), pools });

  await expectRefused({ cluster, machines: at('v1.34.1'), ...UNHOOKED }, /ahead of pool workers/);
  const replacing = rig.millwright.replaceMachine({ cluster, ...at('v1.34.1')[0], rollout: { hooks: false } });
  expect((await failureOf(replacing)).message).toMatch(/ahead of pool workers/);
});

test('a master in a zone that its balancer lacks is named, and can move out of it', async () => {
  const { elbv2, ec2 } = rig.aws;
  const [inside, outside] = rig.network.subnets;
  const [{ VpcId, AvailabilityZone }] = (await ec2.describeSubnets({ SubnetIds: [outside.id] })).Subnets;
  const Name = `zones-${Date.now()}`;
  const [{ TargetGroupArn }] = (await elbv2.createTargetGroup({ Name, VpcId, Port: 6443, Protocol: 'TCP' }))
    .TargetGroups;
  const cluster = balancedCluster(rig, { controlPlaneTargetGroups: [{ arn: TargetGroupArn, port: 6443 }] });
  const placed = (subnet, names = ['m0']) => ({ cluster, machines: masters({ spec: { subnet } }, names) });
  await rig.millwright.applyCluster(placed(outside));
  const [{ LoadBalancerArn }] = (await elbv2.createLoadBalancer({ Name, Type: 'network', Subnets: [inside.id] }))
    .LoadBalancers;
  await elbv2.createListener({
    LoadBalancerArn,
    Port: 6443,
    Protocol: 'TCP',
    DefaultActions: [{ Type: 'forward', TargetGroupArn }],
  });

  const lacks = new RegExp(`${AvailabilityZone}, which load balancer ${Name} lacks`);
  expect((await rig.millwright.planCluster(placed(outside))).warnings.join()).toMatch(lacks);
  await expectRefused(placed(outside, ['m0', 'm1']), lacks);
  const request = placed(outside);
  const pools = [pool({ spec: { subnet: outside }, fallbacks: [{ instanceType: 'c5.large' }] })];
  const rows = (await rig.millwright.checkAccount({ ...request, pools })).checks.map((row) => JSON.stringify(row));
  expect(rows.filter((row) => lacks.test(row))).toEqual([expect.stringContaining('failed')]);
  expect(rows).toEqual([...new Set(rows)]);
  expect((await rig.millwright.planCluster({ ...placed(inside), ...UNHOOKED })).refusals).toEqual([]);
});

test('a new version needs a new image, or commands that could install it', async () => {
  rig.proxy.configure({ newInstances: { console: KUBEADM_SUCCEEDED } });
  const cluster = kubeadmCluster(rig);
  const wanting = (kubernetesVersion, kubeadm = {}) => {
    const { role, ...node } = kubeadmMaster(kubeadm, { role: 'node', kubernetesVersion });
    return { cluster, pools: [{ ...node, name: 'workers', replicas: 0 }] };
  };
  await rig.millwright.createMachine({ cluster, ...kubeadmMaster() });
  await rig.millwright.applyCluster(wanting('v1.34.1'));

  await expectRefused(wanting('v1.34.2'), /pool workers .* same image/);
  const replacing = rig.millwright.replaceMachine({ cluster, ...kubeadmMaster({}, { kubernetesVersion: 'v1.35.0' }) });
  expect((await failureOf(replacing)).message).toMatch(/machine m0 .* same image/);
  const installing = wanting('v1.34.2', { preKubeadmCommands: ['install-kubernetes'] });
  expect((await rig.millwright.planCluster(installing)).refusals).toEqual([]);
});
