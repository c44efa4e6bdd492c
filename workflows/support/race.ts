import { CancellationScope } from '@temporalio/workflow';

/** Ends as the first of the steps does, and cancels the others. */
export async function race<T>(...steps: (() => Promise<T>)[]): Promise<T> {
  const scope = new CancellationScope();
  try {
    return await scope.run(() => Promise.race(steps.map((step) => step())));
  } finally {
    scope.cancel();
  }
}
