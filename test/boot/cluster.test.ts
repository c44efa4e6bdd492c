import { execFileSync } from 'node:child_process';
import { mkdtempSync, rmSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { fileURLToPath } from 'node:url';
import { afterAll, beforeAll, describe, expect, test } from 'vitest';
import { parse } from 'yaml';
import type { Machine } from '../../client/index.js';
import { cloudInitGuest } from './cloud-init.js';
import { customDatasources, STOCK } from './datasources.js';
import { type Engine, startEngine } from './engine.js';
import { BOOKWORM, TRIXIE } from './images.js';
import { ZONE } from './metadata.js';
import { jinja } from './payloads.js';
import { storedChunks } from './stored-chunks.js';

const EXAMPLE = fileURLToPath(new URL('../../examples/kubeadm', import.meta.url));
const CLI = fileURLToPath(new URL('../../dist/cli/main.js', import.meta.url));
const TOKEN = 'abcdef.0123456789abcdef';
const KUBEADM = '#!/bin/sh\necho "$1" >> /root/kubeadm-calls\ncp "$3" /root/kubeadm-config\n';

let engine: Engine;
beforeAll(async () => void (engine = await startEngine()));
afterAll(() => engine.stop());

async function guestOf(context, { instanceId }: Machine, options) {
  const userData = await engine.userDataOf(instanceId);
  return cloudInitGuest(context, { instanceId, userData, role: engine.gateway.newRole(), ...options });
}

describe.for([STOCK, ...customDatasources()])('a kubeadm cluster template, on the datasource $label', (datasource) => {
  test('goes through `millwright create -f` into the right zones, and its machines run kubeadm', async (context) => {
    const cluster = { name: 'example', region: engine.cluster.region };
    context.onTestFinished(async () => void (await engine.millwright.deleteCluster({ cluster })));
    const folder = mkdtempSync(join(tmpdir(), 'millwright-kubeadm-'));
    context.onTestFinished(() => rmSync(folder, { recursive: true }));
    const network = JSON.stringify({
      cluster: { subnets: engine.cluster.subnets, kubernetes: { endpoint: 'api.example.com:6443' } },
    });
    // No API server is here to make a join token, so the rendered data is given as the user's own.
    const names = ['example-control-plane-0', 'example-control-plane-1', 'example-md-0'];
    const configs: string[] = [];
    for (const name of names) {
      const data = execFileSync(process.execPath, [CLI, 'render', name, '-f', EXAMPLE, '-'], {
        input: network,
        encoding: 'utf8',
      }).replace(/token: millwr\S+/, `token: ${TOKEN}`);
      writeFileSync(join(folder, name), data);
      configs.push(parse(data).write_files.at(-1).content);
    }
    const [init, joinControlPlane, joinNode] = configs;
    const owners = [names[0], 'example-control-plane', names[2]];
    const given = names.flatMap((name, at) => ['--bootstrap', `${owners[at]}=${join(folder, name)}`]);

    await engine.cli(['create', '-f', EXAMPLE, '-', ...given], network);

    const { machines } = await engine.millwright.listMachines({ cluster });
    machines.sort((a, b) => a.name.localeCompare(b.name));
    expect(machines.map(({ role, availabilityZone }) => `${role} ${availabilityZone}`)).toEqual([
      'control-plane us-east-1a',
      'control-plane us-east-1b',
      'control-plane us-east-1c',
      'node us-east-1b',
      'node us-east-1b',
    ]);

    async function boot(index: number, config: string, command: string) {
      const rendered = config
        .replace('{{ ds.meta_data.local_hostname }}', 'ip-10-0-0-7')
        .replace('{{ v1.availability_zone }}/{{ v1.instance_id }}', `${ZONE}/${machines[index]!.instanceId}`);
      const payload = {
        files: { '/root/kubeadm-calls': `${command}\n`, '/root/kubeadm-config': rendered },
        secret: TOKEN,
      };
      const { guest, expectToBoot } = await guestOf(context, machines[index]!, { image: TRIXIE, datasource, payload });
      guest.write('/usr/local/bin/kubeadm', KUBEADM, 0o755);
      await expectToBoot();
    }
    await Promise.all([boot(0, init, 'init'), boot(1, joinControlPlane, 'join'), boot(3, joinNode, 'join')]);
  });
});

test.concurrent.for([
  { store: 'secrets-manager', image: TRIXIE },
  { store: 'ssm-parameter-store', image: BOOKWORM },
] as const)(
  'two members of a pool boot from one copy in $store, one after the other',
  async ({ store, image }, context) => {
    const cluster = { ...engine.cluster, name: store };
    const spec = { ...engine.spec, cloudInit: { secureSecretsBackend: store } };
    const bootstrap = { format: 'cloud-init', text: jinja.text } as const;
    const stored = async () => (await storedChunks(engine, store, `${store}/pool_workers`)).map(({ name }) => name);

    const { machines } = await engine.millwright.applyCluster({
      cluster,
      pools: [{ name: 'workers', replicas: 2, spec, bootstrap }],
    });

    expect(machines).toHaveLength(2);
    const copy = await stored();
    expect(copy).toHaveLength(1);
    for (const member of machines) {
      const { expectToBoot, role } = await guestOf(context, member, { image, payload: jinja });
      await expectToBoot({ ...jinja.files, '/root/joined': `${member.instanceId}\n` });
      expect(role.calls.map(({ action }) => action)).toEqual([expect.stringMatching(/^Get/)]);
      expect(await stored()).toEqual(copy);
    }

    await engine.millwright.deletePool({ cluster, name: 'workers' });
    expect(await stored()).toEqual([]);
  },
);
