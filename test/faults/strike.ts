import assert from 'node:assert/strict';
import { setTimeout as sleep } from 'node:timers/promises';
import type { Rig } from '../support/rig.js';
import { type Ending, endingOf } from './checker.js';
import { aimAt, type Position, positionsIn } from './positions.js';

/** For work that nobody starts, such as healing, a function sets it off and stands for its workflow. */
export type Request = [workflow: string, input: unknown];

export interface Case {
  scenario: string;
  step: string;
  position: Position;
  fault: string;
  /** More reads that the same run strikes with the same fault. */
  alsoAt?: Position[];
}

/** The run took another course than its recording, so its fault never struck. */
export class NotReached extends Error {}

/** Each fault, with the endings that the step may then have. What passes by itself must not fail anything. */
export const FAULTS = {
  500: ['success'],
  throttle: ['success'],
  hang: ['success'],
  'lose-reply': ['success'],
  denied: ['success', 'AccessDenied', 'CleanupIncomplete'],
  cancel: ['success', 'Canceled'],
  'competing delete': ['success', 'Aborted'],
  'kill -9': ['success'],
};

/** Every fault at every call, but kills only at writes. */
export const casesAt = (calls, faults: string[], where: Pick<Case, 'scenario' | 'step'>): Case[] =>
  positionsIn(calls).flatMap((position) =>
    faults.filter((fault) => position.write || fault !== 'kill -9').map((fault) => ({ ...where, position, fault })),
  );

/** Keeps the call in flight while the other party's first steps land. */
const HOLD_MS = 400;

const start = ({ millwright }: Rig, [workflow, input]: Request) =>
  typeof input === 'function' ? input() : millwright.start(workflow, input);

const send = async (rig: Rig, request: Request) => endingOf(await start(rig, request));

export async function sendCleanly(rig: Rig, request: Request): Promise<Ending> {
  const ending = await send(rig, request);
  assert.equal(ending.type, 'success', `${request[0]}, with no fault: ${ending.message}`);
  return ending;
}

/** Sends a request, and strikes one of its calls. With a `rival`, the fault is that request's arrival. */
export async function strike(rig: Rig, request: Request, { position, fault, alsoAt = [] }: Case, rival?: Request) {
  const { proxy } = rig;
  let interference, rivalEnding;
  const holding = (interfere) => ({ before: () => (interference = interfere()).then(() => sleep(HOLD_MS)) });
  const hooks = {
    cancel: holding(async () => cancel(rig, await operation)),
    terminate: holding(async () => terminate(rig, await workflowOf(await operation), { withChildren: false })),
    'terminate with children': holding(async () => terminate(rig, await workflowOf(await operation))),
    'kill -9': { after: () => (interference = rig.replaceWorker()) },
    ...(rival && { [fault]: holding(async () => void (rivalEnding = endingOf(await start(rig, rival)))) }),
  };

  const firstCall = proxy.calls.length;
  const injected = [position, ...alsoAt].map((target) =>
    proxy.inject({ ...aimAt(target, () => proxy.calls.slice(firstCall)), fault: hooks[fault] ?? fault }),
  );

  const operation = start(rig, request);
  const ending = await endingOf(await operation);
  for (const each of injected) each.remove();
  await interference;
  if (injected.some(({ hits }) => hits === 0)) {
    assert.equal(ending.type, 'success', `before its fault, the run ended as ${ending.type}: ${ending.message}`);
    throw new NotReached('the run never made the recorded call');
  }
  return { ending, rivalEnding: (await rivalEnding) as Ending | undefined };
}

const workflowOf = (operation): Promise<string> | string => operation.findWorkflow?.() ?? operation.workflowId;

const unlessEnded = (error) => assert.equal(error.name, 'WorkflowNotFoundError', error);

async function cancel({ temporal }: Rig, operation): Promise<void> {
  if (operation.cancel) return operation.cancel();
  const handle = temporal.workflow.getHandle(await workflowOf(operation));
  await handle.cancel().catch(unlessEnded);
}

/** Children go first, so that none gets the chance to tidy up that its parent's end would give it. */
async function terminate(rig: Rig, workflowId: string, { withChildren = true } = {}): Promise<void> {
  const handle = rig.temporal.workflow.getHandle(workflowId);
  const children = withChildren ? (await handle.describe().catch(unlessEnded))?.raw.pendingChildren : [];
  await Promise.all((children ?? []).map((child) => terminate(rig, child.workflowId)));
  await handle.terminate().catch(unlessEnded);
}
