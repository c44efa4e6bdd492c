import assert from 'node:assert/strict';
import { liveOf, peakOf } from '../support/fleets.js';
import { launchesOf } from '../support/outcomes.js';
import type { Rig } from '../support/rig.js';

// These go over the emulator's whole log, so they hold at every moment, and not just when someone looked.

export function checkNeverMoreThan(rig: Rig, cluster, most: number): void {
  const peak = peakOf(rig, cluster);
  assert.ok(peak <= most, `overshoot: ${peak} instances at one moment, where ${most} is the most allowed`);
}

const TAKES_AWAY = ['TerminateInstances', 'StopInstances', 'DeregisterTargets'];

/**
 * Begins to watch the cluster's ready instances: those that run, have passed their status checks and are healthy in every
 * one of `groups`. What is live now counts as ready. The function that it returns fails if there were ever too few.
 */
export function watchReady(rig: Rig, cluster, groups: string[]) {
  const { proxy } = rig;
  const { pendingMs, initializingMs, targetInitialMs } = proxy.behaviour;
  const atStart = new Set(liveOf(rig, cluster).map(({ instanceId }) => instanceId));
  const [startedAt, firstCall] = [Date.now(), proxy.calls.length];

  function readyAfter(calls) {
    const now = calls.at(-1).at;
    return launchesOf(rig, cluster).filter(({ instanceId, launchedAt }) => {
      const own = calls.filter(({ params }) => Object.values(params).includes(instanceId));
      if (own.some(({ action }) => TAKES_AWAY.includes(action))) return false;
      if (atStart.has(instanceId)) return true;
      const joined = own.filter(({ action, at }) => action === 'RegisterTargets' && at + targetInitialMs <= now);
      const isUp = launchedAt >= startedAt && launchedAt + Math.max(pendingMs, initializingMs) <= now;
      return isUp && groups.every((arn) => joined.some(({ params }) => params.TargetGroupArn === arn));
    });
  }

  return function checkNeverFewerThan(fewest: number): void {
    const applied = proxy.calls.slice(firstCall).filter(({ write, status }) => write && status < 300);
    for (const [index, { action, at }] of applied.entries()) {
      if (!TAKES_AWAY.includes(action)) continue;
      const { length } = readyAfter(applied.slice(0, index + 1));
      const when = `${action}, ${at - startedAt} ms in`;
      assert.ok(
        length >= fewest,
        `capacity fell: ${length} ready after ${when}, where ${fewest} is the fewest allowed`,
      );
    }
  };
}
