import { readFileSync, rmSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect, test } from 'vitest';
import { parseAllDocuments, stringify } from 'yaml';
import { useCluster } from './cluster.js';
import { writeTemplate } from './files.js';
import { OLD_VERSION } from './programs.js';

const SHAPE = { masters: 1, nodes: 1 };
const cluster = useCluster(SHAPE);

const PAIRS = {
  ca: ['ca.crt', 'ca.key'],
  etcd: ['etcd/ca.crt', 'etcd/ca.key'],
  proxy: ['front-proxy-ca.crt', 'front-proxy-ca.key'],
  sa: ['sa.pub', 'sa.key'],
};

/** Cluster API's four Secrets, from the master's disk. */
function secretsOfCluster() {
  const { folder } = cluster.hosts.live().find(({ isMaster }) => isMaster);
  const read = (file) => readFileSync(join(folder, 'etc/kubernetes/pki', file), 'base64');
  return Object.entries(PAIRS).map(([suffix, [certificate, key]]) => ({
    apiVersion: 'v1',
    kind: 'Secret',
    metadata: { name: `example-${suffix}` },
    data: { 'tls.crt': read(certificate), 'tls.key': read(key) },
  }));
}

test("a cluster that 0.3.0's example made is taken over with its keys, and rolled from a spec", async () => {
  const before = cluster.instanceIds();
  rmSync(join(cluster.folder, 'secrets/bootstrap.yaml'));
  writeTemplate(cluster.folder, SHAPE);
  expect(await cluster.run('apply --yes')).toMatchObject({ code: 1, stderr: expect.stringMatching(/four Secrets/) });

  writeFileSync(
    join(cluster.folder, 'keys.yaml'),
    secretsOfCluster()
      .map((one) => stringify(one))
      .join('---\n'),
  );
  expect(await cluster.run('apply --yes')).toMatchObject({ code: 0 });
  expect(cluster.instanceIds()).toEqual(before);

  cluster.edit('cluster.yaml', (text) => text.replace(/m6i\./g, 'm7i.'));
  const { code, stderr } = await cluster.run('apply --yes --allow-replace');
  expect(code, stderr).toBe(0);
  expect(cluster.instanceIds().filter((id) => before.includes(id))).toEqual([]);
  await cluster.expectWhole();
});

/** A Machine and an AWSMachine for each host, as an export from CAPA has them. */
function machinesOfCluster() {
  const objects = parseAllDocuments(readFileSync(join(cluster.folder, 'cluster.yaml'), 'utf8')).map((one) =>
    one.toJS(),
  );
  const templates = objects.filter(({ kind }) => kind === 'AWSMachineTemplate').map(({ spec }) => spec.template.spec);
  return cluster.hosts.live().flatMap(({ instanceId, isMaster }) => {
    const name = `capa-${instanceId.slice(-5)}`;
    const labels = isMaster
      ? { 'cluster.x-k8s.io/control-plane': '' }
      : { 'cluster.x-k8s.io/deployment-name': 'example-md-0' };
    const metadata = { name, labels };
    const spec = { clusterName: 'example', version: OLD_VERSION, infrastructureRef: { kind: 'AWSMachine', name } };
    const awsSpec = { ...templates[isMaster ? 0 : 1], instanceID: instanceId };
    return [
      { apiVersion: 'cluster.x-k8s.io/v1beta2', kind: 'Machine', metadata, spec },
      { apiVersion: 'infrastructure.cluster.x-k8s.io/v1beta2', kind: 'AWSMachine', metadata, spec: awsSpec },
    ];
  });
}

// This goes on from the files and keys that the test above has left.
test("a cluster with only CAPA's tags is adopted with its Secrets, and its machines give way to those of the files", async () => {
  const before = cluster.instanceIds();
  const exported = join(cluster.folder, 'machines.yaml');
  expect(await cluster.start('release --yes', { withFiles: false }).ended).toMatchObject({ code: 0 });

  writeFileSync(
    exported,
    machinesOfCluster()
      .map((one) => stringify(one))
      .join('---\n'),
  );
  const adopted = await cluster.run('apply --yes --adopt');
  expect(adopted.code, adopted.stderr).toBe(0);
  expect(cluster.instanceIds()).toEqual(before);

  rmSync(exported);
  // The names that were released count as deleted on purpose, as none of CAPA's would.
  cluster.edit('cluster.yaml', (text) => text.replaceAll('example-control-plane', 'example-masters'));
  const pruned = await cluster.run('apply --yes --prune');
  expect(pruned.code, pruned.stderr).toBe(0);
  expect(cluster.instanceIds().filter((id) => before.includes(id))).toEqual([]);
  expect(cluster.hosts.starts()).toBe(1);
  await cluster.expectWhole();
});
