import assert from 'node:assert/strict';
import { commandsLaunched } from '../support/bootstrap-data.js';
import { groupsOf, liveOf } from '../support/fleets.js';
import { launchesOf } from '../support/outcomes.js';
import type { Rig } from '../support/rig.js';
import { FIRST, type Wanted } from './change-script.js';
import type { Ending } from './checker.js';
import type { Ailment, HookCall, Paused } from './watch-model.js';

// What must hold of any script, in the guarantees' own terms. It knows nothing of how the engine works.

/** A request that has ended. */
export interface Sent extends Ending {
  kind: string;
  wanted?: Wanted;
  replicas?: number;
  startedAt: number;
  endedAt: number;
}

/** A script that has been played, and the cluster at rest. */
export interface Story {
  rig: Rig;
  cluster: { name: string };
  groups: Record<string, string>;
  plan: (wanted: Wanted) => Promise<{ name: string; action: string; fields: { path: string; from?: unknown }[] }[]>;
  send: (request: Request) => Promise<Ending>;
  /** The instances of the first apply. */
  firstIds: string[];
  sent: Sent[];
  /** By instance: when an accident ended or stopped it, and when `beforeDelete` last returned for it. */
  lostAt: Map<string, number>;
  letGoAt: Map<string, number>;
  ailments: Ailment[];
  pauses: Paused[];
  hookCalls: HookCall[];
}

export const LAG_MS = 300;

const appliesOf = ({ sent }: Story) => sent.filter(({ wanted }) => wanted);
/** A workflow knows its start to the millisecond. */
const isOlder = (one: Sent, other: Sent) => Math.floor(one.startedAt) < Math.floor(other.startedAt);
const succeeded = ({ type }: Sent) => type === 'success';
const instancesOf = ({ rig, cluster }: Story, name: string) =>
  launchesOf(rig, cluster).filter(({ tags }) => tags.Name === name);
const mayDeletePool = ({ kind, wanted }: Sent) => kind === 'deletePool' || wanted?.hasPool === false;

async function extraGroupsOf({ rig, groups }: Story, instanceId: string): Promise<string[]> {
  const ids = await groupsOf(rig, instanceId);
  return Object.keys(groups).filter((name) => ids.includes(groups[name]));
}

/** Guarantee 13. */
function workingMastersStay(story: Story): void {
  const { lostAt, letGoAt, firstIds } = story;
  for (const name of FIRST.masters) {
    const [{ instanceId, terminatedAt }] = instancesOf(story, name).filter((each) =>
      firstIds.includes(each.instanceId),
    );
    if (!terminatedAt || lostAt.has(instanceId)) continue;
    assert.ok(letGoAt.has(instanceId), `${name} was terminated before beforeDelete had returned`);
    const knownBy = letGoAt.get(instanceId) - LAG_MS;
    const isUp = (other) =>
      other.instanceId !== instanceId &&
      other.launchedAt < terminatedAt &&
      (lostAt.get(other.instanceId) ?? other.terminatedAt ?? Infinity) >= knownBy;
    const stays = (master) =>
      !appliesOf(story).some(({ wanted, startedAt }) => startedAt < terminatedAt && !wanted.masters.includes(master));
    for (const master of FIRST.masters.filter(stays))
      assert.ok(
        instancesOf(story, master).some(isUp),
        `${name} worked, and was terminated while ${master} had no other instance running`,
      );
  }
}

/** What a target may be at the end, once `newer` has changed it: as that asked, or as an apply that began later. */
const sinceStartOf = (story: Story, newer: Sent): Wanted[] =>
  appliesOf(story)
    .filter((each) => !isOlder(each, newer))
    .map(({ wanted }) => wanted);

const changed = ({ value }: Sent, name: string) =>
  value.changes.some((row) => row.name === name && !['none', 'delete'].includes(row.action));

/** Guarantee 15. */
async function newerMastersStand(story: Story): Promise<void> {
  for (const newer of appliesOf(story).filter(succeeded)) {
    const allowed = sinceStartOf(story, newer);
    for (const name of FIRST.masters.filter((master) => changed(newer, master))) {
      for (const { instanceId, instanceType } of instancesOf(story, name).filter(({ state }) => state === 'running')) {
        assert.ok(
          allowed.some(({ masterType }) => masterType === instanceType),
          `a late apply has made ${name} ${instanceType} again`,
        );
        for (const group of await extraGroupsOf(story, instanceId))
          assert.ok(
            allowed.some(({ masterGroup }) => masterGroup === group),
            `a late apply has put ${name} in a group that a newer one took away`,
          );
      }
    }
  }
}

function successIsTrue(story: Story): void {
  for (const { wanted, value } of appliesOf(story).filter((each) => succeeded(each) && each.wanted.hasPool)) {
    const [{ outdated, replicas }] = value.pools;
    assert.deepEqual(
      { outdated, replicas },
      { outdated: 0, replicas: wanted.replicas },
      'an apply succeeded with its pool not as it asked',
    );
  }
}

/** A plan of `none` means that the first request's instances are as that request has them. */
async function planHidesNoGroup(story: Story): Promise<void> {
  for (const { name } of (await story.plan(FIRST)).filter(({ action }) => action === 'none')) {
    const expected = FIRST.masters.includes(name) ? [FIRST.masterGroup] : [];
    for (const { instanceId } of instancesOf(story, name).filter(({ state }) => state === 'running'))
      assert.deepEqual(
        await extraGroupsOf(story, instanceId),
        expected,
        `${name} plans as none, and is in other groups`,
      );
  }
}

export async function replicasOf(story: Story): Promise<number | undefined> {
  const { fields } = (await story.plan({ ...FIRST, replicas: 99 })).find(({ name }) => name === 'workers');
  return fields.find(({ path }) => path === 'replicas').from as number | undefined;
}

async function canceledGrowthStops(story: Story): Promise<void> {
  const reached = ({ endedAt }: Sent) =>
    instancesOf(story, 'workers').filter(({ launchedAt }) => launchedAt <= endedAt).length;
  const sizes = story.sent.map((each) =>
    each.type === 'Canceled' ? reached(each) : (each.replicas ?? each.wanted?.replicas ?? 0),
  );
  assert.ok(
    ((await replicasOf(story)) ?? 0) <= Math.max(FIRST.replicas, ...sizes),
    'healing is to carry out a request that was canceled',
  );
}

/** Launches one more member, to see what the pool has become. */
async function newerPoolStands(story: Story): Promise<void> {
  const { rig, cluster, sent } = story;
  const exists = (await replicasOf(story)) !== undefined;
  const newer = appliesOf(story).filter(
    (each) => succeeded(each) && each.wanted.hasPool && (changed(each, 'workers') || each.wanted.token !== FIRST.token),
  );
  // A delete by name is never refused for being late.
  const mayFollow = (each: Sent, apply: Sent) => (each.wanted ? !isOlder(each, apply) : each.endedAt > apply.startedAt);
  for (const apply of exists ? [] : newer)
    assert.ok(
      sent.some((each) => mayDeletePool(each) && mayFollow(each, apply)),
      'a late prune has deleted a newer pool',
    );
  if (!exists) return;

  const replicas = liveOf(rig, cluster).filter(({ tags }) => tags.Name === 'workers').length + 1;
  const { type, message } = await story.send(['scalePool', { cluster, name: 'workers', replicas }]);
  // With no member to update, only a launch can find out that a group is mistyped.
  const wasEmpty =
    sent.some(mayDeletePool) ||
    story.lostAt.size >= Math.min(FIRST.replicas, ...sent.flatMap((each) => each.replicas ?? []));
  if (type === 'InvalidRequest' && wasEmpty) return;
  assert.equal(type, 'success', `a request that failed has left the pool unable to launch: ${message}`);
  const token = commandsLaunched(rig).at(-1);
  for (const each of newer)
    assert.ok(
      sinceStartOf(story, each).some((wanted) => wanted.token === token),
      `a late apply has put the pool's ${token} data back`,
    );
}

/** In this order: the last one changes the cluster. */
export const RULES = [
  workingMastersStay,
  newerMastersStand,
  successIsTrue,
  planHidesNoGroup,
  canceledGrowthStops,
  newerPoolStands,
];
