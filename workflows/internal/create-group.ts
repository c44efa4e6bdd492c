import { setHandler } from '@temporalio/workflow';
import type { Attributes } from '../../model/display.js';
import { aborted } from '../../model/failure.js';
import type { Step } from '../../model/inventory.js';
import type { Abort, Execution } from '../../model/messages.js';
import type { AcceptedRollout } from '../../model/requests.js';
import type { Group, MachineResult, Named } from '../cluster/groups.js';
import { aboutMachine, runGroup } from '../cluster/run-group.js';
import type { Provisioned } from '../machine/create.js';
import { startOwnChild } from '../support/children.js';
import { abortSignal, passOnAbort } from '../support/messages.js';
import type { changeMachine } from './change-machine.js';
import type { createInBatch } from './create-in-batch.js';

/**
 * EC2 launches two instances a second, so preparing more than a few at once only delays the first launch and ages
 * their URLs. A machine gives up its place once it is launched, or has to wait for a lock or for capacity.
 */
const PREPARING_AT_ONCE = 12;

export interface GroupCreation {
  batch: Execution;
  requestedAt: number;
  attributes?: Attributes;
  rollout?: AcceptedRollout;
  /** One by one, as replacements always go. */
  isSerial?: boolean;
}

export interface MachineToMake extends Named {
  index: number;
  /** Set for an update or a replacement. */
  step?: Step;
  joins?: boolean;
}

/** Creates or updates up to a hundred machines side by side, or replaces them one by one. */
export function createGroup(
  group: Group<MachineToMake> & GroupCreation,
): Promise<MachineResult<Partial<Provisioned>>[]> {
  const { members: machines, groups, batch, requestedAt, rollout } = group;
  const running = new Set<string>();
  let abort: Abort | undefined;
  setHandler(abortSignal, (given) => {
    abort = given;
    for (const workflowId of running) passOnAbort(workflowId, abort);
  });

  const isSerial = group.isSerial === true || machines[0]?.step?.action === 'replace';
  return runGroup(
    machines,
    { atOnce: PREPARING_AT_ONCE, groups, isSerial, first: 'preparing', last: 'ready' },
    async ({ name, index, step, joins }) => {
      if (abort) throw aborted(`the create of machine ${name}`);
      const entry = { name, source: { ...batch, index }, requestedAt, joins, rollout };
      const about = aboutMachine(step?.action ?? 'create', name, group.attributes);
      const child = await (step && rollout
        ? startOwnChild<typeof changeMachine>('changeMachine', { ...entry, step, rollout }, about)
        : startOwnChild<typeof createInBatch>('createMember', entry, about));
      running.add(about.workflowId);
      passOnAbort(about.workflowId, abort);
      return { result: () => child.result().finally(() => running.delete(about.workflowId)) };
    },
  );
}
