import assert from 'node:assert/strict';
import { liveOf } from '../support/fleets.js';
import { launchesOf } from '../support/outcomes.js';
import type { Rig } from '../support/rig.js';
import type { Ending } from './checker.js';

/** A command that has ended. Its times are Temporal's, on the clock that the emulator uses. */
export interface Played extends Ending {
  workflow: string;
  /** The machines that it names. */
  names: string[];
  onFailure?: string;
  isCanceled: boolean;
  startedAt: number;
  endedAt: number;
}

/** One account's cluster, and every command that has been sent to it. */
export interface Side {
  rig: Rig;
  cluster: { name: string };
  played: Played[];
}

/** EC2 refuses this machine's launch, so a batch that has it fails. */
export const DOOMED = 'doomed';
export const REPLICAS = 2;
export const PENDING_MS = 800;

const isMaker = ({ workflow }: Played) => ['createMachine', 'createMachines', 'applyCluster'].includes(workflow);
const succeeded = ({ type }: Played) => type === 'success';
const overlap = (a, b) => a.startedAt <= b.endedAt && b.startedAt <= a.endedAt;
const deletesOf = (played: Played[], names: string[]) =>
  played.filter(
    (each) => each.workflow === 'deleteCluster' || (each.workflow === 'deleteMachine' && names.includes(each.names[0])),
  );
const idsGivenBy = (each: Played): string[] =>
  succeeded(each) && each.workflow.startsWith('create')
    ? (each.value.machines ?? [each.value]).map(({ instanceId }) => instanceId)
    : [];

/** Only a command to the same account can explain a failure, so this also shows that a delete touches no other. */
export function checkEndings({ played }: Side): void {
  for (const each of played) {
    const isDoomed = each.names.includes(DOOMED);
    const mayNeedBucket = played.some((other) => other.workflow.startsWith('create') && overlap(other, each));
    const explained = {
      success: !isDoomed,
      Canceled: each.isCanceled,
      QuotaExceeded: isDoomed,
      Aborted: isMaker(each) && deletesOf(played, each.names).some((other) => overlap(other, each)),
      Conflict: each.workflow === 'deleteBootstrapBucket' && mayNeedBucket,
    };
    assert.ok(explained[each.type], `nothing explains that ${each.workflow} ended as ${each.type}: ${each.message}`);
  }
}

/** Guarantee 9. */
export async function checkDeletedIsGone({ rig, cluster, played }: Side): Promise<void> {
  const deletes = played.filter((each) => each.workflow === 'deleteCluster' && succeeded(each));
  for (const { endedAt } of deletes) {
    const survivor = launchesOf(rig, cluster).find(
      ({ launchedAt, terminatedAt = Infinity }) => launchedAt <= endedAt && terminatedAt > endedAt,
    );
    assert.ok(!survivor, `${survivor?.tags.Name} ${survivor?.instanceId} was live when deleteCluster succeeded`);
  }

  const lastEnd = Math.max(0, ...deletes.map(({ endedAt }) => endedAt));
  const since = played.filter((each) => isMaker(each) && each.startedAt >= lastEnd);
  if (since.length === 0) assert.deepEqual(await rig.holdings(), [], 'something has outlived deleteCluster');
  for (const { tags, instanceId } of liveOf(rig, cluster)) {
    const isKeptBy = (each: Played) =>
      tags['millwright/pool'] ? each.workflow === 'applyCluster' : mayKeep(each, tags.Name, instanceId);
    assert.ok(since.some(isKeptBy), `${tags.Name} ${instanceId} is live, and no request since the delete has kept it`);
  }
}

function mayKeep(each: Played, name: string, instanceId: string): boolean {
  if (succeeded(each)) return idsGivenBy(each).includes(instanceId);
  if (each.type === 'Canceled') return each.onFailure === 'keep' && each.names.includes(name);
  const outcomes = each.details?.machines ?? [];
  return outcomes.some(({ outcome, machine }) => outcome !== 'rolled-back' && machine?.instanceId === instanceId);
}

/** Guarantee 10. */
export function checkGivenStays({ rig, cluster, played }: Side): void {
  const given = new Set(played.flatMap(idsGivenBy));
  for (const { instanceId, tags, launchedAt, terminatedAt } of launchesOf(rig, cluster)) {
    if (!given.has(instanceId) || !terminatedAt) continue;
    const life = { startedAt: launchedAt, endedAt: terminatedAt };
    const wasAsked = deletesOf(played, [tags.Name]).some((each) => overlap(each, life));
    assert.ok(wasAsked, `${tags.Name} ${instanceId} was given to a caller, and terminated though nobody deleted it`);
  }
}

/** A machine that a caller was given had something to boot from: its object was there until it ran. */
export function checkDataOutlastsLaunch({ rig, cluster, played }: Side): void {
  const given = new Set(played.flatMap(idsGivenBy));
  const applied = rig.proxy.calls.filter(({ service, status }) => service === 's3' && status < 300);
  for (const { instanceId, tags, token, launchedAt } of launchesOf(rig, cluster)) {
    if (!given.has(instanceId)) continue;
    const [incarnation] = token.split('-');
    const last = applied.findLast(
      ({ action, params, at }) =>
        at < launchedAt + PENDING_MS &&
        (action === 'DeleteBucket' || (/^(Put|Delete)Object$/.test(action) && params.key.endsWith(incarnation))),
    );
    assert.equal(last?.action, 'PutObject', `${tags.Name} ${instanceId} started with nothing to boot from`);
  }
}
