import { Context } from '@temporalio/activity';
import {
  type Client,
  WithStartWorkflowOperation,
  type WorkflowExecutionDescription,
  WorkflowNotFoundError,
} from '@temporalio/client';
import { escapeMarkdown } from '../../contract/workflows.js';
import {
  emptyRecord,
  type MachineRef,
  RECORD_MEMO,
  RECORD_UPDATE,
  RECORD_WORKFLOW,
  type RecordChange,
  type RecordInput,
  type RecordState,
} from '../../model/ledger.js';
import { sha256 } from '../../planning/digest.js';
import type { Aws } from '../aws/sessions.js';
import type { Engine } from '../engine.js';

/** Temporal's SQL stores hold no longer id. */
const MAX_ID_LENGTH = 255;

export function recordIdPrefix({ account, region }: Aws, cluster: string): string {
  return `millwright/machine/${account}/${region}/${cluster}/`;
}

export function recordId(aws: Aws, cluster: string, name: string): string {
  const id = recordIdPrefix(aws, cluster) + name;
  return id.length <= MAX_ID_LENGTH ? id : `${id.slice(0, MAX_ID_LENGTH - 33)}~${sha256(name).slice(0, 32)}`;
}

export async function describeWorkflow(
  temporal: Client,
  workflowId: string,
  runId?: string,
): Promise<WorkflowExecutionDescription | undefined> {
  return temporal.workflow.getHandle(workflowId, runId).describe().catch(unlessMissing);
}

export function unlessMissing(error: unknown): undefined {
  if (error instanceof WorkflowNotFoundError) return undefined;
  throw error;
}

export interface StoredRecord extends RecordState {
  isOpen: boolean;
}

/** A strongly consistent read, of an open record or of the last that closed. */
export async function readRecord({ temporal }: Engine, id: string): Promise<StoredRecord | undefined> {
  const description = await describeWorkflow(temporal, id);
  const state = description?.memo?.[RECORD_MEMO] as RecordState | undefined;
  return state && { ...state, isOpen: description?.status.name === 'RUNNING' };
}

/** Applies a change, opening the record if need be. It inherits its state from the last run, however that ended. */
export async function changeRecord(
  engine: Engine,
  id: string,
  { cluster, name }: MachineRef,
  change: RecordChange,
): Promise<RecordState> {
  const { workflow } = engine.temporal;
  for (;;) {
    const args: [RecordChange] = [change];
    const changed = await workflow
      .getHandle(id)
      .executeUpdate<RecordState, [RecordChange]>(RECORD_UPDATE, { args })
      .catch(unlessMissing);
    if (changed) return changed;

    const { isOpen, ...state } = (await readRecord(engine, id)) ?? { isOpen: false, ...emptyRecord() };
    if (isOpen) continue;
    const input: RecordInput = { cluster: cluster.name, name, searchable: engine.searchable, state };
    const startWorkflowOperation = new WithStartWorkflowOperation(RECORD_WORKFLOW, {
      workflowId: id,
      workflowIdConflictPolicy: 'USE_EXISTING',
      taskQueue: Context.current().info.taskQueue,
      args: [input],
      memo: { [RECORD_MEMO]: state, machine: name },
      staticSummary: escapeMarkdown(`Machine ${name} of cluster ${cluster.name}`.slice(0, 200)),
    });
    return workflow.executeUpdateWithStart<never, RecordState, [RecordChange]>(RECORD_UPDATE, {
      args,
      startWorkflowOperation: startWorkflowOperation as never,
    });
  }
}
