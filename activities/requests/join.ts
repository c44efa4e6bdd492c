import { Context } from '@temporalio/activity';
import { type Client, WorkflowFailedError, WorkflowNotFoundError } from '@temporalio/client';
import { abortable, translateError } from '../../client/calls.js';
import { MillwrightError } from '../../client/errors.js';
import { type KeyedRequest, type Outcome, runOfKey } from '../../client/request-keys.js';
import { heirIdOf } from '../../client/resets.js';
import { workflowIdOfKey } from '../../client/run-names.js';
import type { Execution } from '../../model/messages.js';
import type { Engine } from '../engine.js';
import { unlessMissing } from '../runtime/executions.js';

/**
 * Waits for the run that has a key, for a caller's workflow that found the key taken. `client/child.ts` of any release
 * may call this, so its arguments and its result must stay as they are.
 */
export async function joinRequest(
  { temporal, keys }: Engine,
  keyed: KeyedRequest,
  { cancels }: { cancels: boolean },
): Promise<Outcome> {
  try {
    const workflowId = workflowIdOfKey(keyed.key);
    const runId = await runOfKey(temporal, keyed, () => keys);
    if (cancels) await temporal.workflow.getHandle(workflowId).cancel().catch(unlessMissing);
    const { cancellationSignal } = Context.current();
    return { result: await abortable(temporal, cancellationSignal, () => resultOf(temporal, { workflowId, runId })) };
  } catch (error) {
    const known = translateError(error);
    if (known instanceof MillwrightError)
      return { failure: { type: known.type, message: known.message, details: known.details } };
    // Only trouble with Temporal itself is worth another attempt.
    if (!(error instanceof WorkflowFailedError || error instanceof WorkflowNotFoundError)) throw error;
    const message = `The run of key "${keyed.key}" gave no outcome: ${error.message}`;
    return { failure: { type: 'Aborted', message, details: {} } };
  }
}

/** Follows the resets of an upgrade. Unlike the library, it leaves a console sealed, since a history records the result. */
async function resultOf(temporal: Client, { workflowId, runId }: Execution): Promise<unknown> {
  const handle = temporal.workflow.getHandle(workflowId, runId);
  return handle.result().catch(async (error: unknown) => {
    const heirId = heirIdOf(await handle.describe());
    if (!heirId) throw error;
    return resultOf(temporal, { workflowId, runId: heirId });
  });
}
