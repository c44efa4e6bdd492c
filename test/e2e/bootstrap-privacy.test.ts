import { gzipSync } from 'node:zlib';
import { expect, test } from 'vitest';
import { Millwright } from '../../client/index.js';
import { generateKey, parseKeys } from '../../sealing/keys.js';
import { userDataOf } from '../support/account.js';
import { launchesSent, presignedUrlIn, putSource } from '../support/bootstrap-data.js';
import { discloses, readable, runsOn } from '../support/disclosure.js';
import { outcomesOf } from '../support/outcomes.js';
import { cloudConfig, ignition, machine, noise, request, STORES } from '../support/requests.js';
import { useRig } from '../support/use-rig.js';
import { failureOf, until } from '../support/waiting.js';

const rig = useRig({ MILLWRIGHT_LOG_LEVEL: 'debug' });

const newMarker = () => `marker${noise(16)}`;

/** Everything that the engine left for others to read, each under the name of its place. */
async function publicRecord(results: unknown[]) {
  const runs = await runsOn(rig);
  // Bootstrap data belongs in these parameters, and in no other: not in a tag, a name or a description.
  const parameters = rig.proxy.calls.map(({ params: { UserData, SecretBinary, Value, ...others } }) => others);
  const places = [
    ...runs.flatMap(({ type, events, description }) => [
      ...events.map((event) => [`${type} event ${event.eventId}`, event]),
      [`${type} description`, description],
    ]),
    ['log', rig.worker.log()],
    ['results and errors', results],
    ['AWS parameters', parameters],
  ].map(([name, value]) => ({ name, text: readable(value).join('\n') }));
  return {
    workflowTypes: runs.map(({ type }) => type),
    placesOf: (secret: string) => places.filter(({ text }) => text.includes(secret)).map(({ name }) => name),
  };
}

test('the search sees through base64, gzip and causes', () => {
  const marker = newMarker();
  const buried = Buffer.from(JSON.stringify({ data: gzipSync(cloudConfig(marker)).toString('base64') }));
  const error = new Error('outer', { cause: new Error(buried.toString('base64url')) });
  expect(discloses([{ error }], marker)).toBe(true);
  expect(discloses([{ error }], newMarker())).toBe(false);
});

test('sealed data, s3Uri data and URL signatures are in no history, memo, log, result, error or tag', async () => {
  const [marker, planted] = [newMarker(), newMarker()];
  const cluster = rig.cluster({ additionalTags: { planted } });
  const { bootstrap: byUri } = await putSource(rig, 'good.ign', ignition(marker));
  const { bootstrap: badByUri } = await putSource(rig, 'bad.ign', `{"token": ${marker}}`);
  const create = (options) => rig.millwright.createMachine(request(cluster, { marker, ...options }));
  const strikeLaunch = (name, fault) =>
    rig.proxy.inject({ action: 'RunInstances', match: ({ params }) => Object.values(params).includes(name), fault });
  strikeLaunch('reply-lost', 'lose-reply');
  strikeLaunch('waited', { error: 'InsufficientInstanceCapacity' });
  strikeLaunch('denied', 'denied');
  strikeLaunch('over-quota', { error: 'VcpuLimitExceeded' });

  const made = await Promise.all([
    create({ name: 'reply-lost' }),
    create({ name: 'waited', store: 'cloud-init-s3' }),
    create({ name: 'expired', bootstrap: { ...byUri, ttl: '1ms' } }),
    rig.millwright.createMachines({
      cluster,
      machines: Object.keys(STORES).map((store) => machine({ store, marker, name: store })),
    }),
  ]);
  const errors = await Promise.all(
    [
      create({ name: 'denied', store: 'cloud-init-inline' }),
      create({ name: 'bad-yaml', store: 'secrets-manager', marker: `[${marker}: "` }),
      create({ name: 'bad-json', bootstrap: badByUri }),
      rig.millwright.createMachines({ cluster, machines: [machine({ marker, name: 'over-quota' })] }),
    ].map(failureOf),
  );
  expect(errors.map(({ type }) => type)).toEqual(['AccessDenied', 'InvalidRequest', 'InvalidRequest', 'QuotaExceeded']);
  await until(() => rig.proxy.count(({ action, params }) => action === 'DeleteObject' && /expired/.test(params.key)));
  const later = [
    await rig.millwright.auditCluster({ cluster }),
    await rig.millwright.completeBootstrap({ cluster, name: 'waited' }),
    await rig.millwright.deleteCluster({ cluster }),
  ];

  const { workflowTypes, placesOf } = await publicRecord([made, errors, later]);

  const signatures = new Set(
    launchesSent(rig).flatMap(({ userData }) => presignedUrlIn(userData)?.searchParams.get('X-Amz-Signature') ?? []),
  );
  expect(signatures.size).toBeGreaterThanOrEqual(6);
  expect([marker, 'X-Amz-Signature', ...signatures].flatMap(placesOf)).toEqual([]);

  // The search reached every kind of place, and the marker did reach AWS.
  expect(workflowTypes).toEqual(
    expect.arrayContaining([
      'createMachine',
      'createMachines',
      'createInBatch',
      'machineRecord',
      'expireBootstrapData',
    ]),
  );
  expect(placesOf(planted)).toEqual(expect.arrayContaining(['createMachine event 1', 'AWS parameters']));
  expect(placesOf('over-quota')).toContain('machineRecord description');
  expect(placesOf('VcpuLimitExceeded')).toEqual(expect.arrayContaining(['log', 'results and errors']));
  for (const action of ['RunInstances', 'CreateSecret', 'PutParameter']) {
    const calls = rig.proxy.calls.filter((call) => call.action === action);
    expect(discloses(calls, marker), action).toBe(true);
  }
});

test("the only plain copy of a foreign client's insecureText is the one that the client sent", async () => {
  const [single, shared, own, refused] = [newMarker(), newMarker(), newMarker(), newMarker()];
  const cluster = rig.cluster();
  const run = async (workflow, input) => (await rig.startRaw(workflow, input)).result();
  const { bootstrap, ...member } = machine({ name: 'shared', store: 'secrets-manager', marker: shared });

  const [made, batch, error] = await Promise.all([
    run('createMachine', request(cluster, { store: 'cloud-init-inline', marker: single })),
    run('createMachines', {
      cluster,
      bootstrap,
      machines: [member, machine({ name: 'own', store: 'ignition-inline', marker: own })],
    }),
    failureOf(run('createMachine', request(cluster, { name: 'bad', bootstrap: { text: `{"token": ${refused}}` } }))),
  ]);

  expect((await userDataOf(rig.aws, made.instanceId)).toString()).toBe(cloudConfig(single));
  const { placesOf } = await publicRecord([made, batch, error]);
  expect([single, shared, own, refused].map(placesOf)).toEqual([
    ['createMachine event 1'],
    ['createMachines event 1'],
    ['createMachines event 1'],
    ['createMachine event 1'],
  ]);
});

// Last, because it replaces the worker.
test('after a rotation each key held opens, and a retired one fails clearly but strands no machine', async () => {
  const cluster = rig.cluster();
  const [retired, older, newer] = [rig.sealKey, generateKey(), generateKey()];
  const idOf = (key) => parseKeys(key)[0].id;
  const clientWith = (sealKeys) => new Millwright({ client: rig.temporal, taskQueue: rig.taskQueue, sealKeys });
  const create = (key, name) => clientWith(key).createMachine(request(cluster, { name, store: 'secrets-manager' }));
  const unknownKey = {
    type: 'InvalidRequest',
    message: expect.stringContaining(
      `sealed with key ${idOf(retired)}, and this worker holds only ${idOf(newer)}, ${idOf(older)}`,
    ),
    details: { problems: [{ path: 'bootstrap.sealed' }] },
  };
  await create(retired, 'veteran');
  const launch = rig.proxy.inject({ action: 'RunInstances', fault: { after: () => rig.worker.exited } });
  const inFlight = failureOf(create(retired, 'in-flight'));
  await launch.hit;

  await rig.replaceWorker({ MILLWRIGHT_SEAL_KEYS: `${newer},${older}` });

  await Promise.all([create(older, 'older'), create(newer, 'newer')]);
  expect(await failureOf(create(retired, 'late'))).toMatchObject(unknownKey);
  const deleted = await clientWith('').deleteMachine({ cluster, name: 'veteran' });
  expect(outcomesOf(deleted)).toEqual(['instance deleted', 'secret deleted']);
  const interrupted = await inFlight;
  expect(interrupted).toMatchObject(unknownKey);
  expect(outcomesOf(interrupted.details.cleanup)).toEqual(['instance deleted', 'secret deleted']);

  expect(await rig.kinds()).toEqual(['instance', 'instance', 'secret', 'secret']);
  for (const key of [retired, older, newer]) expect(rig.worker.log()).not.toContain(key);
});
