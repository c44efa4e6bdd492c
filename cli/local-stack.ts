import { type Stack, type StackOptions, startStack } from '../testing/index.js';
import { say } from './output/terminal.js';

/** Runs `work` on the test kit's stack, and stops that afterwards. */
export async function withLocalStack(options: StackOptions, work: (stack: Stack) => Promise<void>): Promise<void> {
  // The SDK's notice about Node versions is for whoever deploys a worker, and the worker gives it.
  process.env.AWS_SDK_JS_NODE_VERSION_SUPPORT_WARNING_DISABLED = 'true';
  const stack = await startStack({ ...options, log: say });
  try {
    await work(stack);
  } finally {
    await stack.stop();
  }
}
