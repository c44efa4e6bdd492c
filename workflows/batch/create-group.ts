import { setHandler } from '@temporalio/workflow';
import { aborted } from '../../model/failure.js';
import type { Step } from '../../model/inventory.js';
import type { Abort, Execution } from '../../model/messages.js';
import type { AcceptedRollout } from '../../model/requests.js';
import type { createInBatch } from '../machine/create.js';
import type { Changed, changeMachine } from '../machine/replace.js';
import { abortSignal, type Owner, passOnAbort, startOwnChild } from '../support/children.js';
import type { Group, MachineResult, Named } from './groups.js';
import { childOptionsFor, runGroup } from './run-group.js';

/**
 * EC2 launches two instances a second, so preparing more than a few at once only delays the first launch and ages
 * their URLs. A machine gives up its place once it is launched, or has to wait for a lock or for capacity.
 */
const PREPARING_AT_ONCE = 12;

export interface GroupCreation extends Owner {
  batch: Execution;
  requestedAt: number;
  rollout?: AcceptedRollout;
  /** Makes the machines one by one. Replacements always go that way. */
  isSerial?: boolean;
}

export interface MachineToMake extends Named {
  index: number;
  /** Set for an update or a replacement. */
  step?: Step;
  joins?: boolean;
}

/** Creates or updates up to a hundred machines side by side, or replaces them one by one. */
export function createGroup(group: Group<MachineToMake> & GroupCreation): Promise<MachineResult<Changed>[]> {
  const { machines, groups, batch, requestedAt, rollout } = group;
  const running = new Set<string>();
  let abort: Abort | undefined;
  setHandler(abortSignal, (given) => {
    abort = given;
    for (const workflowId of running) passOnAbort(workflowId, abort);
  });

  const isSerial = group.isSerial === true || machines[0]?.step?.action === 'replace';
  return runGroup<MachineToMake, Changed>(
    machines,
    { atOnce: PREPARING_AT_ONCE, groups, isSerial, first: 'preparing', last: 'ready' },
    async ({ name, index, step, joins }) => {
      if (abort) throw aborted(`the create of machine ${name}`);
      const entry = { name, source: { ...batch, index }, requestedAt, joins, rollout };
      const about = childOptionsFor(step?.action ?? 'create', name, group);
      const child = await (step && rollout
        ? startOwnChild<typeof changeMachine>('changeMachine', { ...entry, step, rollout }, about)
        : startOwnChild<typeof createInBatch>('createInBatch', entry, about));
      running.add(about.workflowId);
      passOnAbort(about.workflowId, abort);
      return { result: () => child.result().finally(() => running.delete(about.workflowId)) };
    },
  );
}
