import { setTimeout as sleep } from 'node:timers/promises';
import { type NodeReport, NOT_READY } from '../contract/schemas/health.js';
import type { ResultOf } from '../contract/schemas/results.js';
import type { Access } from './adapter.js';
import { describeError } from './api.js';
import { judgeNodes, type NodeListing, readNodes } from './health.js';
import { addressesOf, lacksNetworkPlugin } from './nodes.js';

// Tells the engine of the Nodes' health. A report costs workflows, so a look that finds no change asks the engine nothing.

const LOOK_EVERY_MS = 15_000;
const REPORT_EVERY_MS = 60 * 60_000;

/** A report waits for as long as no worker runs, and a command should not. */
const FIRST_REPORT_MS = 30_000;

export interface Reporter extends Access {
  send: (report: NodeReport) => Promise<ResultOf<'reportNodes'>>;
  /** When the hooks last could not be served. The engine drops a report while nobody serves its task queue. */
  lapsedAt: () => number;
  signal: AbortSignal;
}

/** Returns after the first report, and goes on until the signal aborts. Reports go one at a time, so none overtakes another. */
export async function keepReportingNodes({ api, machines, send, lapsedAt, log, signal }: Reporter): Promise<void> {
  let wanted = NOT_READY;
  let reported: { summary: string; at: number } | undefined;
  let isFailing = false;

  async function report(): Promise<void> {
    // The engine may have a report whose reply is lost, so after a failure the next look reports whatever it finds.
    reported = undefined;
    const listed = await machines();
    const nodes = await readNodes(api);
    const used = wanted;
    wanted = (await send(judgeNodes(nodes, listed, used))).conditions;
    if (inWords(wanted) !== inWords(used)) wanted = (await send(judgeNodes(nodes, listed, wanted))).conditions;
    reported = { summary: summaryOf(nodes), at: Date.now() };
  }

  async function look(): Promise<void> {
    try {
      const { summary, at = -Infinity } = reported ?? {};
      const isStale = at <= Math.max(lapsedAt(), Date.now() - REPORT_EVERY_MS);
      if (isStale || summary !== summaryOf(await readNodes(api))) await report();
      isFailing = false;
    } catch (error) {
      if (!isFailing && !signal.aborted) log(`The Nodes' health cannot be reported just now: ${describeError(error)}`);
      isFailing = true;
    }
  }

  async function keepLooking(): Promise<void> {
    while (await sleep(LOOK_EVERY_MS, true, { signal }).catch(() => false)) await look();
  }

  const first = look();
  void first.then(keepLooking);
  await Promise.race([first, sleep(FIRST_REPORT_MS, undefined, { ref: false })]);
}

function inWords(conditions: { type: string; status: string }[] = []): string {
  return conditions
    .map(({ type, status }) => `${type}=${status}`)
    .sort()
    .join();
}

/** All of a listing that a report depends on. It leaves out the heartbeats. */
function summaryOf(nodes: NodeListing): string {
  if ('problem' in nodes) return nodes.problem;
  return JSON.stringify(
    nodes.map((node) => [
      node.metadata?.uid,
      node.spec?.providerID,
      addressesOf(node),
      inWords(node.status?.conditions),
      lacksNetworkPlugin(node),
    ]),
  );
}
