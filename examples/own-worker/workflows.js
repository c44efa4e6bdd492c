import { executeChild } from '@temporalio/workflow';
import { completeBootstrap, createMachine } from 'millwright-aws/workflows';

// The engine's workflows start each other, so a worker needs them all.
export * from 'millwright-aws/workflows';

/** A workflow of your own. Start the engine's as children: do not call them as functions. */
export async function addNode(request) {
  const machine = await executeChild(createMachine, { args: [request] });
  // A real one waits here until the node has joined.
  await executeChild(completeBootstrap, { args: [{ cluster: request.cluster, name: request.name }] });
  return machine.providerID;
}
