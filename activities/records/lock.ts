import { Context } from '@temporalio/activity';
import { failure } from '../../model/failure.js';
import type { Claimant, Execution, Ledger, MachineRef } from '../../model/ledger.js';
import { type Abort, ABORT_SIGNAL } from '../../model/messages.js';
import type { Engine } from '../engine.js';
import { backoffMs, currentWorkflow, explainWait, pause, unlessCancelled } from '../runtime/waiting.js';
import { changeRecord, describeWorkflow, readRecord, recordId, unlessMissing } from './store.js';

export interface Lease {
  recordId: string;
  claimant: Claimant;
}

/** An activity of a terminated workflow learns of it from its next heartbeat, and may call AWS until then. */
const LAST_GASP_MS = 3000;

/** Queues for a machine's lock and returns once it is held. With `abort`, the creates ahead are told to stop. */
export async function claimMachine(
  engine: Engine,
  machine: MachineRef,
  intent: Claimant['intent'],
  abort?: Abort,
): Promise<{ lease: Lease; ledger: Ledger }> {
  const aws = await unlessCancelled(engine.aws.open(machine.cluster));
  const id = recordId(aws, machine.cluster.name, machine.name);
  const claimant = { ...currentWorkflow(), intent };
  try {
    if (intent === 'create' && !(await readRecord(engine, id))?.ledger.machine) {
      await engine.aws.admitMachine(aws, Context.current().cancellationSignal);
    }
    for (let closed: string | undefined; ;) {
      const { queue, ledger } = await changeRecord(engine, id, machine, { join: claimant, leave: closed });
      const ahead = queue.slice(
        0,
        queue.findIndex(({ runId }) => runId === claimant.runId),
      );
      const [holder] = ahead;
      if (!holder) return { lease: { recordId: id, claimant }, ledger };
      const creates = ahead.filter((other) => other.intent === 'create');
      if (abort) await Promise.all(creates.map((create) => signalAbort(engine, create, abort)));
      await explainWait(engine, `waiting for another ${holder.intent} of this machine: ${holder.workflowId}`);
      closed = (await waitForHolder(engine, id, holder)) === 'closed' ? holder.runId : undefined;
    }
  } catch (error) {
    if (Context.current().cancellationDetails?.cancelRequested) {
      await changeRecord(engine, id, machine, { leave: claimant.runId });
    }
    throw error;
  }
}

export async function saveRecord(engine: Engine, machine: MachineRef, lease: Lease, ledger: Ledger): Promise<void> {
  const { queue } = await changeRecord(engine, lease.recordId, machine, { write: { by: lease.claimant, ledger } });
  if (queue[0]?.runId !== lease.claimant.runId) {
    throw failure('Conflict', `Another workflow has taken over machine ${machine.name}. Send the request again.`);
  }
}

export async function releaseMachine(
  engine: Engine,
  machine: MachineRef,
  { recordId: id, claimant }: Lease,
  ledger: Ledger,
  readyAfterMs?: number,
): Promise<void> {
  await changeRecord(engine, id, machine, { write: { by: claimant, ledger }, leave: claimant.runId });
  const instanceId = ledger.machine?.ready?.machine.instanceId;
  if (readyAfterMs === undefined || !instanceId) return;
  const seconds = readyAfterMs / 1000;
  engine.telemetry.machineReady({ cluster: machine.cluster.name, machine: machine.name, instanceId, seconds });
}

export async function signalAbort({ temporal }: Engine, create: Execution, request: Abort): Promise<void> {
  await temporal.workflow.getHandle(create.workflowId, create.runId).signal(ABORT_SIGNAL, request).catch(unlessMissing);
}

async function waitForHolder(engine: Engine, id: string, holder: Execution): Promise<'released' | 'closed'> {
  for (let looks = 0; ; looks++) {
    if (await hasClosed(engine, holder)) return 'closed';
    if ((await readRecord(engine, id))?.queue[0]?.runId !== holder.runId) return 'released';
    await pause(backoffMs(looks / 4, 2000));
  }
}

export async function hasClosed({ temporal }: Engine, { workflowId, runId }: Execution): Promise<boolean> {
  const description = await describeWorkflow(temporal, workflowId, runId);
  const status = description?.status.name;
  if (status === 'TERMINATED' || status === 'TIMED_OUT') {
    const closedMsAgo = Date.now() - (description?.closeTime?.getTime() ?? 0);
    await pause(Math.min(LAST_GASP_MS, Math.max(0, LAST_GASP_MS - closedMsAgo)));
  }
  return status !== 'RUNNING';
}
