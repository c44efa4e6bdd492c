import { once } from 'node:events';
import { mkdtempSync, readFileSync, rmSync, writeFileSync } from 'node:fs';
import { createServer } from 'node:http';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { expect, onTestFinished, test } from 'vitest';
import { parseAllDocuments } from 'yaml';
import { connect } from '../../kubernetes/api.js';
import { describeRight, IN_ANY_CLUSTER, WITH_KUBEADM, WITH_STACKED_ETCD } from '../../kubernetes/rights.js';

/** An API server with two pages of Nodes, and a kubeconfig for it whose token is in a file. */
async function serve() {
  const calls = [];
  const server = createServer(({ url, headers }, response) => {
    calls.push({ url, authorization: headers.authorization });
    const isLast = url.includes('continue=next');
    const page = { items: [{ metadata: { name: isLast ? 'b' : 'a' } }], metadata: isLast ? {} : { continue: 'next' } };
    response.setHeader('Content-Type', 'application/json').end(JSON.stringify(page));
  });
  await once(server.listen(0, '127.0.0.1'), 'listening');
  const folder = mkdtempSync(join(tmpdir(), 'millwright-test-'));
  onTestFinished(() => {
    server.close();
    rmSync(folder, { recursive: true });
  });
  const cluster = { server: `http://127.0.0.1:${server.address().port}`, 'insecure-skip-tls-verify': true };
  const kubeconfig = {
    'current-context': 'c',
    contexts: [{ name: 'c', context: { cluster: 'c', user: 'u' } }],
    clusters: [{ name: 'c', cluster }],
    users: [{ name: 'u', user: { tokenFile: 'token' } }],
  };
  const setToken = (token) => writeFileSync(join(folder, 'token'), `${token}\n`);
  setToken('first');
  writeFileSync(join(folder, 'kubeconfig'), JSON.stringify(kubeconfig));
  return { api: connect(join(folder, 'kubeconfig')), calls, setToken };
}

test("a kubeconfig's tokenFile is read again for each call", async () => {
  const { api, calls, setToken } = await serve();
  await api.core.listNode();
  setToken('renewed');
  await api.core.listNode();
  expect(calls.map(({ authorization }) => authorization)).toEqual(['Bearer first', 'Bearer renewed']);
});

test('a hundred hooks share one listing of the Nodes, in pages, and a later hook gets a new one', async () => {
  const { api, calls } = await serve();
  for (const nodes of await Promise.all(Array.from({ length: 100 }, api.listNodes)))
    expect(nodes.map(({ metadata }) => metadata.name)).toEqual(['a', 'b']);
  expect(calls.map(({ url }) => url)).toEqual(Array(2).fill(expect.stringContaining('limit=')));
  await api.listNodes();
  expect(calls).toHaveLength(4);
});

test('the preflight asks for the rights that the example grants, except to delete any pod', () => {
  const documents = parseAllDocuments(
    readFileSync(new URL('../../examples/adapter-rbac.yaml', import.meta.url), 'utf8'),
  );
  const granted = documents.flatMap((document) => {
    const { rules = [], metadata } = document.toJS();
    return rules.flatMap(({ apiGroups: [group], resources, verbs, resourceNames: [name] = [] }) =>
      resources.flatMap((resource) =>
        verbs.map((verb) => ({ group, resource, verb, name, namespace: metadata.namespace })),
      ),
    );
  });
  const inWords = (rights) => rights.map((right) => `${right.group ?? ''} ${describeRight(right)}`).sort();
  const asked = [...IN_ANY_CLUSTER, ...WITH_KUBEADM, ...WITH_STACKED_ETCD];
  expect(inWords([...asked, { verb: 'delete', resource: 'pods' }])).toEqual(inWords(granted));
});
