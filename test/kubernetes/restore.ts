import { CoreV1Api, KubeConfig, makeInformer } from '@kubernetes/client-node';
import { expect, onTestFinished } from 'vitest';
import { until } from '../support/waiting.js';
import type { Cluster } from './cluster.js';
import type { Host } from './hosts.js';
import { applyWithSnapshots } from './snapshots.js';

export async function succeed(cluster: Cluster, command: string) {
  const ending = await cluster.run(command);
  expect(ending.code, ending.stderr).toBe(0);
  return ending;
}

export const mastersOf = ({ hosts }: Cluster) => hosts.live().filter(({ isMaster }) => isMaster);

export const stateOf = ({ rig }: Cluster, { instanceId }: Host) =>
  rig.proxy.launches.find((launch) => launch.instanceId === instanceId).state;

export async function installWithSnapshots(cluster: Cluster) {
  await applyWithSnapshots(cluster);
  await cluster.signIn();
  await cluster.deployWorkload();
}

export async function lose({ rig }: Cluster, hosts: Host[]) {
  await rig.aws.ec2.terminateInstances({ InstanceIds: hosts.map(({ instanceId }) => instanceId) });
  await until(() => hosts.every(({ isUp }) => !isUp));
}

/** The workload's containers on these hosts. One that has been started again has another id. */
export async function containersOn(cluster: Cluster, hosts: Host[]) {
  const pods = await cluster.list('pods', '-l', 'app=web');
  return pods
    .filter(({ spec }) => hosts.some(({ nodeName }) => nodeName === spec.nodeName))
    .map(({ status }) => `${status.phase} ${status.containerStatuses?.[0].containerID}`);
}

/** A cache of the ConfigMaps, kept as a controller keeps one: it watches on from the last revision that it has seen. */
async function watchConfigMaps({ admin }: Cluster) {
  const config = new KubeConfig();
  config.loadFromFile(admin);
  const list = () => config.makeApiClient(CoreV1Api).listNamespacedConfigMap({ namespace: 'default' });
  const informer = makeInformer(config, '/api/v1/namespaces/default/configmaps', list);
  let isOver = false;
  const goOn = () => void setTimeout(() => isOver || informer.start().catch(goOn), 500);
  informer.on('error', goOn);
  await informer.start();
  onTestFinished(() => ((isOver = true), informer.stop()));
  return () => informer.list().map(({ metadata }) => metadata.name);
}

/** Takes a snapshot, makes a change that it lacks, and returns the check of what a restore must give. */
export async function saveAndGoOn(cluster: Cluster) {
  const { snapshot } = JSON.parse((await succeed(cluster, 'snapshot --json')).stdout);
  const watched = await watchConfigMaps(cluster);
  await cluster.kubectl('create', 'configmap', 'too-late');
  await expect.poll(watched).toContain('too-late');

  async function expectRestored(nameOfFirstMaster?: string) {
    if (nameOfFirstMaster) mastersOf(cluster)[0].nodeName = nameOfFirstMaster;
    await cluster.expectWhole();
    const marker = `after-${Date.now()}`;
    await cluster.kubectl('create', 'configmap', marker);
    await expect.poll(watched).toContain(marker);
    expect(watched()).not.toContain('too-late');
    await cluster.kubectl('wait', '--for=jsonpath={.status.readyReplicas}=2', 'deployment/web');
    const addresses = async () =>
      (await cluster.list('endpointslices', '-l', 'kubernetes.io/service-name=kubernetes'))[0].endpoints
        .flatMap((endpoint) => endpoint.addresses)
        .sort();
    await expect.poll(addresses).toEqual(
      mastersOf(cluster)
        .map(({ address }) => address)
        .sort(),
    );
    const { changes } = JSON.parse((await succeed(cluster, 'plan --json')).stdout);
    expect(changes.filter(({ action }) => action !== 'none')).toEqual([]);
  }
  return { snapshot, expectRestored };
}
