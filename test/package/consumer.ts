// Compiled and run in a project that has installed the package. Were a type `any`, its expected error would be missed.
import { existsSync, readFileSync } from 'node:fs';
import { createRequire } from 'node:module';
import { type InputOf, Millwright } from 'millwright-aws';
import { type Stack, startStack } from 'millwright-aws/testing';
import { createActivities, workflowBundlePath } from 'millwright-aws/worker';
import { createMachine } from 'millwright-aws/workflows';

export async function neverCalled(millwright: Millwright, request: InputOf<'createMachine'>): Promise<string> {
  // @ts-expect-error A role is control-plane or node.
  await millwright.createMachine({ ...request, role: 'master' });
  // @ts-expect-error Activities need a client.
  createActivities({});
  // @ts-expect-error A stack is not text.
  (await startStack()) satisfies Stack satisfies string;
  // @ts-expect-error The workflow returns a machine.
  (await createMachine(request)) satisfies string;
  return (await millwright.createMachine(request)).providerID;
}

const schemaPath = createRequire(import.meta.url).resolve('millwright-aws/schemas/createMachine.request.json');

console.log(
  JSON.stringify({
    kinds: [Millwright, createActivities, createMachine].map((value) => typeof value),
    hasBundle: existsSync(workflowBundlePath),
    required: JSON.parse(readFileSync(schemaPath, 'utf8')).required,
  }),
);
