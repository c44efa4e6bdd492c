import { executeChild } from '@temporalio/workflow';
import { unwrapFailure } from 'millwright-aws';
import { completeBootstrap, createMachine } from 'millwright-aws/workflows';

// The engine's workflows start each other, so a worker needs them all.
export * from 'millwright-aws/workflows';

/** A workflow of your own. Start the engine's as children: do not call them as functions. With no capacity, it returns null. */
export async function addNode(request) {
  let machine;
  try {
    machine = await executeChild(createMachine, { args: [request] });
  } catch (error) {
    if (unwrapFailure(error)?.type === 'NoCapacity') return null;
    // Temporal fails a workflow only for its own errors, so throw the one that was caught.
    throw error;
  }

  // A real one waits here until the node has joined.
  await executeChild(completeBootstrap, { args: [{ cluster: request.cluster, name: request.name }] });
  return machine.providerID;
}
