import { afterAll, beforeAll, describe, expect, test } from 'vitest';
import { cloudInitGuest } from './cloud-init.js';
import { customDatasources } from './datasources.js';
import { type Engine, type LaunchedMachine, startEngine } from './engine.js';
import { TRIXIE } from './images.js';
import { jinja, multipart, script, SECRET } from './payloads.js';
import { storedChunks } from './stored-chunks.js';

let engine: Engine;
beforeAll(async () => void (engine = await startEngine()));
afterAll(() => engine.stop());

const create = (cloudInit, { text }) => engine.createMachine({ cloudInit }, { format: 'cloud-init', text });

// Those datasources need cloud-init 24 or later.
const guestOf = (context, datasource, { instanceId, userData }: LaunchedMachine, payload) =>
  cloudInitGuest(context, { image: TRIXIE, datasource, instanceId, userData, payload, role: engine.gateway.newRole() });

describe.for(customDatasources())('on the datasource $label', { concurrent: true }, (datasource) => {
  test.for([
    { name: "kubeadm's template", store: undefined, payload: jinja, afterReboot: {} },
    {
      name: 'MIME',
      store: 'ssm-parameter-store',
      payload: multipart,
      afterReboot: { '/root/every-boot': 'boot\nboot\n' },
    },
  ])('$name is applied once, and a reboot needs no store', async ({ store, payload, afterReboot }, context) => {
    const machine = await create(store && { secureSecretsBackend: store }, payload);
    const { expectToBoot, guest, role } = await guestOf(context, datasource, machine, payload);

    await expectToBoot();
    expect(await storedChunks(engine, store ?? 'secrets-manager', machine.name)).toEqual([]);
    const callsAtFirstBoot = role.calls.length;
    await expectToBoot({ ...payload.files, ...afterReboot });

    expect(role.calls).toHaveLength(callsAtFirstBoot);
    expect(guest.read('/etc/cloud/cloud.cfg.d/99_kubeadm_bootstrap.cfg') ?? '').not.toContain(SECRET);
  });

  test("the fetcher's failure reaches the console", async (context) => {
    const machine = await create(undefined, script);
    const [chunk] = await storedChunks(engine, 'secrets-manager', machine.name);
    await chunk!.overwrite(Buffer.from('changed'));
    await (await guestOf(context, datasource, machine, script)).expectToFail('the chunks do not join');
  });

  const hasEarlyPass = datasource.code?.includes('/etc/secret-userdata.txt');

  test.runIf(hasEarlyPass).for([{ secureSecretsBackend: 's3' }, { insecureSkipSecretsManager: true }])(
    'with %j, on a copy of the image that the engine cannot know, the machine does not boot or logs its secret',
    async (cloudInit, context) => {
      const machine = await create(cloudInit, jinja);
      const { boot, guest } = await guestOf(context, datasource, machine, jinja);

      const { log } = await boot();

      expect(log).toContain(SECRET);
      if (cloudInit.secureSecretsBackend) expect(guest.read('/root/joined')).toBeUndefined();
    },
  );
});
