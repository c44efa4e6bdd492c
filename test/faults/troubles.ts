import { setTimeout as sleep } from 'node:timers/promises';
import pLimit from 'p-limit';
import { liveOf } from '../support/fleets.js';
import type { Story } from './change-model.js';
import { HEAL_AFTER_MS } from './change-script.js';
import type { Ailment } from './watch-model.js';

/** Several of the watch's polls, so that a busy machine still drains in time. */
const NOTICE_MS = 15_000;

const DAY_MS = 86_400_000;

const EVENTS = {
  retirement: { code: 'instance-retirement' },
  stop: { code: 'instance-stop' },
  reboot: { code: 'system-reboot' },
  canceled: { code: 'instance-retirement', description: '[Canceled] The instance is on degraded hardware' },
};

/** The steps of a script that come from outside Millwright. Each notes in the story what it has made wrong, and when. */
export function troublesOf({ rig, cluster, lostAt, ailments, pauses }: Story, client) {
  function victimOf(which: string) {
    const running = liveOf(rig, cluster).filter(({ state }) => state === 'running');
    return which === 'newest' ? running.at(-1) : running.find(({ tags }) => tags.Name === which);
  }

  const notReady = new Set<string>();
  const clocks = new Map<string, Ailment>();
  const inTurn = pLimit(1);
  let outages = 0;

  /** The engine's clock for a Node starts no earlier than the model's, and stops no later. */
  async function reportNodes() {
    const ids = outages > 0 ? [] : [...notReady];
    for (const instanceId of ids.filter((id) => !clocks.has(id))) {
      clocks.set(instanceId, { instanceId, from: Date.now() + HEAL_AFTER_MS });
      ailments.push(clocks.get(instanceId));
    }
    const conditions = ids.map((instanceId) => ({ instanceId, type: 'Ready', status: 'False' }));
    await client.reportNodes({ cluster, ...(outages > 0 ? { problem: 'the API is down' } : { conditions }) });
    for (const id of [...clocks.keys()].filter((each) => !ids.includes(each))) {
      clocks.get(id).until = Date.now();
      clocks.delete(id);
    }
  }

  async function reportAfter(change: () => unknown) {
    change();
    await inTurn(reportNodes);
  }

  return {
    async lose({ which, state }) {
      const { instanceId } = victimOf(which) ?? {};
      if (!instanceId) return;
      ailments.push({ instanceId, from: Date.now() });
      await rig.faults.interrupt(instanceId, { state });
      lostAt.set(instanceId, Date.now());
    },
    async 'no capacity'({ forMs }) {
      rig.faults.noCapacity();
      await sleep(forMs);
      rig.proxy.configure({ capacity: [] });
    },
    denial: ({ action }) => rig.proxy.inject({ action, fault: 'denied' }),

    /** EC2 warns only of a spot instance's end. For another, somebody's queue does. */
    async notice({ which }) {
      const { instanceId, market } = victimOf(which) ?? {};
      if (!instanceId) return;
      const deadline = Date.now() + NOTICE_MS;
      ailments.push({ instanceId, from: Date.now(), deadline });
      await (market === 'spot'
        ? rig.proxy.interrupt(instanceId, { noticeMs: NOTICE_MS })
        : client.reportDisruption({
            cluster,
            instanceId,
            reason: 'doomed',
            deadline: new Date(deadline).toISOString(),
          }));
      await sleep(deadline - Date.now());
      if (!liveOf(rig, cluster).some((each) => each.instanceId === instanceId)) return;
      await rig.faults.interrupt(instanceId);
      lostAt.set(instanceId, Date.now());
    },
    event({ which, event }) {
      const { instanceId } = victimOf(which) ?? {};
      if (!instanceId || ailments.some((each) => each.instanceId === instanceId)) return;
      if (['retirement', 'stop'].includes(event)) ailments.push({ instanceId, from: Date.now() });
      rig.proxy.setCondition(instanceId, { events: [{ ...EVENTS[event], notBefore: new Date(Date.now() + DAY_MS) }] });
    },
    /** With no `forMs`, the Node never recovers. */
    async 'not Ready'({ which, forMs }) {
      const { instanceId } = victimOf(which) ?? {};
      if (!instanceId || notReady.has(instanceId)) return;
      await reportAfter(() => notReady.add(instanceId));
      if (forMs) await sleep(forMs).then(() => reportAfter(() => notReady.delete(instanceId)));
    },
    async 'API outage'({ forMs }) {
      await reportAfter(() => outages++);
      await sleep(forMs);
      await reportAfter(() => outages--);
    },
    async pause({ forMs }) {
      await client.pauseCluster({ cluster });
      const from = Date.now();
      await sleep(forMs);
      pauses.push({ from, until: Date.now() });
      await client.resumeCluster({ cluster });
    },
  };
}
