import { startChild } from '@temporalio/workflow';
import { displayOf } from '../../model/display.js';
import { type Opening, recordWorkflow } from '../../model/record.js';

/**
 * Starts the run that follows a record's closed one. This workflow's id names that run and is used once, which makes
 * it a compare-and-set: whoever read the same state, however long ago, cannot open the record from it again.
 */
export async function reopenRecord({ kind, id, input, title }: Opening): Promise<void> {
  await startChild(recordWorkflow(kind), {
    workflowId: id,
    args: [input],
    ...displayOf(kind, input, title),
    parentClosePolicy: 'ABANDON',
  });
}
