import { expect, test } from 'vitest';
import { iamPolicies } from '../../iam/policy.js';
import { putSource } from '../support/bootstrap-data.js';
import { runCommand } from '../support/command.js';
import { liveOf, pool } from '../support/fleets.js';
import { allows } from '../support/iam.js';
import { cloudConfig, machine, request } from '../support/requests.js';
import { useRig } from '../support/use-rig.js';
import { failureOf } from '../support/waiting.js';

const rig = useRig();

const raw = async (workflow, input) => (await rig.startRaw(workflow, input, { keepsText: true })).result();

async function disksOf(instanceId) {
  const Filters = [{ Name: 'attachment.instance-id', Values: [instanceId] }];
  const { Volumes } = await rig.aws.ec2.describeVolumes({ Filters });
  return Object.fromEntries(Volumes.map((volume) => [volume.Attachments[0].Device, volume]));
}

function imageWithData() {
  const disks = ['/dev/sda1', '/dev/sdf'].map((deviceName) => ({ deviceName, deleteOnTermination: false }));
  rig.proxy.publish({ images: [{ imageId: 'ami-0da7a000000000001', disks }] });
  return { id: 'ami-0da7a000000000001' };
}

test("every disk is encrypted, the image's too, unless its spec says false, and a plan names the rest", async () => {
  const cluster = rig.cluster();
  const nonRootVolumes = [{ deviceName: '/dev/sdg', size: 8 }];
  const machines = [
    machine({ name: 'safe', spec: { ami: imageWithData(), nonRootVolumes } }),
    machine({ name: 'plain', spec: { rootVolume: { size: 20, encrypted: false } } }),
  ];
  const made = (await rig.millwright.createMachines({ cluster, machines })).machines;
  const encrypted = async ({ instanceId }) =>
    Object.values(await disksOf(instanceId)).map(({ Encrypted }) => Encrypted);
  expect(await Promise.all(made.map(encrypted))).toEqual([[true, true, true], [false]]);
  expect(await rig.millwright.planCluster({ cluster, machines })).toMatchObject({
    changes: [{ action: 'none' }, { action: 'none' }],
    warnings: [expect.stringMatching(/not encrypted: machine plain\./)],
  });
});

test("a plan finds the unencrypted disks of more instances than one of EC2's filters takes", async () => {
  const spec = { rootVolume: { size: 20, encrypted: false } };
  const desired = {
    cluster: rig.cluster(),
    pools: [pool({ name: 'large', spec, replicas: 200 }), pool({ name: 'plain', spec, replicas: 1 })],
  };
  await rig.millwright.applyCluster(desired);
  expect((await rig.millwright.planCluster(desired)).warnings).toEqual([
    expect.stringMatching(/not encrypted: pool large, pool plain\./),
  ]);
});

test('a plan does not ask about the disks that its own launches have encrypted', async () => {
  const desired = { cluster: rig.cluster(), machines: [machine()], pools: [pool({ replicas: 2 })] };
  await rig.millwright.applyCluster(desired);
  expect((await rig.millwright.planCluster(desired)).warnings).toEqual([]);
  expect(rig.proxy.count('DescribeVolumes')).toBe(0);
});

test('a data volume that the image says to keep outlives its instance, and is reported', async () => {
  const cluster = rig.cluster();
  const spec = { ami: imageWithData() };
  const desired = { cluster, machines: [machine({ spec })], pools: [pool({ spec, replicas: 1 })] };
  const { machines } = await rig.millwright.applyCluster(desired);
  const kept = await Promise.all(
    machines.map(async ({ instanceId }) => (await disksOf(instanceId))['/dev/sdf'].VolumeId),
  );

  const { resources, warnings } = await rig.millwright.deleteCluster({ cluster });
  const reported = resources.filter(({ kind, outcome }) => kind === 'volume' && outcome === 'left-behind');
  expect(reported.map(({ id }) => id).sort()).toEqual(kept.sort());
  expect(warnings.join()).toContain('its image says to keep it');
  const { Volumes } = await rig.aws.ec2.describeVolumes({
    Filters: [{ Name: 'tag:millwright/cluster', Values: [cluster.name] }],
  });
  expect(Volumes.map(({ VolumeId }) => VolumeId).sort()).toEqual(kept);
});

test.each(['secrets-manager', 'parameter-store', 'ignition-s3'])(
  "in %s, neither role can read or delete the other's data, whatever the user's tags say",
  async (store) => {
    const cluster = rig.cluster({
      s3Bucket: { presignedURLDuration: undefined },
      additionalTags: { 'sigs.k8s.io/cluster-api-provider-aws/role': 'node' },
    });
    const policies = iamPolicies({ cluster, features: ['s3', 'secrets-manager', 'ssm-parameter-store'] });
    for (const [role, own, other] of [
      ['control-plane', 'controlPlane', 'node'],
      ['node', 'node', 'controlPlane'],
    ]) {
      await rig.millwright.createMachine(request(cluster, { name: role, role, store }));
      const { action, params } = rig.proxy.calls.findLast(({ action }) =>
        /^(CreateSecret|PutParameter|PutObject)$/.test(action),
      );
      const context = Object.fromEntries(
        (params.Tags ?? []).map(({ Key, Value }) => [`aws:ResourceTag/${Key}`, Value]),
      );
      const [resource, ...actions] = {
        CreateSecret: [
          `arn:aws:secretsmanager:${cluster.region}:1:secret:${params.Name}-AbCdEf`,
          'secretsmanager:GetSecretValue',
          'secretsmanager:DeleteSecret',
        ],
        PutParameter: [
          `arn:aws:ssm:${cluster.region}:1:parameter${params.Name}`,
          'ssm:GetParameter',
          'ssm:DeleteParameter',
        ],
        PutObject: [`arn:aws:s3:::${params.bucket}/${params.key}`, 's3:GetObject'],
      }[action];
      for (const action of actions)
        expect([own, other].map((who) => allows(policies[who], { action, resource, context }))).toEqual([true, false]);
    }
  },
);

test('text in a workflow is refused, and goes through once sealed or called insecure', async () => {
  const cluster = rig.cluster();
  const one = request(cluster, { store: 'secrets-manager' });
  const many = {
    cluster,
    machines: [{ ...machine({ name: 'a' }), joinBootstrap: machine().bootstrap }],
    pools: [pool()],
  };
  for (const [workflow, input, paths] of [
    ['createMachine', one, ['bootstrap.text']],
    ['applyCluster', many, ['machines[0].bootstrap.text', 'machines[0].joinBootstrap.text', 'pools[0].bootstrap.text']],
  ]) {
    const { cause } = await failureOf(raw(workflow, input));
    expect(cause).toMatchObject({ type: 'InvalidRequest', message: expect.stringMatching(/on record.*rotate/) });
    expect(cause.details[0].problems.map(({ path }) => path)).toEqual(paths);
    expect(await rig.kinds()).toEqual([]);
  }

  for (const [workflow, input] of Object.entries({ createMachine: one, applyCluster: many })) {
    const { stdout } = await runCommand('seal -f -', rig.settings, input);
    expect(stdout).not.toContain('hello');
    await raw(workflow, JSON.parse(stdout));
  }
  await raw('createMachine', { ...one, name: 'b', bootstrap: { format: 'cloud-init', insecureText: cloudConfig() } });
  expect(liveOf(rig, cluster)).toHaveLength(6);
});

test('a pool launches nothing from an object that has changed since its apply', async () => {
  const cluster = rig.cluster();
  const { bootstrap } = await putSource(rig, 'pinned', cloudConfig());
  const desired = { cluster, pools: [pool({ replicas: 0, bootstrap })] };
  await rig.millwright.applyCluster(desired);
  await putSource(rig, 'pinned', cloudConfig('intruder'));
  const scale = () => rig.millwright.scalePool({ cluster, name: 'workers', replicas: 1 });
  expect((await failureOf(scale())).message).toMatch(/has changed since it was applied/);
  expect(await rig.kinds()).not.toContain('instance');

  await rig.millwright.applyCluster(desired);
  await scale();
  expect(liveOf(rig, cluster)).toHaveLength(1);
});

test("the bucket is refused on CAPA's Ubuntu images, and no other image gets a warning", async () => {
  const images = [
    { imageId: 'ami-0ca9a000000000001', imageOwnerId: '819546954734' },
    { imageId: 'ami-0ca9a000000000002', name: 'capa-ami-ubuntu-24.04-v1.33.0-1' },
  ];
  rig.proxy.publish({ images });
  const cluster = rig.cluster();
  for (const { imageId: id } of images) {
    const desired = { cluster, machines: [machine({ store: 'cloud-init-s3', spec: { ami: { id } } })] };
    expect((await rig.millwright.planCluster(desired)).refusals).toEqual([expect.stringContaining('never boot')]);
    expect(await failureOf(rig.millwright.createMachine({ cluster, ...desired.machines[0] }))).toMatchObject({
      type: 'InvalidRequest',
      message: expect.stringMatching(/never boot.*secrets-manager/),
    });
  }
  expect(await rig.kinds()).toEqual([]);

  const create = (options) => rig.millwright.createMachine(request(cluster, options));
  const inline = await create({ store: 'cloud-init-inline', spec: { ami: { id: images[0].imageId } } });
  expect(inline.warnings).toEqual([expect.stringContaining('write inline data to their log')]);
  for (const store of ['cloud-init-s3', 'cloud-init-inline'])
    expect((await create({ name: store, store })).warnings).toEqual([]);
});
