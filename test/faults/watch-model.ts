import assert from 'node:assert/strict';
import { liveOf } from '../support/fleets.js';
import { launchesOf } from '../support/outcomes.js';
import { until } from '../support/waiting.js';
import { replicasOf, type Story } from './change-model.js';
import { FIRST, HEALED_NODE } from './change-script.js';

// What must hold of healing in any script. The emulator does not show who made a call, so a rule takes a launch or a
// termination for healing's only if no request can explain it.

/** Something that is wrong with an instance. Healing may act on it from `from`, unless it was over by then. */
export interface Ailment {
  instanceId: string;
  from: number;
  until?: number;
  deadline?: number;
}

/** One machine in one call of a hook. `at` is when the call began. */
export interface HookCall {
  hook: string;
  at: number;
  instanceId: string;
  reason?: string;
  deadline?: string;
}

/** From the return of `pauseCluster` to the call of `resumeCluster`. */
export interface Paused {
  from: number;
  until: number;
}

/** A step that read the pause just too early can still read an ailment that came just after. */
const STEP_MS = 1000;

const SETTLING_MS = 60_000;

const launched = ({ rig, cluster }: Story) => launchesOf(rig, cluster);
const realAilments = ({ ailments }: Story) => ailments.filter(({ from, until = Infinity }) => until >= from);
const heals = ({ tags }) => ['workers', HEALED_NODE].includes(tags.Name);
const callsOn = ({ hookCalls }: Story, hook: string, id: string) =>
  hookCalls.filter((call) => call.hook === hook && call.instanceId === id);

/** The instances that the engine terminated, each with the time of the call. */
function removed(story: Story) {
  return launched(story).flatMap((instance) => {
    const { at } =
      story.rig.proxy.calls.find(
        ({ action, params, status }) =>
          action === 'TerminateInstances' && status < 300 && Object.values(params).includes(instance.instanceId),
      ) ?? {};
    return at <= instance.terminatedAt ? [{ ...instance, at }] : [];
  });
}

/** A pause can stop a roll between a successor's gate and the drain. Both members then stay, and a script's surge is one. */
const surgeLeftIn = ({ sent }: Story) =>
  Number(sent.some(({ message = '' }) => /was paused.*half rolled/.test(message)));

/** What is still to be healed, in words. */
async function unhealedIn(story: Story): Promise<string[]> {
  const live = liveOf(story.rig, story.cluster).filter(heals);
  const sizes = { workers: (await replicasOf(story)) ?? 0, [HEALED_NODE]: 1 };
  const ailing = live.filter(({ instanceId }) =>
    story.ailments.some((each) => each.instanceId === instanceId && !each.until),
  );
  return [
    ...ailing.map(({ tags, instanceId }) => `${tags.Name} still has the ailing ${instanceId}`),
    ...Object.entries(sizes).flatMap(([name, size]) => {
      const states = live.filter(({ tags }) => tags.Name === name).map(({ state }) => state);
      const most = size + (name === 'workers' ? surgeLeftIn(story) : 0);
      const isWhole = size <= states.length && states.length <= most && states.every((state) => state === 'running');
      return isWhole ? [] : `${name} is to have ${size} running, and has [${states.join()}]`;
    }),
  ];
}

const unreportedIn = (story: Story) =>
  launched(story).filter(
    ({ instanceId, terminatedAt }) =>
      terminatedAt && story.firstIds.includes(instanceId) && callsOn(story, 'afterDelete', instanceId).length === 0,
  );

/** Gives healing its time. The rules then say what is missing. */
export async function letHeal(story: Story): Promise<void> {
  const isAtRest = async () => unreportedIn(story).length === 0 && (await unhealedIn(story)).length === 0;
  await until(isAtRest, SETTLING_MS).catch(() => undefined);
}

async function allIsHealed(story: Story): Promise<void> {
  const unhealed = await unhealedIn(story);
  assert.ok(unhealed.length === 0, unhealed.join(', '));
}

function healthyInstancesStay(story: Story): void {
  for (const instance of removed(story).filter(({ instanceId }) => story.firstIds.includes(instanceId))) {
    const { instanceId, tags, at } = instance;
    const ailed = realAilments(story).some((each) => each.instanceId === instanceId && each.from <= at);
    // A request that stops short can leave a pool over its size, which healing then trims.
    const wasAsked = story.sent.some(({ wanted, type, startedAt, endedAt }) =>
      tags.Name === 'workers'
        ? startedAt <= at && (at <= endedAt || type !== 'success')
        : wanted && startedAt <= at && at <= endedAt,
    );
    assert.ok(wasAsked || (ailed && heals(instance)), `healing had no cause to terminate ${tags.Name} ${instanceId}`);
  }
}

/** A pause can cost one launch more, which is given up. */
function nothingIsLaunchedInVain(story: Story): void {
  if (story.sent.length > 0) return;
  const ailing = launched(story).filter(
    (one) => heals(one) && realAilments(story).some(({ instanceId }) => instanceId === one.instanceId),
  );
  const { length } = launched(story).filter(({ instanceId }) => !story.firstIds.includes(instanceId));
  const most = ailing.length + (ailing.length > 0 ? story.pauses.length : 0);
  assert.ok(length <= most, `healing launched ${length} instances for ${ailing.length} that ailed`);
}

/** The step under way may finish, but it can only be about what was wrong before, and no second step follows it. */
function healingRestsInAPause(story: Story): void {
  for (const { from, until } of story.pauses) {
    if (story.sent.some(({ startedAt, endedAt }) => startedAt < until && endedAt > from)) continue;
    if (story.sent.some(({ type, startedAt }) => startedAt < until && type !== 'success')) continue;
    const earlier = new Set(realAilments(story).flatMap((each) => (each.from < from + STEP_MS ? each.instanceId : [])));
    const launches = launched(story).filter(({ launchedAt }) => from < launchedAt && launchedAt < until);
    assert.ok(launches.length <= earlier.size, 'healing launched in a pause, for what went wrong in that pause');

    for (const { instanceId, tags, at } of removed(story).filter((each) => from < each.at && each.at < until)) {
      const isSuccessor = !story.firstIds.includes(instanceId) && earlier.size > 0;
      assert.ok(earlier.has(instanceId) || isSuccessor, `healing terminated ${instanceId} in a pause`);
      const isSecondStep = launches.some((each) => each.tags.Name === 'workers' && each.launchedAt < at);
      assert.ok(tags.Name !== 'workers' || !isSecondStep, `healing launched and then terminated in one pause`);
    }
  }
}

function aPauseRefusesApplies({ sent, pauses }: Story): void {
  for (const { type, startedAt, endedAt } of sent.filter(({ wanted }) => wanted)) {
    const isWithin = pauses.some(({ from, until }) => from < startedAt && endedAt < until);
    assert.ok(!isWithin || ['Conflict', 'Canceled'].includes(type), `an apply in a pause ended as ${type}`);
  }
}

function deadlinesAreMet(story: Story): void {
  for (const { instanceId, deadline } of story.ailments.filter((each) => each.deadline)) {
    const instance = launched(story).find((each) => each.instanceId === instanceId);
    const endedEarly = story.lostAt.get(instanceId) < deadline || instance.terminatedAt < deadline - STEP_MS;
    if (FIRST.masters.includes(instance.tags.Name) || endedEarly) continue;
    const isDrained = callsOn(story, 'beforeDelete', instanceId).some(({ at }) => at < deadline);
    assert.ok(isDrained, `no drain of ${instanceId} began before its deadline`);
  }
}

function doomedNodesStayCordoned(story: Story): void {
  for (const drain of story.hookCalls.filter(({ hook, deadline }) => hook === 'beforeDelete' && deadline)) {
    const isKept = callsOn(story, 'afterKeep', drain.instanceId).some(({ at }) => at > drain.at);
    assert.ok(!isKept, `${drain.instanceId} got afterKeep after the drain for its deadline`);
  }
}

/** No worker dies in a script and no hook fails, so nothing excuses a second call. */
function eachEndIsReportedOnce(story: Story): void {
  for (const { instanceId } of launched(story)) {
    const reasons = callsOn(story, 'afterDelete', instanceId).map(({ reason }) => reason);
    assert.ok(reasons.length <= 1, `${instanceId} got afterDelete more than once: ${reasons.join(', ')}`);
    const ailed = story.ailments.some((each) => each.instanceId === instanceId);
    assert.ok(reasons[0] !== 'lost' || ailed, `${instanceId} was reported as lost, and was not`);
  }
  const [unreported] = unreportedIn(story);
  assert.ok(!unreported, `${unreported?.instanceId} has ended, and got no afterDelete`);
}

export const WATCH_RULES = [
  allIsHealed,
  healthyInstancesStay,
  nothingIsLaunchedInVain,
  healingRestsInAPause,
  aPauseRefusesApplies,
  deadlinesAreMet,
  doomedNodesStayCordoned,
  eachEndIsReportedOnce,
];
