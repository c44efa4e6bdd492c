import { randomBytes } from 'node:crypto';
import { once } from 'node:events';
import { readFileSync, writeFileSync } from 'node:fs';
import { Agent, request } from 'node:https';
import { join } from 'node:path';
import { expect, inject, test } from 'vitest';
import { printTargets, round, sized } from '../bench/figures.js';
import { actionsAt } from '../bench/stage.js';
import { until } from '../support/waiting.js';
import { useTemplate } from './cluster.js';
import { applyWithSnapshots, snapshotsOf } from './snapshots.js';

const cluster = useTemplate({ masters: 1, nodes: 0, isAsInProduction: true });

/** Straight into etcd, since an API server would keep a copy of each object in memory. */
async function fill(megabytes: number) {
  const [{ address, folder }] = cluster.hosts.live();
  const [ca, cert, key] = ['ca.crt', 'peer.crt', 'peer.key'].map((name) =>
    readFileSync(join(folder, 'etc/kubernetes/pki/etcd', name)),
  );
  const options = { method: 'POST', agent: new Agent({ ca, cert, key, keepAlive: true }) };
  for (let count = 0; count < megabytes; count++) {
    const entry = {
      key: btoa(`/filler/${randomBytes(8).toString('hex')}`),
      value: randomBytes(2 ** 20).toString('base64'),
    };
    const [response] = await once(
      request(`https://${address}:2379/v3/kv/put`, options).end(JSON.stringify(entry)),
      'response',
    );
    expect(response.resume().statusCode).toBe(200);
  }
  options.agent.destroy();
}

async function measure() {
  const { worker, millwright, region, proxy } = cluster.rig;
  const megabytes = (field: string) =>
    round(
      Number(new RegExp(`${field}:\\s+(\\d+)`).exec(readFileSync(`/proc/${worker.pid}/status`, 'utf8'))[1]) / 1024,
      0,
    );
  // Resets the peak.
  writeFileSync(`/proc/${worker.pid}/clear_refs`, '5');
  const [before, firstCall, startedAt] = [megabytes('VmRSS'), proxy.calls.length, performance.now()];
  const { snapshot } = await millwright.snapshotCluster({ cluster: { name: 'example', region } });
  return {
    'database, MB': round(snapshot.bytes / 2 ** 20),
    seconds: round((performance.now() - startedAt) / 1000),
    'in moto, s': round(proxy.calls.slice(firstCall).reduce((sum, { upstreamMs }) => sum + upstreamMs, 0) / 1000),
    before,
    peak: megabytes('VmHWM'),
  };
}

test('what a snapshot on schedule costs', async () => {
  const taken = () => cluster.rig.proxy.calls.filter(({ action }) => action === 'ListMultipartUploads').length;
  const actionsAfter = (count: number) =>
    until(() => taken() >= count, 120_000).then(() => actionsAt(inject('servers').metricsUrl));
  await applyWithSnapshots(cluster, { every: '10s' });
  const first = taken() + 1;
  const [before, after] = [await actionsAfter(first), await actionsAfter(first + 3)];
  const each = Object.entries(after).map(([type, count]) => [type, (count - (before[type] ?? 0)) / 3] as const);
  console.table(Object.fromEntries(each.filter(([, count]) => count > 0)));
});

test("a large database, and the worker's memory in MB", async () => {
  await applyWithSnapshots(cluster, { keep: 1 });
  await until(async () => (await snapshotsOf(cluster, 'scheduled')).length > 0);
  const rows = [await measure()];
  for (const more of [256, 768]) rows.push(await fill(sized(more)).then(measure));
  console.table(rows);
  printTargets({ "the peak at 1 GB, over a small database's": [rows[2].peak / rows[0].peak, 1.25] });
});
