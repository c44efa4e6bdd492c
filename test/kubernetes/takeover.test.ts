import { readFileSync, rmSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect, test } from 'vitest';
import { stringify } from 'yaml';
import { useCluster } from './cluster.js';
import { writeTemplate } from './files.js';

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
