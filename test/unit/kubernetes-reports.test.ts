import { afterEach, beforeEach, describe, expect, onTestFinished, test, vi } from 'vitest';
import { NotYet, persist } from '../../kubernetes/adapter.js';
import { serveKubernetesHooks } from '../../kubernetes/index.js';
import { nodeLister } from '../../kubernetes/node-list.js';
import { readView } from '../../kubernetes/view.js';

const api = vi.hoisted(() => ({ server: 'https://api' }));
vi.mock('node:timers/promises', () => import('./kubernetes-clock.js'));
vi.mock('../../kubernetes/api.js', async (original) => ({ ...(await original()), connect: () => api }));
vi.mock('../../kubernetes/preflight.js', () => ({ checkAccess: () => Promise.resolve('all') }));
beforeEach(() => void vi.useFakeTimers({ now: 0 }));
afterEach(() => void vi.useRealTimers());

const pass = (seconds) => vi.advanceTimersByTimeAsync(seconds * 1000);

describe('an adapter that is served', () => {
  const NOT_READY = ['Unknown', 'False'].map((status) => ({ type: 'Ready', status }));
  const DEADLOCK = { type: 'KernelDeadlock', status: 'True' };

  /** `world.nodes` has the conditions of each instance's Node. `workflows` are all that the adapter has started. */
  function standIn(given = {}) {
    const world = { nodes: { 'i-1': { Ready: 'True' }, 'i-2': { Ready: 'True' } }, wanted: NOT_READY, ...given };
    const asNode = ([id, conditions]) => ({
      metadata: { uid: id, resourceVersion: String(Date.now()) },
      spec: { providerID: `aws:///a/${id}` },
      status: {
        conditions: Object.entries(conditions).map(([type, status]) => ({
          type,
          status,
          lastHeartbeatTime: new Date(),
        })),
      },
    });
    api.listNodes = () =>
      world.isCut
        ? Promise.reject(new Error(`reset ${Date.now()}`))
        : Promise.resolve(Object.entries(world.nodes).map(asNode));
    const [workflows, lines] = [[], []];
    const machines = ['i-1', 'i-2'].map((instanceId) => ({
      instanceId,
      role: 'node',
      state: 'running',
      addresses: [],
    }));
    const hookServer = { close: vi.fn(() => Promise.resolve()) };
    const millwright = {
      taskQueue: 'millwright',
      serveHooks: ({ taskQueue, onError }) => Object.assign(hookServer, { hooks: { taskQueue }, onError }),
      listMachines: () => Promise.resolve(workflows.push('list') && { machines }),
      reportNodes(request) {
        workflows.push(request);
        return world.reply?.() ?? Promise.resolve({ conditions: world.wanted });
      },
    };
    const sealKeys = Buffer.alloc(32).toString('base64url');
    const options = { cluster: { name: 'c', region: 'r' }, sealKeys, log: (line) => lines.push(line) };
    const serving = serveKubernetesHooks(millwright, options);
    onTestFinished(async () => (await serving).close());
    const reports = () => workflows.splice(0).filter((one) => one !== 'list');
    return { world, workflows, reports, lines, serving, hookServer };
  }

  test('has reported, with its task queue, when it returns', async () => {
    const { serving, reports } = standIn({ nodes: { 'i-1': { Ready: 'True' } } });
    const { taskQueue } = (await serving).hooks;
    expect(reports()).toEqual([{ cluster: { name: 'c', region: 'r' }, taskQueue, conditions: [], missing: ['i-2'] }]);
  });

  test.each([[{}], [{ isCut: true }]])('starts no workflow for an hour while nothing changes: %j', async (given) => {
    const { serving, reports, workflows } = standIn(given);
    await serving;
    reports();
    await pass(3599);
    expect(workflows).toEqual([]);
    await pass(16);
    expect(reports()).toHaveLength(1);
  });

  test('reports each change within 15 s', async () => {
    const { serving, reports, world } = standIn();
    await serving;
    reports();
    for (const [change, report] of [
      [() => (world.nodes['i-2'].Ready = 'Unknown'), { conditions: [{ instanceId: 'i-2', status: 'Unknown' }] }],
      [() => (world.isCut = true), { problem: expect.stringContaining('cannot be reached') }],
      [() => (world.isCut = false), { conditions: [{ instanceId: 'i-2' }] }],
      [() => delete world.nodes['i-2'], { conditions: [], missing: ['i-2'] }],
    ]) {
      change();
      await pass(15);
      expect(reports()).toMatchObject([report]);
    }
  });

  test('reports again when other conditions are wanted', async () => {
    const nodes = { 'i-1': { Ready: 'True', KernelDeadlock: 'True' }, 'i-2': { Ready: 'False' } };
    const { serving, reports } = standIn({ nodes, wanted: [DEADLOCK] });
    await serving;
    expect(reports().at(-1).conditions).toEqual([{ instanceId: 'i-1', ...DEADLOCK }]);
  });

  test('reports again after it could not serve, since the engine may have dropped its report', async () => {
    const { serving, reports, hookServer } = standIn();
    await serving;
    reports();
    hookServer.onError(new Error('Temporal is restarting'));
    await pass(60);
    expect(reports()).toHaveLength(1);
  });

  test('serves though reports fail, says so once, and tries again', async () => {
    const { serving, reports, lines, world } = standIn({ reply: () => Promise.reject(new Error('no server')) });
    await serving;
    await pass(60);
    expect(lines.filter((line) => line.includes('no server'))).toHaveLength(1);
    reports();
    world.reply = undefined;
    await pass(60);
    expect(reports()).toHaveLength(1);
  });

  test('serves though a report gets no answer, and sends no other meanwhile', async () => {
    const { serving, reports, world } = standIn({ reply: () => new Promise(() => undefined) });
    await pass(30);
    await serving;
    world.isCut = true;
    await pass(60);
    expect(reports()).toHaveLength(1);
  });

  test('stops reporting when the client closes the hook server that it made', async () => {
    const { serving, reports, workflows, world, hookServer } = standIn();
    const { close } = hookServer;
    await serving;
    reports();
    await hookServer.close();
    world.isCut = true;
    await pass(7200);
    expect(workflows).toEqual([]);
    expect(close).toHaveBeenCalledOnce();
  });
});

describe('hooks that wait', () => {
  function standIn(count) {
    const listedAt = [];
    const listNode = () => Promise.resolve(listedAt.push(Date.now() / 1000) && { items: Array(count).fill({}) });
    const access = { api: { listNodes: nodeLister({ listNode }) }, report: () => undefined };
    /** Returns the seconds at which the hook gets its views. */
    function startHook() {
      const [adapter, views] = [{ ...access, signal: new AbortController().signal }, []];
      void persist(adapter, async () => {
        await readView(adapter, []);
        views.push(Date.now() / 1000);
        throw new NotYet('no Node yet');
      });
      return views;
    }
    return { listedAt, startHook };
  }

  test.each([
    [10, 61],
    [1000, 13],
  ])('list %i Nodes %i times in a minute', async (count, listings) => {
    const { listedAt, startHook } = standIn(count);
    for (let hooks = 0; hooks < 5; hooks++) startHook();
    await pass(60.5);
    expect(listedAt).toHaveLength(listings);
  });

  test('do not hold up a new hook, which gets a listing of its own', async () => {
    const { listedAt, startHook } = standIn(1000);
    startHook();
    await pass(7);
    const views = startHook();
    await pass(0.6);
    expect(listedAt.map(Math.round)).toEqual([0, 5, 7]);
    expect(views.map(Math.round)).toEqual([7]);
  });
});
