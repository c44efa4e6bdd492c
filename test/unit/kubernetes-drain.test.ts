import { ApiException } from '@kubernetes/client-node';
import { afterEach, beforeEach, describe, expect, test, vi } from 'vitest';
import { fateOf, hasComeBack, healthOf } from '../../kubernetes/drain-rules.js';
import { drain } from '../../kubernetes/drain.js';
import { changeNode, markLeaving, markOutdated, unmarkLeaving } from '../../kubernetes/node-marks.js';
import { findDetachingVolume } from '../../kubernetes/volumes.js';

// A pause between rounds moves the clock, and takes no time.
vi.mock('node:timers/promises', () => ({
  setTimeout: (ms) => Promise.resolve(vi.setSystemTime(Date.now() + ms)),
}));
beforeEach(() => void vi.useFakeTimers({ toFake: ['Date'], now: 0 }));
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
  ['has ended', 'ready', 'finished', pod({ deletionTimestamp: new Date(-1) }, {}, { phase: 'Succeeded' })],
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
  const api = {
    listNodes: () => (now().isCut ? Promise.reject(new Error('reset')) : Promise.resolve([read()])),
    apps: { readNamespacedDaemonSet: vi.fn(() => Promise.resolve({})) },
    core: {
      patchNode: ({ body }) => Promise.resolve(merge(node, body) && read()),
      readNamespacedConfigMap: () => Promise.resolve({}),
      listPodForAllNamespaces: () => Promise.resolve({ items: [...pods] }),
      createNamespacedPodEviction: ({ name }) =>
        now().isRefusing
          ? Promise.reject(new ApiException(429, '', '{}', {}))
          : Promise.resolve((pods = pods.filter(({ metadata }) => metadata.name !== name))),
    },
  };
  const machine = { name: 'm', instanceId: 'i-1', state: 'running', addresses: [] };
  /** The second at which the drain ends, or `never` if it still waits at `limit`. */
  async function endOfDrain(more = {}, limit = 600) {
    const stop = new AbortController();
    const report = () => Date.now() >= limit * 1000 && stop.abort('never');
    const machines = () => Promise.resolve([{ ...machine, state: now().state ?? 'running' }]);
    return drain({ api, machines, report, signal: stop.signal, log: () => undefined }, [{ ...machine, ...more }]).then(
      () => Date.now() / 1000,
      (error) => error,
    );
  }
  return { api, node, endOfDrain };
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
