import { RECORD_UPDATE } from '../../model/record.js';
import type { Rig } from './rig.js';

/** Turns off the watches that earlier tests have left, whose calls would meet the next test's faults and counts. */
export async function endWatches({ temporal, taskQueue }: Rig) {
  const query = `TaskQueue="${taskQueue}" AND WorkflowType="watchCluster" AND ExecutionStatus="Running"`;
  const amendments = [{ enrol: { watch: false, requestedAt: Date.now() } }];
  for await (const { parentExecution } of temporal.workflow.list({ query })) {
    const record = temporal.workflow.getHandle(parentExecution.workflowId);
    // The record may have closed since, or have no worker.
    const update = () => record.executeUpdate(RECORD_UPDATE, { args: [{ amendments }] });
    await temporal.withDeadline(Date.now() + 2000, update).catch(() => undefined);
  }
}
