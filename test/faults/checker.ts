import assert from 'node:assert/strict';
import { FAILURE_TYPES } from '../../contract/failures.js';
import { launchesOf } from '../support/outcomes.js';
import type { Rig } from '../support/rig.js';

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
  const named = (ending.report?.resources ?? []).filter(({ outcome }) => outcome === 'left-behind');
  const unnamed = (await rig.holdings()).filter(
    ({ kind, id }) =>
      (withBucket || kind !== 'bucket') && !named.some((entry) => entry.kind === kind && id.startsWith(entry.id)),
  );
  assert.deepEqual(unnamed, [], `after ${ending.type}, AWS holds what no report names: ${JSON.stringify(unnamed)}`);
}
