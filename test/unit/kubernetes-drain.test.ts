import { ApiException } from '@kubernetes/client-node';
import { afterEach, beforeEach, describe, expect, test, vi } from 'vitest';
import { fateOf, hasComeBack, healthOf } from '../../kubernetes/drain-rules.js';
import { hookSetFor } from '../../kubernetes/hook-set.js';
import { changeNode, markLeaving, markOutdated, unmarkLeaving } from '../../kubernetes/node-marks.js';
import { findDetachingVolume } from '../../kubernetes/volumes.js';

vi.mock('node:timers/promises', () => import('./kubernetes-clock.js'));
beforeEach(() => void vi.useFakeTimers({ now: 0 }));
afterEach(() => void vi.useRealTimers());

const readiness = (status) => ({ conditions: [{ type: 'Ready', status }] });
const ownedBy = (kind) => ({ ownerReferences: [{ controller: true, kind, name: 'owner', uid: 'owner' }] });
const pod = (metadata = {}, spec = {}, status = {}) => ({
  metadata: { name: 'web', namespace: 'default', uid: 'web', ...metadata },
  spec,
  status: { phase: 'Running', ...readiness('True'), ...status },
});
const labelled = (value) => pod({ labels: { 'cluster.x-k8s.io/drain': value } });
const stoppingUntil = (ms) => pod({ deletionTimestamp: new Date(ms) });
const stopped = (deletionGracePeriodSeconds) =>
  pod({ deletionTimestamp: new Date(-1), deletionGracePeriodSeconds }, {}, { phase: 'Succeeded' });

test.each([
  ['True', {}, 'ready'],
  ['False', {}, 'failing'],
  ['False', { outageAt: -1000 }, 'doubtful'],
  ['Unknown', {}, 'doubtful'],
  ['Unknown', { unknownSince: -60_000 }, 'silent'],
  ['Unknown', { unknownSince: -90_000, outageAt: -1000 }, 'doubtful'],
])('a Node whose Ready is %s, after %j, is %s', (status, history, health) => {
  expect(healthOf({ status: readiness(status) }, 0, history)).toBe(health);
});

test.each([
  ['runs', 'ready', 'evict', pod()],
  ['is a mirror', 'ready', 'stay', pod({ annotations: { 'kubernetes.io/config.mirror': 'a' } })],
  ['is labelled skip', 'ready', 'stay', labelled('Skip')],
  ['is labelled wait-completed', 'ready', 'await', labelled('wait-completed')],
  ['is labelled wait-completed', 'silent', 'evict', labelled('wait-completed')],
  ['has failed', 'ready', 'finished', pod({}, {}, { phase: 'Failed' })],
  ['has stopped, and only a finalizer keeps', 'ready', 'finished', stopped(0)],
  ['has stopped, and its kubelet has yet to remove', 'ready', 'await', stopped(30)],
  ['has stopped, and its kubelet has yet to remove', 'failing', 'stuck', stopped(30)],
  ['has stopped, and its kubelet has yet to remove', 'silent', 'stuck', stopped(30)],
  ['is past its grace period', 'ready', 'await', stoppingUntil(-1)],
  ['is past its grace period', 'doubtful', 'await', stoppingUntil(-1)],
  ['is past its grace period', 'failing', 'stuck', stoppingUntil(-1)],
  ['is in its grace period', 'failing', 'await', stoppingUntil(1)],
  ['is in its grace period', 'silent', 'stuck', stoppingUntil(1)],
  ['is not Ready', 'doubtful', 'await', pod({}, {}, readiness('False'))],
  ['is not Ready', 'ready', 'evict', pod({}, {}, readiness('False'))],
])('a pod that %s, on a %s Node: %s', (_, health, fate, one) => {
  expect(fateOf(one, health, 0)).toBe(fate);
});

test.each([
  ['tolerates everything', true, {}, [{ operator: 'Exists' }]],
  ['tolerates the cordon', true, {}, [{ key: 'node.kubernetes.io/unschedulable', operator: 'Exists' }]],
  ['tolerates only NoExecute', false, {}, [{ operator: 'Exists', effect: 'NoExecute' }]],
  ['was scheduled just before the cordon', false, {}, []],
  ['is pinned there by its controller', true, ownedBy('ReplicaSet'), []],
])('a new pod that %s has come back: %s', (_, isBack, metadata, tolerations) => {
  expect(hasComeBack(pod({ uid: 'new', ...metadata }, { tolerations }), [pod(ownedBy('ReplicaSet'))])).toBe(isBack);
});

const EBS = 'kubernetes.io/csi/ebs.csi.aws.com^vol-1';
const [CSI, IN_TREE] = [{ csi: { volumeHandle: 'vol-1' } }, { awsElasticBlockStore: { volumeID: 'aws://a/vol-1' } }];
const CLAIM = { persistentVolumeClaim: { claimName: 'web-spool' } };

test.each([
  [CLAIM, CSI, EBS, undefined],
  [{ ephemeral: {} }, CSI, EBS, undefined],
  [CLAIM, IN_TREE, EBS, undefined],
  [CLAIM, IN_TREE, 'kubernetes.io/aws-ebs/aws://a/vol-1', undefined],
  [IN_TREE, undefined, EBS, undefined],
  [CLAIM, CSI, `${EBS}0`, `${EBS}0`],
  [{ persistentVolumeClaim: { claimName: 'gone' } }, CSI, EBS, EBS],
])('a pod stays with %j on %j, and %s is attached: waits for %s', async (volume, spec, name, awaited) => {
  const core = {
    readNamespacedPersistentVolumeClaim: ({ name }) =>
      name === 'web-spool'
        ? Promise.resolve({ spec: { volumeName: 'pv' } })
        : Promise.reject(new ApiException(404, '', '', {})),
    readPersistentVolume: () => Promise.resolve({ spec }),
  };
  const staying = pod({}, { volumes: [{ name: 'spool', ...volume }] });
  expect(await findDetachingVolume({ core }, { status: { volumesAttached: [{ name }] } }, [staying])).toBe(awaited);
});

function merge(target, patch) {
  for (const [key, value] of Object.entries(patch ?? {})) {
    if (value === null) delete target[key];
    else if (value?.constructor === Object) merge((target[key] ??= {}), value);
    else if (value !== undefined) target[key] = value;
  }
  return target;
}

/** One Node with its pods. `at` gives what the API shows at each second. */
function standIn(pods, at = (_second) => ({})) {
  const node = { metadata: { name: 'n' }, spec: { providerID: 'aws:///a/i-1' } };
  const now = () => ({ ready: 'True', volumesAttached: [], ...at(Date.now() / 1000) });
  const read = () =>
    structuredClone({ ...node, status: { ...readiness(now().ready), volumesAttached: now().volumesAttached } });
  const remove = (name, isRefused, code) => {
    if (isRefused) return Promise.reject(new ApiException(code, '', '{}', {}));
    pods = pods.filter(({ metadata }) => metadata.name !== name);
    stopped[name] ??= Date.now() / 1000;
    return Promise.resolve();
  };
  /** The second at which each pod was told to stop. */
  const stopped = {};
  const api = {
    listNodes() {
      if (now().hangs) return new Promise(() => undefined);
      return now().isCut ? Promise.reject(new Error('reset')) : Promise.resolve([read()]);
    },
    apps: { readNamespacedDaemonSet: vi.fn(() => Promise.resolve({})) },
    core: {
      patchNode: ({ body }) => Promise.resolve(merge(node, body) && read()),
      readNamespacedConfigMap: () => Promise.resolve({}),
      listPodForAllNamespaces: () => Promise.resolve({ items: [...pods] }),
      createNamespacedPodEviction: ({ name }) => remove(name, now().isRefusing, 429),
      deleteNamespacedPod: ({ name }) => remove(name, now().mayNotDelete, 403),
    },
  };
  const machine = { name: 'm', instanceId: 'i-1', state: 'running', addresses: [] };
  const lines = [];
  const machines = () => Promise.resolve([{ ...machine, state: now().state ?? 'running' }]);
  const hooks = hookSetFor({ api, machines, log: (line) => lines.push(line) });

  /** Gives the second at which the hook ends, or `never` if it still waits at `limit`. */
  function call(hook, more = {}, { limit = 600, others = [] } = {}) {
    const stop = new AbortController();
    const report = () => Date.now() >= limit * 1000 && stop.abort('never');
    return hooks[hook]({ machines: [{ ...machine, ...more }, ...others] }, { report, signal: stop.signal }).then(
      () => Date.now() / 1000,
      (error) => error.message ?? error,
    );
  }
  async function endOfDrain(more = {}, limit = 600) {
    const end = call('beforeDelete', more, { limit });
    await vi.runAllTimersAsync();
    return end;
  }
  return { api, node, stopped, lines, call, endOfDrain };
}

describe('a drain', () => {
  const outage = (second) => ({
    isCut: second > 5 && second < 85,
    ready: second > 50 && second < 100 ? 'Unknown' : 'True',
  });
  const attached = { volumesAttached: [{ name: EBS }] };

  test.each([
    ['a budget refuses through an outage', [pod()], (second) => ({ ...outage(second), isRefusing: true }), 'never'],
    ['a pod stops slowly through an outage', [stoppingUntil(1)], outage, 'never'],
    ['a volume stays through an outage', [], (second) => ({ ...outage(second), ...attached }), 'never'],
    ['a budget refuses on a silent Node', [pod()], () => ({ ready: 'Unknown', isRefusing: true }), 'never'],
    ['a pod and a volume are on a silent Node', [stoppingUntil(1)], () => ({ ready: 'Unknown', ...attached }), 45],
    [
      'a budget refuses, and the instance ends',
      [pod()],
      (second) => ({ isRefusing: true, ...(second >= 100 && { ready: 'Unknown', state: 'terminated' }) }),
      101,
    ],
  ])('when %s', async (_, pods, at, end) => {
    expect(await standIn(pods, at).endOfDrain()).toBe(end);
  });

  test('gives up on pods and then on volumes after their timeouts, which outlast a retry of the hook', async () => {
    const { endOfDrain } = standIn([pod()], () => ({ isRefusing: true, ...attached }));
    const timeouts = { nodeDrain: '1m', volumeDetach: '30s' };
    expect(await endOfDrain({ timeouts }, 40)).toBe('never');
    expect(await endOfDrain({ timeouts }, 70)).toBe('never');
    expect(await endOfDrain({ timeouts })).toBe(90);
  });

  test('reads a DaemonSet once', async () => {
    const daemons = ['a', 'b'].map((name) => pod({ name, uid: name, ...ownedBy('DaemonSet') }));
    const { api, endOfDrain } = standIn([...daemons, pod()], (second) => ({ isRefusing: second < 5 }));
    expect(await endOfDrain()).toBe(6);
    expect(api.apps.readNamespacedDaemonSet).toHaveBeenCalledOnce();
  });
});

describe('a drain with a deadline', () => {
  const doomed = { reason: 'interrupted', deadline: new Date(120_000).toISOString() };
  const refusing = () => ({ isRefusing: true });
  const withGrace = (name, seconds) => pod({ name, uid: name }, { terminationGracePeriodSeconds: seconds });

  test('lets a budget hold each pod until its grace period is all but due', async () => {
    const { endOfDrain, stopped } = standIn([withGrace('a', 600), withGrace('b', 60), pod()], refusing);
    expect(await endOfDrain(doomed)).toBe(81);
    expect(stopped).toEqual({ a: 0, b: 50, web: 80 });
  });

  test('leaves a wait-completed pod for as long, and a pod that is to stay for good', async () => {
    const skipped = pod({ ...labelled('skip').metadata, name: 'skipped', uid: 'skipped' });
    const { endOfDrain, stopped } = standIn([labelled('wait-completed'), skipped]);
    await endOfDrain(doomed);
    expect(stopped).toEqual({ web: 80 });
  });

  test('deletes no pod that it can evict', async () => {
    const { endOfDrain, lines } = standIn([withGrace('a', 600)]);
    expect(await endOfDrain(doomed)).toBe(1);
    expect(lines).toEqual([expect.stringMatching(/^Evicted pod default\/a/)]);
  });

  test('goes on evicting if it may not delete, and says so once', async () => {
    const at = (second) => ({ mayNotDelete: true, isRefusing: second < 100 });
    const { endOfDrain, stopped, lines } = standIn([withGrace('a', 60), pod()], at);
    expect(await endOfDrain(doomed)).toBe(101);
    expect(stopped).toEqual({ a: 100, web: 100 });
    expect(lines.filter((line) => line.includes('may not delete'))).toHaveLength(1);
  });

  test.each([
    ['a pod never stops', [stoppingUntil(1)], {}, 118],
    ['a volume never detaches', [], { volumesAttached: [{ name: EBS }] }, 118],
    ['the API is cut off', [], { isCut: true }, 120],
    ['the API hangs', [], { hangs: true }, 120],
  ])('returns in time when %s', async (_, pods, shown, end) => {
    expect(await standIn(pods, () => shown).endOfDrain(doomed)).toBe(end);
  });

  test('still cordons and stops pods when the deadline has passed', async () => {
    const { endOfDrain, stopped, node } = standIn([pod()], refusing);
    vi.setSystemTime(200_000);
    expect(await endOfDrain(doomed)).toBe(200);
    expect([stopped, node.spec.unschedulable]).toEqual([{ web: 200 }, true]);
  });

  test('outlasts the afterKeep of an earlier drain, and shares its work with a second call', async () => {
    const { call, stopped, node } = standIn([pod()], refusing);
    const ends = [];
    for (const [hook, more] of [['beforeDelete'], ['beforeDelete', doomed], ['afterKeep'], ['beforeDelete', doomed]]) {
      ends.push(call(hook, more));
      await vi.advanceTimersByTimeAsync(0);
      expect(node.spec.unschedulable).toBe(true);
      await vi.advanceTimersByTimeAsync(5000);
    }
    await vi.runAllTimersAsync();
    const [earlier, first, , second] = await Promise.all(ends);
    expect([earlier, stopped]).toEqual([expect.stringContaining('called off'), { web: 80 }]);
    expect(Math.max(first, second)).toBe(81);
    await call('afterKeep');
    expect(node.spec.unschedulable).toBe(true);
  });

  test('of another machine in the call neither lifts a budget nor keeps a cordon', async () => {
    const { call, stopped, node } = standIn([pod()], refusing);
    const other = { name: 'other', instanceId: 'i-2', state: 'running', addresses: [], ...doomed };
    void call('beforeDelete', {}, { others: [other] });
    await vi.advanceTimersByTimeAsync(300_000);
    expect([stopped, node.spec.unschedulable]).toEqual([{}, true]);
    await call('afterKeep');
    await vi.runAllTimersAsync();
    expect(node.spec.unschedulable).toBeUndefined();
  });
});

describe('a Node that stays', () => {
  const EXCLUDE = 'node.kubernetes.io/exclude-from-external-load-balancers';

  test.each([
    [{}, {}],
    [{ [EXCLUDE]: '' }, {}],
    [{}, { unschedulable: true }],
  ])('is as it was found, with the labels %j and the spec %j', (labels, spec) => {
    const found = { metadata: { annotations: {}, labels }, spec };
    const node = structuredClone(found);
    const apply = ({ spec, ...metadata }) => merge(node, { metadata, spec });
    expect(apply(markLeaving(node))).toMatchObject({
      metadata: { labels: { [EXCLUDE]: expect.any(String) } },
      spec: { unschedulable: true },
    });
    expect(apply(unmarkLeaving(node))).toEqual(found);
  });

  test('keeps a taint that someone adds while the adapter adds its own', async () => {
    const latest = { metadata: { resourceVersion: '2' }, spec: { taints: [{ key: 'theirs' }] } };
    const core = {
      readNode: () => Promise.resolve(latest),
      patchNode: ({ body }) =>
        (body.metadata.resourceVersion ?? '2') === '2'
          ? Promise.resolve(merge(latest, body))
          : Promise.reject(new ApiException(409, '', '', {})),
    };
    await changeNode({ core }, { metadata: { resourceVersion: '1' } }, markOutdated);
    expect(latest.spec.taints.map(({ key }) => key)).toEqual(['theirs', 'millwright/outdated']);
  });
});
