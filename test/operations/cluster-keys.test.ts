import { X509Certificate } from 'node:crypto';
import { beforeEach, expect, test } from 'vitest';
import { parse } from 'yaml';
import { generateClusterKeys } from '../../bootstrap/kubeadm/keys.js';
import { keysSecretName } from '../../model/stored-names.js';
import { discloses, runsOn } from '../support/disclosure.js';
import { inEmptyNamespace } from '../support/empty-namespace.js';
import { actionsOf, bare } from '../support/fleets.js';
import {
  fetchedDataOf,
  KUBEADM_SUCCEEDED,
  kubeadmCluster,
  kubeadmMaster,
  storedKeysOf,
} from '../support/kubeadm-machines.js';
import { launchesOf, outcomesOf } from '../support/outcomes.js';
import { request } from '../support/requests.js';
import { useRig } from '../support/use-rig.js';
import { failureOf } from '../support/waiting.js';

const rig = useRig();
beforeEach(() => rig.proxy.configure({ newInstances: { console: KUBEADM_SUCCEEDED } }));

const start = (cluster, options = {}) => rig.millwright.createMachine({ cluster, ...kubeadmMaster({}, options) });
const secretOf = (cluster) => rig.aws.secrets.describeSecret({ SecretId: keysSecretName(cluster.name) });
const isOfKeys = ({ params }) => String(params.Name ?? params.SecretId).includes('/keys/');

/** A line of a key that no other key has. */
const sampleOf = ({ key }) => key.split('\n')[3];

async function expectOneSetOfKeys(cluster) {
  const [{ instanceId }, ...others] = launchesOf(rig, cluster);
  expect(others).toEqual([]);
  expect(Object.keys((await secretOf(cluster)).VersionIdsToStages)).toHaveLength(1);
  const data = await fetchedDataOf(rig, instanceId);
  for (const pair of Object.values(await storedKeysOf(rig, cluster))) expect(data).toContain(sampleOf(pair));
}

test('two first masters at once make one set of keys, and one of them starts the cluster', async () => {
  const cluster = kubeadmCluster(rig);
  const outcomes = await Promise.allSettled(['m0', 'm1'].map((name) => start(cluster, { name })));
  expect(outcomes.map(({ status }) => status).sort()).toEqual(['fulfilled', 'rejected']);
  await expectOneSetOfKeys(cluster);
});

test.each(['DescribeSecret', 'CreateSecret', 'GetSecretValue'])(
  'a worker that is killed after %s leaves one set of keys',
  async (action) => {
    const cluster = kubeadmCluster(rig);
    const crash = rig.proxy.inject({ action, match: isOfKeys, times: 1, fault: { after: () => rig.replaceWorker() } });
    await start(cluster);
    expect(crash.hits).toBe(1);
    await expectOneSetOfKeys(cluster);
  },
);

test('one failed read of the keys does not keep a check from asking for the Nodes', async () => {
  const cluster = { ...kubeadmCluster(rig), watch: false };
  await start(cluster);
  await rig.replaceWorker();
  const failed = rig.proxy.inject({ action: 'GetSecretValue', match: isOfKeys, times: 1, fault: 'lose-reply' });
  const { findings } = await rig.millwright.auditCluster({ cluster });
  expect(failed.hits).toBe(1);
  expect(findings.find(({ kind }) => kind === 'node-unread').detail).toMatch(
    /the Kubernetes API at .* cannot be reached/,
  );
});

test('a kubeconfig is signed by the cluster, ends when asked, and is as secret as the keys', async () => {
  const cluster = kubeadmCluster(rig);
  await start(cluster);
  const { kubeconfig } = await rig.millwright.getKubeconfig({ cluster: bare(cluster), ttl: '10m' });
  const { clusters, users } = parse(await rig.millwright.openKubeconfig(kubeconfig));
  const decoded = (field) => Buffer.from(users[0].user[field], 'base64').toString();
  const certificate = new X509Certificate(decoded('client-certificate-data'));
  const keys = await storedKeysOf(rig, cluster);

  expect(clusters[0].cluster.server).toBe('https://127.0.0.1:1');
  expect(certificate.verify(new X509Certificate(keys.ca.certificate).publicKey)).toBe(true);
  expect(Math.ceil((Date.parse(certificate.validTo) - Date.now()) / 60_000)).toBe(10);
  const runs = await runsOn(rig);
  for (const secret of [...Object.values(keys).map(sampleOf), decoded('client-key-data').split('\n')[2]])
    expect(discloses(runs, secret)).toBe(false);
});

test('a delete leaves the keys recoverable, and a new cluster of the same name gets new ones', async () => {
  const cluster = kubeadmCluster(rig);
  await start(cluster);
  const first = await storedKeysOf(rig, cluster);

  expect(outcomesOf(await rig.millwright.deleteCluster({ cluster: bare(cluster) }))).toContain('keys deleted');
  expect((await secretOf(cluster)).DeletedDate).toBeDefined();
  expect(await failureOf(rig.millwright.getKubeconfig({ cluster }))).toMatchObject({ type: 'Conflict' });

  const { instanceId } = await start(cluster);
  const second = await storedKeysOf(rig, cluster);
  expect(second.ca).not.toEqual(first.ca);
  expect(await fetchedDataOf(rig, instanceId)).toContain(sampleOf(second.ca));
});

test("with Temporal's database lost, an apply finds the keys and launches nothing", async () => {
  const cluster = kubeadmCluster(rig);
  await start(cluster);
  const millwright = await inEmptyNamespace(rig);
  expect(actionsOf(await millwright.applyCluster({ cluster, machines: [kubeadmMaster()] }))).toEqual(['recover m0']);
  expect(await millwright.getKubeconfig({ cluster })).toHaveProperty('kubeconfig');
  await expectOneSetOfKeys(cluster);
});

test('no keys are made for a cluster that has a master with data of its own', async () => {
  const cluster = kubeadmCluster(rig);
  await rig.millwright.createMachine(request(cluster, { role: 'control-plane', store: 'secrets-manager' }));
  const failure = await failureOf(start(cluster, { name: 'm1' }));
  expect(failure).toMatchObject({ type: 'Conflict', message: expect.stringContaining('four Secrets') });
  await expect(secretOf(cluster)).rejects.toMatchObject({ name: 'ResourceNotFoundException' });
  expect(launchesOf(rig, cluster)).toHaveLength(1);
});

test('masters that avoid Secrets Manager must be given keys, and it is never called', async () => {
  const options = { store: 'cloud-init-s3' };
  expect(await failureOf(start(kubeadmCluster(rig), options))).toMatchObject({
    type: 'InvalidRequest',
    message: expect.stringContaining('millwright secrets'),
  });

  const keys = await generateClusterKeys({ encryptionAlgorithm: 'ECDSA-P256' });
  const cluster = kubeadmCluster(rig, { keys: JSON.stringify(keys) });
  await start(cluster, options);
  await rig.millwright.getKubeconfig({ cluster });
  const calls = () => rig.proxy.calls.filter(({ service }) => service === 'secretsmanager').map(({ action }) => action);
  expect(calls()).toEqual([]);
  // A cluster's delete lists every store, in case a record has been lost.
  await rig.millwright.deleteCluster({ cluster });
  expect(calls()).toEqual(['ListSecrets']);
  expect(discloses(await runsOn(rig), keys.ca.key.split('\n')[2])).toBe(false);
});

test("keys that are not the masters' are refused", async () => {
  const cluster = kubeadmCluster(rig);
  await start(cluster);
  const kubernetes = { ...cluster.kubernetes, keys: JSON.stringify(await generateClusterKeys()) };
  const applying = rig.millwright.applyCluster({ cluster: { ...cluster, kubernetes }, machines: [kubeadmMaster()] });
  expect(await failureOf(applying)).toMatchObject({ type: 'Conflict', message: expect.stringContaining('not those') });
});
