import { randomUUID } from 'node:crypto';
import { beforeAll, expect, test } from 'vitest';
import { featuresOf } from '../../iam/features.js';
import { iamPolicies } from '../../iam/policy.js';
import { launchForeign } from '../support/account.js';
import { accessesOf, allows } from '../support/iam.js';
import { KUBEADM_SUCCEEDED, kubeadmCluster, kubeadmMaster } from '../support/kubeadm-machines.js';
import { launchesOf } from '../support/outcomes.js';
import { ignition, machine } from '../support/requests.js';
import { useRig } from '../support/use-rig.js';
import { failureOf, until } from '../support/waiting.js';

const rig = useRig();

/** A role of its own gives each cluster a session of its own, in which no lookup is already cached. */
function newCluster(changes = {}) {
  const { s3Bucket, ...cluster } = rig.cluster(changes);
  const identity = { roleArn: `arn:aws:iam::${rig.account}:role/${randomUUID()}` };
  return { ...cluster, identity, ...(changes.s3Bucket && { s3Bucket }) };
}

/**
 * The policy for just this machine's features must allow every call so far.
 * Each feature that is named must be what allows one of them, which shows that the flow has used it.
 */
function expectCovered(cluster, entry, needed: string[], asked: string[] = []) {
  const accesses = accessesOf(rig.proxy.calls, rig.account);
  const refusedWith = (features) => {
    const { worker, assumeRole } = iamPolicies({ features, cluster, machines: [entry] });
    return accesses.filter((access) => !allows(access.action === 'sts:AssumeRole' ? assumeRole : worker, access));
  };
  // Every request implies these two, and a flow that does not name them must do without.
  const isSpared = (feature) => ['update', 'diagnose'].includes(feature) && !needed.includes(feature);
  const features = [...featuresOf(cluster, [entry]).filter((feature) => !isSpared(feature)), ...asked];
  expect(refusedWith(features)).toEqual([]);
  const isNeeded = (feature) => refusedWith(features.filter((other) => other !== feature)).length > 0;
  expect(features.filter(isNeeded).sort()).toEqual(needed.toSorted());
}

beforeAll(() => {
  rig.proxy.publish({
    images: [{ imageId: 'ami-own', name: 'own' }],
    parameters: { '/aws/service/eks/optimized-ami/1.31/amazon-linux-2/recommended/image_id': 'ami-own' },
  });
});

test('the plainest machine, and the commands that search a cluster', async () => {
  const cluster = newCluster();
  const entry = machine({ store: 'ignition-inline', spec: { iamInstanceProfile: undefined } });
  await rig.millwright.createMachines({ cluster, machines: [entry] });
  await rig.millwright.listMachines({ cluster });
  await rig.millwright.auditCluster({ cluster, fix: true });
  await rig.millwright.deleteCluster({ cluster });
  expectCovered(cluster, entry, ['search']);
});

test('a balanced control plane, with its data copied from S3 to a bucket that gains versions', async () => {
  const { s3, elb } = rig.aws;
  const { controlPlaneTargetGroups, securityGroups, subnets } = rig.network;
  const Listeners = [{ Protocol: 'TCP', LoadBalancerPort: 6443, InstancePort: 6443 }];
  await elb.createLoadBalancer({ LoadBalancerName: 'api', Subnets: [subnets[0].id], Listeners });
  const source = { Bucket: randomUUID(), Key: 'configs/master.ign' };
  await s3.createBucket(source);
  await s3.putObject({ ...source, Body: ignition() });

  const cluster = newCluster({
    securityGroups,
    controlPlaneTargetGroups,
    controlPlaneClassicLoadBalancers: ['api'],
    s3Bucket: { kmsKeyId: 'alias/data', controlPlaneIAMInstanceProfile: 'nodes' },
  });
  const bootstrap = { text: undefined, s3Uri: `s3://${source.Bucket}/${source.Key}` };
  const entry = machine({ role: 'control-plane', bootstrap });
  await rig.millwright.createMachine({ cluster, ...entry });
  await s3.putBucketVersioning({ Bucket: cluster.s3Bucket.name, VersioningConfiguration: { Status: 'Enabled' } });
  await rig.millwright.completeBootstrap({ cluster, name: 'm0' });
  await rig.millwright.deleteBootstrapBucket({ cluster });
  await rig.millwright.deleteMachine({ cluster, name: 'm0' });

  expect(rig.proxy.count('DeleteBucket')).toBe(1);
  expectCovered(cluster, entry, ['s3', 's3-uri', 'kms', 'instance-profile', 'load-balancers']);
});

test('a spot node with lookups, Secrets Manager, an encrypted disk and an Elastic IP', async () => {
  const cluster = newCluster({ sshKeyName: 'key' });
  const spec = {
    ami: {},
    imageLookupOrg: '111111111111',
    imageLookupFormat: 'own',
    subnet: { filters: [{ name: 'tag:Name', values: ['example-*'] }] },
    additionalSecurityGroups: [{ filters: [{ name: 'tag:Name', values: ['example-node'] }] }],
    rootVolume: { size: 20, encryptionKey: 'alias/disks' },
    placementGroupName: 'racks',
    spotMarketOptions: {},
    publicIP: true,
    elasticIpPool: { publicIpv4Pool: 'ipv4pool-ec2-1', publicIpv4PoolFallbackOrder: 'none' },
  };
  const entry = machine({ store: 'secrets-manager', spec });
  await rig.millwright.createMachine({ cluster, ...entry });
  await rig.millwright.completeBootstrap({ cluster, name: 'm0' });
  await rig.millwright.deleteMachine({ cluster, name: 'm0' });
  expectCovered(cluster, entry, ['secrets-manager', 'instance-profile', 'elastic-ip', 'kms']);
});

test('a protected EKS node on its own host and given interfaces, with Parameter Store', async () => {
  const { ec2 } = rig.aws;
  const SubnetId = rig.network.subnets[0].id;
  const newInterface = async () => (await ec2.createNetworkInterface({ SubnetId })).NetworkInterface.NetworkInterfaceId;
  const cluster = newCluster();
  const spec = {
    ami: { eksLookupType: 'AmazonLinux' },
    networkInterfaces: [await newInterface(), await newInterface()],
    publicIP: true,
    elasticIpPool: {},
    tenancy: 'host',
    dynamicHostAllocation: {},
    capacityReservationId: 'cr-1',
  };
  const entry = machine({ store: 'parameter-store', kubernetesVersion: '1.31', spec });
  const { instanceId } = await rig.millwright.createMachine({ cluster, ...entry });
  await ec2.modifyInstanceAttribute({ InstanceId: instanceId, DisableApiTermination: { Value: true } });
  await rig.millwright.deleteCluster({ cluster, force: true });

  const needed = ['ssm-parameter-store', 'instance-profile', 'eks-image', 'elastic-ip', 'dedicated-host'];
  expectCovered(cluster, entry, [...needed, 'search', 'force'], ['force']);
});

test('an adoption that is rolled back, and one that is deleted', async () => {
  const cluster = newCluster({ controlPlaneTargetGroups: rig.network.controlPlaneTargetGroups });
  const entry = { name: 'm0', role: 'control-plane', adopt: true, spec: { instanceID: await launchForeign(rig.aws) } };
  rig.proxy.inject({ action: 'RegisterTargets', fault: { error: 'TooManyTargets' } });
  await failureOf(rig.millwright.createMachine({ cluster, ...entry }));
  await rig.millwright.createMachine({ cluster, ...entry });
  await rig.millwright.deleteMachine({ cluster, name: 'm0' });

  expect([rig.proxy.count('DeleteTags'), rig.proxy.count('TerminateInstances')]).toEqual([1, 1]);
  expectCovered(cluster, entry, ['adopt', 'load-balancers']);
});

test('a check of the account, with a launch', async () => {
  const cluster = newCluster({ sshKeyName: 'key', s3Bucket: {}, ...rig.network });
  const entry = machine({ role: 'control-plane', spec: { publicIP: true, elasticIpPool: {} } });
  await rig.millwright.checkAccount({ cluster, machines: [entry], launch: true });

  expect(rig.proxy.calls.filter(({ action, write }) => action === 'TerminateInstances' && write)).not.toEqual([]);
  expectCovered(cluster, entry, ['s3', 'instance-profile', 'load-balancers', 'elastic-ip', 'update', 'diagnose']);
});

test('an update in place', async () => {
  const { node, lb } = rig.network.securityGroups;
  const cluster = newCluster({ securityGroups: { node } });
  const entry = machine({ store: 'ignition-inline', spec: { additionalTags: { old: 'tag' } } });
  await rig.millwright.applyCluster({ cluster, machines: [entry] });
  const spec = {
    ...entry.spec,
    additionalTags: { new: 'tag' },
    additionalSecurityGroups: [{ id: lb }],
    instanceMetadataOptions: { httpPutResponseHopLimit: 2 },
  };
  await rig.millwright.applyCluster({ cluster, machines: [{ ...entry, spec }] });

  const calls = ['CreateTags', 'DeleteTags', 'ModifyNetworkInterfaceAttribute', 'ModifyInstanceMetadataOptions'];
  expect(calls.filter((call) => rig.proxy.count(call) === 0)).toEqual([]);
  expectCovered(cluster, entry, ['instance-profile', 'update']);
});

test('the replacement of a balanced machine with an Elastic IP, and its diagnosis', async () => {
  const cluster = newCluster({ s3Bucket: {}, ...rig.network });
  const entry = machine({ role: 'control-plane', spec: { publicIP: true, elasticIpPool: {} } });
  await rig.millwright.createMachine({ cluster, ...entry });
  await rig.millwright.replaceMachine({ cluster, ...entry, rollout: { hooks: false } });
  await rig.millwright.describeMachine({ cluster, name: 'm0' });
  await rig.millwright.deleteMachine({ cluster, name: 'm0' });

  expect([rig.proxy.count('RunInstances'), rig.proxy.count('AllocateAddress')]).toEqual([2, 1]);
  expectCovered(cluster, entry, ['s3', 'instance-profile', 'load-balancers', 'elastic-ip', 'diagnose']);
});

test('a first master with kubeadm data, whose cluster is deleted and made again', async () => {
  rig.proxy.configure({ newInstances: { console: KUBEADM_SUCCEEDED } });
  const cluster = newCluster({ kubernetes: kubeadmCluster(rig).kubernetes });
  const entry = kubeadmMaster();
  for (let life = 0; life < 2; life++) {
    await rig.millwright.createMachine({ cluster, ...entry });
    await rig.millwright.deleteCluster({ cluster });
  }

  expect([rig.proxy.count('RestoreSecret'), rig.proxy.count('PutSecretValue')]).toEqual([1, 1]);
  expectCovered(cluster, entry, ['secrets-manager', 'cluster-keys', 'instance-profile', 'search', 'diagnose']);
});

test('a pool that is made, rolled, scaled and deleted', async () => {
  const cluster = newCluster();
  const entry = machine({ name: 'workers', store: 'secrets-manager' });
  const { role, ...pool } = { ...entry, replicas: 2 };
  await rig.millwright.applyCluster({ cluster, pools: [pool] });
  const changed = { ...pool, spec: { ...pool.spec, instanceType: 'm5.xlarge' } };
  await rig.millwright.applyCluster({ cluster, pools: [changed], allowReplace: true, rollout: { maxSurge: 2 } });
  await rig.millwright.scalePool({ cluster, name: 'workers', replicas: 1 });
  await rig.millwright.deletePool({ cluster, name: 'workers' });

  expect(await rig.holdings()).toEqual([]);
  expectCovered(cluster, entry, ['secrets-manager', 'instance-profile']);
});

test('the watch of a spot pool, which replaces a member that has its notice', async () => {
  const cluster = newCluster();
  const entry = machine({ name: 'workers', store: 'secrets-manager', spec: { marketType: 'Spot' } });
  const { role, ...pool } = { ...entry, replicas: 1 };
  const { machines } = await rig.millwright.applyCluster({ cluster, pools: [pool] });
  await rig.proxy.interrupt(machines[0].instanceId);
  await until(() => launchesOf(rig, cluster).length === 2);
  await rig.millwright.deletePool({ cluster, name: 'workers' });

  expectCovered(cluster, entry, ['secrets-manager', 'instance-profile', 'spot']);
});

test('a create and a delete need none of the actions that only checks and updates use', async () => {
  const denied = [
    ...['DescribeInstanceStatus', 'DescribeInstanceTypeOfferings', 'DescribeKeyPairs'],
    ...['DescribeInstanceHealth', 'DescribeTargetGroups', 'DescribeTargetHealth', 'GetConsoleOutput'],
    ...['CreateTags', 'DeleteTags', 'DisassociateAddress', 'GetInstanceProfile'],
    ...['ModifyInstanceMetadataOptions', 'ModifyNetworkInterfaceAttribute'],
  ];
  rig.proxy.inject({ match: ({ action }) => denied.includes(action), times: Infinity, fault: 'denied' });
  const s3Bucket = { presignedURLDuration: undefined, controlPlaneIAMInstanceProfile: 'nodes' };
  const cluster = newCluster({ s3Bucket, ...rig.network });
  const machines = [machine({ role: 'control-plane', spec: { publicIP: true, elasticIpPool: {} } })];
  await rig.millwright.createMachines({ cluster, machines });
  await rig.millwright.createMachines({ cluster, machines });
  expect((await rig.millwright.listMachines({ cluster })).machines).toHaveLength(1);
  await expect(rig.millwright.auditCluster({ cluster })).rejects.toMatchObject({
    type: 'AccessDenied',
    message: expect.stringContaining('DescribeTargetHealth'),
  });
  await rig.millwright.completeBootstrap({ cluster, name: 'm0' });
  await rig.millwright.deleteCluster({ cluster });
  expect(await rig.holdings()).toEqual([]);
});
