import { describe, expect, test } from 'vitest';
import { describeInstance } from '../support/account.js';
import { launchesSent } from '../support/bootstrap-data.js';
import { outcomesOf } from '../support/outcomes.js';
import { cloudConfig, machine, noise, request } from '../support/requests.js';
import { useRig } from '../support/use-rig.js';
import { failureOf, until } from '../support/waiting.js';

const rig = useRig({ MILLWRIGHT_LOG_LEVEL: 'debug' });

const storeCalls = () => rig.proxy.calls.filter(({ service }) => ['s3', 'secretsmanager', 'ssm'].includes(service));
const complaints = () => rig.worker.lines().filter(({ level }) => level === 'warn' || level === 'error');

async function storedData() {
  return (await rig.holdings()).filter(({ kind }) => kind !== 'instance' && kind !== 'bucket');
}

const CHUNK_STORES = [
  {
    store: 'secrets-manager',
    kind: 'secret',
    deleteAction: 'DeleteSecret',
    twoChunks: { text: cloudConfig(noise(90_000)) },
    deleteAsMachine: (SecretId) => rig.aws.secrets.deleteSecret({ SecretId, ForceDeleteWithoutRecovery: true }),
  },
  {
    store: 'parameter-store',
    kind: 'parameter',
    deleteAction: 'DeleteParameters',
    twoChunks: { text: cloudConfig(noise(6_000)) },
    deleteAsMachine: (Name) => rig.aws.ssm.deleteParameter({ Name }),
  },
];

describe('completeBootstrap', () => {
  test.for([
    ['ignition-s3', 'object'],
    ['secrets-manager', 'secret'],
    ['parameter-store', 'parameter'],
  ])('removes the data from %s and keeps the machine, and then nothing calls the store', async ([store, kind]) => {
    const cluster = rig.cluster();
    const { instanceId } = await rig.millwright.createMachine(request(cluster, { store }));
    const [{ id }] = await storedData();

    expect(await rig.millwright.completeBootstrap({ cluster, name: 'm0' })).toEqual({
      resources: [{ kind, id, machine: 'm0', outcome: 'deleted' }],
      warnings: [],
    });
    expect(await storedData()).toEqual([]);
    expect((await describeInstance(rig.aws, instanceId)).State.Name).toBe('running');

    await rig.proxy.reset();
    expect(await rig.millwright.completeBootstrap({ cluster, name: 'm0' })).toEqual({ resources: [], warnings: [] });
    expect(outcomesOf(await rig.millwright.deleteMachine({ cluster, name: 'm0' }))).toEqual(['instance deleted']);
    expect(storeCalls()).toEqual([]);
  });

  test('succeeds for a machine that does not exist, and for one whose data is inline', async () => {
    const cluster = rig.cluster();
    await rig.millwright.createMachine(request(cluster, { store: 'cloud-init-inline' }));

    for (const name of ['m0', 'nobody']) {
      expect(await rig.millwright.completeBootstrap({ cluster, name })).toEqual({ resources: [], warnings: [] });
    }
    expect(storeCalls()).toEqual([]);
  });

  test.for(CHUNK_STORES)('finishes quietly for a machine that deleted a $kind itself', async (row) => {
    const cluster = rig.cluster();
    await rig.millwright.createMachine(request(cluster, { store: row.store, bootstrap: row.twoChunks }));
    const [first, second] = await storedData();
    await row.deleteAsMachine(first.id);
    const before = complaints();

    const report = await rig.millwright.completeBootstrap({ cluster, name: 'm0' });

    expect(report).toMatchObject({
      resources: [
        // Secrets Manager does not say whether a secret that is deleted by force was there.
        { id: first.id, outcome: row.kind === 'secret' ? 'deleted' : 'already-gone' },
        { id: second.id, outcome: 'deleted' },
      ],
      warnings: [],
    });
    expect(await storedData()).toEqual([]);
    expect(complaints()).toEqual(before);
  });

  test('leaves what it could not remove to expire at its ttl', async () => {
    const cluster = rig.cluster({ bestEffortDeleteSecrets: true });
    // The first delete is refused whichever sends it, and on all but a very slow machine that is completeBootstrap.
    const denial = rig.proxy.inject({ action: 'DeleteSecret', fault: 'denied' });
    await rig.millwright.createMachine(request(cluster, { store: 'secrets-manager', bootstrap: { ttl: '4s' } }));

    await rig.millwright.completeBootstrap({ cluster, name: 'm0' });

    await until(async () => (await storedData()).length === 0);
    expect(denial.hits).toBe(1);
  });

  test('removes every version and marker of its object from a versioned bucket, and no other', async () => {
    const cluster = rig.cluster();
    const Bucket = cluster.s3Bucket.name;
    await rig.aws.s3.createBucket({ Bucket });
    await rig.aws.s3.putBucketVersioning({ Bucket, VersioningConfiguration: { Status: 'Enabled' } });
    rig.proxy.inject({ action: 'PutObject', fault: 'lose-reply' });
    await rig.millwright.createMachine(request(cluster));
    const stored = await storedData();
    expect(stored, 'a repeated upload adds no version').toHaveLength(1);

    const Key = stored[0].id.replace(`s3://${Bucket}/`, '');
    await rig.aws.s3.putObject({ Bucket, Key, Body: 'a later version' });
    await rig.aws.s3.deleteObject({ Bucket, Key });
    await rig.aws.s3.putObject({ Bucket, Key: `${Key}.backup`, Body: "someone else's" });

    expect(outcomesOf(await rig.millwright.completeBootstrap({ cluster, name: 'm0' }))).toEqual(['object deleted']);
    expect(await storedData()).toEqual([{ kind: 'object', id: `${stored[0].id}.backup` }]);
  });
});

test('data in each store outlasts the start of its instance, and goes at its ttl', async () => {
  const cluster = rig.cluster();
  const expiring = ['cloud-init-s3', 'secrets-manager', 'parameter-store'].map((store) =>
    machine({ store, name: store, bootstrap: { ttl: '2s' } }),
  );
  await rig.millwright.createMachine(request(cluster, { name: 'patient' }));
  await rig.millwright.createMachines({ cluster, machines: expiring });

  await until(async () => (await storedData()).length <= 1);

  expect(await storedData()).toEqual([{ kind: 'object', id: expect.stringContaining('/node/patient/') }]);
  expect((await rig.kinds()).filter((kind) => kind === 'instance')).toHaveLength(4);
  for (const { name } of expiring) {
    const isOwn = (text) => text.includes(`/${name}/`);
    const launch = launchesSent(rig).find(({ userData }) => isOwn(userData));
    const removal = storeCalls().find(({ action, params }) => /^Delete/.test(action) && isOwn(JSON.stringify(params)));
    expect(removal.at - launch.at, name).toBeGreaterThanOrEqual(2000);
  }
});

describe.for(CHUNK_STORES)('a $kind that may not be deleted', ({ store, kind, deleteAction }) => {
  const denyDeletes = () => rig.proxy.inject({ action: deleteAction, times: Infinity, fault: 'denied' });

  test('fails the clean-up but not the termination, and running it again finishes the job', async () => {
    // Best effort for objects does not cover it.
    const cluster = rig.cluster({ s3Bucket: { bestEffortDeleteObjects: true } });
    await rig.millwright.createMachine(request(cluster, { store }));
    const denial = denyDeletes();

    const completing = await failureOf(rig.millwright.completeBootstrap({ cluster, name: 'm0' }));
    expect(completing).toMatchObject({ type: 'CleanupIncomplete', details: { awsCode: 'AccessDeniedException' } });
    expect(outcomesOf(completing.details.cleanup)).toEqual([`${kind} left-behind`]);

    const deleting = await failureOf(rig.millwright.deleteMachine({ cluster, name: 'm0' }));
    expect(deleting).toMatchObject({ type: 'CleanupIncomplete', message: expect.stringContaining(deleteAction) });
    expect(await rig.kinds()).toEqual([kind]);

    denial.remove();
    expect(outcomesOf(await rig.millwright.deleteMachine({ cluster, name: 'm0' }))).toContain(`${kind} deleted`);
    expect(await rig.kinds()).toEqual([]);
  });

  test('is tried, and reported as left behind, under bestEffortDeleteSecrets', async () => {
    const cluster = rig.cluster({ bestEffortDeleteSecrets: true });
    await rig.millwright.createMachine(request(cluster, { store }));
    const denial = denyDeletes();

    expect(await rig.millwright.completeBootstrap({ cluster, name: 'm0' })).toMatchObject({
      resources: [{ kind, outcome: 'left-behind', reason: expect.stringContaining('AccessDeniedException') }],
      warnings: [expect.stringContaining(`left behind ${kind}`)],
    });
    const report = await rig.millwright.deleteMachine({ cluster, name: 'm0' });

    expect(outcomesOf(report)).toEqual(['instance deleted', `${kind} left-behind`]);
    expect(denial.hits).toBe(2);
    expect(await rig.kinds()).toEqual([kind]);
  });
});
