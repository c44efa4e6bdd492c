import { execFileSync } from 'node:child_process';
import { existsSync, readFileSync } from 'node:fs';
import { setTimeout as sleep } from 'node:timers/promises';
import { startMoto } from '../../testing/servers/moto.js';
import { startTemporal } from '../../testing/servers/temporal.js';
import { ensureTools } from '../../testing/servers/tools.js';
import { type Rig, startRig } from '../support/rig.js';
import { buildRelease, RELEASES } from '../upgrade/release.js';

/** An empty setting takes its default, so these undo the short delays that tests use. */
const AS_IN_PRODUCTION = Object.fromEntries(
  ['RATE_LIMITS', 'LAG_WINDOW', 'IAM_WAIT', 'POLL_INTERVAL', 'HEARTBEAT_INTERVAL'].map((name) => [
    `MILLWRIGHT_${name}`,
    '',
  ]),
);

export interface Measurement {
  seconds: number;
  calls: number;
  throttled: number;
  /** Time spent waiting for moto, which answers one call at a time. */
  emulatorSeconds: number;
  /** By process. Linux only. */
  cpuSeconds: Record<string, number>;
  /** What Temporal Cloud would meter, by type. */
  actions: Record<string, number>;
}

export interface Stage extends Rig {
  measure(work: () => Promise<unknown>): Promise<Measurement>;
  /** The worker's peak. Linux only. */
  workerMegabytes(): number;
}

/** Runs `work` on servers of its own, so that no figure depends on what ran before. `isRelease` runs release 0.3.0. */
export async function onFreshStage<T>({ settings = {}, isRelease = false }, work: (stage: Stage) => Promise<T>) {
  const release = isRelease ? await buildRelease(RELEASES['0.3.0']) : undefined;
  const tools = await ensureTools({ log: console.log });
  const [temporal, moto] = await Promise.all([startTemporal(tools), startMoto(tools)]);
  const servers = { temporalAddress: temporal.address, motoEndpoint: moto.endpoint };
  const rig = await startRig(servers, { ...AS_IN_PRODUCTION, ...settings }, { command: release?.command });
  const millwright = release ? await clientOf(release, rig) : rig.millwright;
  const pids = { worker: rig.worker.pid, temporal: temporal.pid, moto: moto.pid, proxy: process.pid };

  async function measure(measured: () => Promise<unknown>): Promise<Measurement> {
    const actionsBefore = await actionsAt(temporal.metricsUrl);
    const before = Object.values(pids).map(cpuSecondsOf);
    const firstCall = rig.proxy.calls.length;
    const startedAt = performance.now();
    await measured();
    const seconds = (performance.now() - startedAt) / 1000;
    const calls = rig.proxy.calls.slice(firstCall);
    return {
      seconds,
      calls: calls.length,
      throttled: calls.filter(({ code }) => code === 'RequestLimitExceeded').length,
      emulatorSeconds: calls.reduce((sum, { upstreamMs }) => sum + upstreamMs, 0) / 1000,
      cpuSeconds: Object.fromEntries(
        Object.entries(pids).map(([name, pid], index) => [name, cpuSecondsOf(pid) - before[index]]),
      ),
      actions: difference(await actionsAt(temporal.metricsUrl), actionsBefore),
    };
  }

  const workerMegabytes = () => Number(/VmHWM:\s+(\d+)/.exec(procFile(pids.worker, 'status'))?.[1]) / 1024;
  try {
    return await work(Object.assign(rig, { millwright, measure, workerMegabytes }));
  } finally {
    if (release) await millwright.close();
    await rig.stop();
    await Promise.all([temporal.kill(), moto.stop()]);
  }
}

/** A release's worker refuses the fields that today's client adds. */
async function clientOf({ library }, { settings, taskQueue, sealKey }: Rig) {
  const { Millwright } = await import(library);
  return Millwright.connect({ connection: { address: settings.TEMPORAL_ADDRESS }, taskQueue, sealKeys: sealKey });
}

/** The server publishes its counters once a second. */
const METRICS_LAG_MS = 1500;

export async function actionsAt(metricsUrl: string): Promise<Record<string, number>> {
  await sleep(METRICS_LAG_MS);
  const metrics = await (await fetch(metricsUrl)).text();
  const actions = {};
  for (const [, labels, count] of metrics.matchAll(/^action\{(.*\bnamespace="default".*)\} (\S+)$/gm)) {
    const [, type] = /action_type="(.*?)"/.exec(labels);
    actions[type] = (actions[type] ?? 0) + Number(count);
  }
  return actions;
}

const difference = (after: Record<string, number>, before: Record<string, number>) =>
  Object.fromEntries(Object.entries(after).map(([type, count]) => [type, count - (before[type] ?? 0)]));

const TICKS_A_SECOND = Number(execFileSync('getconf', ['CLK_TCK']));

function procFile(pid: number, name: string): string {
  const path = `/proc/${pid}/${name}`;
  return existsSync(path) ? readFileSync(path, 'utf8') : '';
}

function cpuSecondsOf(pid: number): number {
  const [user, system] = procFile(pid, 'stat').split(') ').at(-1).split(' ').slice(11);
  return (Number(user) + Number(system)) / TICKS_A_SECOND;
}
