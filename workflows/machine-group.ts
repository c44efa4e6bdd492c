import { CancellationScope, condition, setHandler, sleep, uuid4 } from '@temporalio/workflow';
import type { CleanupReport, MachineProgress } from '../contract/schemas/results.js';
import type { Phase } from '../contract/workflows.js';
import type { Execution } from '../model/ledger.js';
import type { Abort } from '../model/messages.js';
import {
  type Child,
  failedResult,
  finalProgress,
  type GroupOrder,
  type Member,
  type MemberResult,
  startOwnChild,
} from './cluster/groups.js';
import { createMember, type Provisioned } from './create-machine.js';
import { deleteMember, type MachineToRemove, phasesOf, type SharedRemoval } from './delete-machine.js';
import { aborted } from './machine/abort.js';
import { throwIfCancelled } from './support/failures.js';
import { abortSignal, passOnAbort, reportToParent } from './support/messages.js';
import { ProgressTracker } from './support/progress.js';

/**
 * EC2 launches two instances a second, so preparing more than a few at once only delays the first launch and ages
 * their URLs. A machine gives up its place once it is launched, or has to wait for a lock or for capacity.
 */
const PREPARING_AT_ONCE = 12;

/** What holds a machine up in these phases is a slow or failing AWS, and more machines would only add to the load. */
const PHASES_THAT_KEEP_A_PLACE: string[] = ['preparing', 'uploading'];

const DELETING_AT_ONCE = 300;

/**
 * Temporal starts children one by one, and backs off from those that wait long for their turn. The groups share this
 * number, but each gets at least one.
 */
const UNCONFIRMED_STARTS = 5;

interface GroupCreation {
  batch: Execution;
  requestedAt: number;
}

export function createGroup({
  members,
  groups,
  batch,
  requestedAt,
}: GroupOrder<Member & { index: number }> & GroupCreation): Promise<MemberResult<Provisioned>[]> {
  const running = new Set<string>();
  let abort: Abort | undefined;
  setHandler(abortSignal, (request) => {
    abort = request;
    for (const workflowId of running) passOnAbort(workflowId, request);
  });

  const pace = { atOnce: PREPARING_AT_ONCE, groups, first: 'preparing', last: 'ready' } as const;
  return runMembers(members, pace, async ({ name, index }) => {
    if (abort) throw aborted(name);
    const workflowId = memberId('create', name);
    const member = { name, source: { ...batch, index }, requestedAt };
    const child = await startOwnChild(createMember, member, { workflowId, words: `Create machine ${name}` });
    running.add(workflowId);
    passOnAbort(workflowId, abort);
    return { result: () => child.result().finally(() => running.delete(workflowId)) };
  });
}

export function deleteGroup({
  members,
  groups,
  ...common
}: GroupOrder<MachineToRemove> & SharedRemoval): Promise<MemberResult<CleanupReport>[]> {
  return runMembers(members, { atOnce: DELETING_AT_ONCE, groups, ...phasesOf(members[0]) }, (member) => {
    const about = { workflowId: memberId('delete', member.name), words: `Delete machine ${member.name}` };
    return startOwnChild(deleteMember, { ...common, ...member }, about);
  });
}

function memberId(verb: string, name: string): string {
  return `millwright/${verb}/${name.slice(0, 150)}/${uuid4()}`;
}

interface Pace {
  /** Over all groups, how many members may hold a place: from their start until they report a phase that keeps none. */
  atOnce: number;
  groups: number;
  first: Phase;
  last: Phase;
}

/** Never fails, even when cancelled: the parent needs to know what became of each machine. */
async function runMembers<M extends Member, T>(
  members: M[],
  pace: Pace,
  start: (member: M) => Promise<Child<T>>,
): Promise<MemberResult<T>[]> {
  const starting = new Set<string>();
  let unconfirmed = 0;
  const reporter = new Reporter(pace.groups * 1000);
  const board = new ProgressTracker((progress) => {
    if (!PHASES_THAT_KEEP_A_PLACE.includes(progress.phase)) starting.delete(progress.name);
    reporter.add(progress);
  });

  async function runOne(member: M): Promise<MemberResult<T>> {
    const { name } = member;
    let result: MemberResult<T>;
    try {
      throwIfCancelled();
      board.set([{ name, phase: pace.first }]);
      starting.add(name);
      unconfirmed++;
      const child = await start(member).finally(() => unconfirmed--);
      result = { name, value: await child.result() };
    } catch (error) {
      result = failedResult(name, error);
    }
    board.set([finalProgress(result, pace.last)]);
    return result;
  }

  const results: Promise<MemberResult<T>>[] = [];
  const window = Math.max(2, Math.ceil(pace.atOnce / pace.groups));
  const hasRoom = (): boolean => starting.size < window && unconfirmed < UNCONFIRMED_STARTS / pace.groups;
  for (const member of members) {
    if (!hasRoom()) await CancellationScope.nonCancellable(() => condition(hasRoom));
    results.push(runOne(member));
  }
  return Promise.all(results);
}

/** Sends the parent what has changed, ever less often, so that a long wait cannot fill its history. */
class Reporter {
  private readonly unsent = new Map<string, MachineProgress>();

  constructor(private intervalMs: number) {}

  add(progress: MachineProgress): void {
    if (this.unsent.size === 0) void CancellationScope.nonCancellable(() => this.sendSoon());
    this.unsent.set(progress.name, progress);
  }

  private async sendSoon(): Promise<void> {
    await sleep(Math.round(this.intervalMs), { summary: 'Report progress' });
    this.intervalMs *= 1.02;
    reportToParent([...this.unsent.values()]);
    this.unsent.clear();
  }
}
