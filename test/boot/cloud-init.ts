import { expect, type TestContext } from 'vitest';
import { type Datasource, STOCK } from './datasources.js';
import { Guest } from './guest.js';
import type { Image } from './images.js';
import { type Instance, startMetadataService } from './metadata.js';
import { type CloudInitPayload, SECRET } from './payloads.js';

/** Debian's own settings stay, less what needs a disk, a network interface or an SSH server. */
const SETTINGS = {
  network: { config: 'disabled' },
  growpart: { mode: 'off' },
  resize_rootfs: false,
  locale: false,
  ssh_genkeytypes: [],
  ssh: { emit_keys_to_console: false },
  no_ssh_fingerprints: true,
};

/** cloud-init's four stages, in the order of its systemd units. As on a real machine, the first has no network. */
const BOOT = `
  unshare --net cloud-init init --local
  cloud-init init
  cloud-init modules --mode=config
  cloud-init modules --mode=final
  cloud-init status --long
`;

/** How cloud-init knows that it is on EC2, and so uses IMDSv2. */
const HYPERVISOR_UUID = 'ec2e1916-9099-7caf-fd21-012345abcdef';

interface Options extends Instance {
  image: Image;
  datasource?: Datasource;
  payload: CloudInitPayload;
}

/** A guest that is ready to boot as this instance, and the ways to check that it has. */
export async function cloudInitGuest(
  context: TestContext,
  { image, datasource = STOCK, payload, ...instance }: Options,
) {
  const metadata = await startMetadataService(instance);
  const guest = new Guest(image);
  context.onTestFinished(async () => {
    metadata.close();
    await guest.destroy();
  });

  const { name, code } = datasource;
  const Ec2 = { metadata_urls: [metadata.endpoint], max_wait: 3 };
  guest.write(
    '/etc/cloud/cloud.cfg.d/99_test.cfg',
    JSON.stringify({ ...SETTINGS, datasource_list: [name], datasource: { Ec2 } }),
  );
  guest.write('/sys/hypervisor/uuid', HYPERVISOR_UUID);
  if (code) guest.write(`/usr/lib/python3/dist-packages/cloudinit/sources/DataSource${name}.py`, code);

  /** `status` is `done` or `error`. `output` is what was printed, and `log` adds the logs of every boot so far. */
  async function boot(environment = {}) {
    const { output } = await guest.run(BOOT, { ...environment, AWS_EC2_METADATA_SERVICE_ENDPOINT: metadata.endpoint });
    const logs = ['/var/log/cloud-init.log', '/var/log/cloud-init-output.log'].map((path) => guest.read(path));
    return { status: /^status: (.+)$/m.exec(output)?.[1], output, log: [output, guest.console(), ...logs].join('\n') };
  }

  async function expectToBoot(files = payload.files, environment = {}) {
    const { status, log } = await boot(environment);
    expect(status, log).toBe('done');
    expect(guest.read(`/var/lib/cloud/instances/${instance.instanceId}/datasource`)).toContain(`DataSource${name}`);
    expect(Object.fromEntries(Object.keys(files).map((path) => [path, guest.read(path)])), log).toEqual(files);
    if (payload.user) expect(guest.read('/etc/passwd')).toContain(`\n${payload.user}:`);
    expect(log).not.toContain(payload.secret ?? SECRET);
    expect(log).not.toContain(instance.role.credentials.secretAccessKey);
  }

  async function expectToFail(cause: string) {
    const { status, log } = await boot();
    const line = `Millwright could not load the bootstrap data: ${cause}`;
    expect(status, log).toBe('error');
    expect(guest.read('/var/log/cloud-init.log')).toContain(line);
    expect(guest.console()).toContain(`\n${line}`);
    expect(Object.keys(payload.files).filter((path) => guest.read(path) !== undefined)).toEqual([]);
    expect(log).not.toContain(SECRET);
  }

  return { role: instance.role, metadata, guest, boot, expectToBoot, expectToFail };
}
