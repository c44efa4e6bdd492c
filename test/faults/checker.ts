import assert from 'node:assert/strict';
import { gunzipSync } from 'node:zlib';
import { FAILURE_TYPES } from '../../contract/core/failures.js';
import { liveOf } from '../support/fleets.js';
import { launchesOf } from '../support/outcomes.js';
import type { Rig } from '../support/rig.js';
import { isHookOn } from './hooks.js';

// These read the emulator's state. An engine's report is only ever the claim that is being checked.

export interface Ending {
  /** `success`, `Canceled` or a failure type. */
  type: string;
  value?: unknown;
  details?: unknown;
  report?: { resources: { kind: string; id: string; outcome: string }[] };
  message?: string;
}

const LONGEST_STEP_MS = 120_000;

/** Fails unless the operation ends, and in one of the ways that the contract has. */
export async function endingOf(operation): Promise<Ending> {
  let timer;
  const late = new Promise((resolve) => (timer = setTimeout(resolve, LONGEST_STEP_MS, { type: 'no end' })));
  const ended = operation.result().then(
    (value) => ({ type: 'success', value, report: value.resources && value }),
    ({ type, message, details }) => ({ type, message, details, report: details?.cleanup }),
  );
  const ending = await Promise.race([ended, late]).finally(() => clearTimeout(timer));
  const story = `${operation.workflowId}: ${ending.type}, ${ending.message}`;
  assert.ok(['success', 'Canceled', ...FAILURE_TYPES].includes(ending.type), story);
  return ending;
}

export function checkNoTwins(rig: Rig, cluster): void {
  // A pool's members share a name, and a bystander gets its tags after its launch.
  const launches = launchesOf(rig, cluster).filter(({ launchTags }) => launchTags['millwright/machine']);
  for (const [index, later] of launches.entries()) {
    const twin = launches
      .slice(0, index)
      .find(({ tags, terminatedAt = Infinity }) => tags.Name === later.tags.Name && terminatedAt > later.launchedAt);
    assert.ok(!twin, `twin instances: ${later.instanceId} was launched while ${twin?.instanceId} was live`);
  }
}

/** A cluster's bucket outlives its machines, so only a step that removes it answers for it. */
export async function checkNothingUnnamed(rig: Rig, ending: Ending, { withBucket = false } = {}): Promise<void> {
  const reported = ending.report?.resources ?? [];
  const named = reported.filter(({ outcome }) => outcome === 'left-behind');
  // Guarantee 21: an instance that stays is back in its balancers, and the report must not say that it has left them.
  const isPutBack = ({ kind, id }) =>
    kind === 'target' &&
    named.some((entry) => entry.kind === 'instance' && id.endsWith(` ${entry.id}`)) &&
    !reported.some((entry) => entry.kind === kind && id.startsWith(entry.id));
  const held = (await rig.holdings()).filter((holding) => !isPutBack(holding));
  const unnamed = held.filter(
    ({ kind, id }) =>
      (withBucket || kind !== 'bucket') && !named.some((entry) => entry.kind === kind && id.startsWith(entry.id)),
  );
  assert.deepEqual(unnamed, [], `after ${ending.type}, AWS holds what no report names: ${JSON.stringify(unnamed)}`);
}

/** Guarantee 13: of `instanceIds`, and of those that `afterCreate` has seen, none goes before `beforeDelete` has had it. */
export function checkLetGoFirst(
  { proxy: { calls } }: Rig,
  instanceIds: string[],
  { withSuccessors = true } = {},
): void {
  for (const [index, { action, params }] of calls.entries()) {
    const earlier = (hook: string, id: string) => calls.slice(0, index).some((call) => isHookOn(call, hook, id));
    for (const id of action === 'TerminateInstances' ? Object.values(params) : []) {
      const hasJoined = instanceIds.includes(id) || (withSuccessors && earlier('afterCreate', id));
      assert.ok(!hasJoined || earlier('beforeDelete', id), `${id} was terminated before beforeDelete had returned`);
    }
  }
}

export const STARTS = 'kubeadm init';

/** Guarantee 14, for a cluster that is running: no data that starts one is stored for a launch, or given to one. */
export function checkNotStartedAgain({ proxy: { calls } }: Rig): void {
  for (const { action, params } of calls) {
    const data = Buffer.from((action === 'CreateSecret' ? params.SecretBinary : params.UserData) ?? '', 'base64');
    const text = action === 'CreateSecret' ? gunzipSync(data) : data;
    assert.ok(!text.includes(STARTS), `${action} has data that would start a second cluster`);
  }
}

export const NEWER_TAGS = { newer: 'yes' };

/** Guarantee 15: a newer request has succeeded in setting these tags on all that is live of `name`. */
export function checkNewerStands(rig: Rig, cluster, name: string): void {
  const own = liveOf(rig, cluster).filter(({ tags }) => tags.Name === name);
  assert.ok(
    own.length > 0 && own.every(({ tags }) => tags.newer === NEWER_TAGS.newer),
    `a late request has undone a newer one on ${name}`,
  );
}
