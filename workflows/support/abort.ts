import { CancellationScope, isCancellation, setHandler } from '@temporalio/workflow';
import { aborted } from '../../model/failure.js';
import type { Abort } from '../../model/messages.js';
import { abortSignal } from './children.js';

/** Lets a delete stop a create or a rollout. The work sees a cancellation, and the caller sees `Aborted`. */
export class Abortable {
  abort?: Abort;
  private readonly scopes = new Set<CancellationScope>();

  constructor(private readonly what: string) {
    setHandler(abortSignal, (abort) => {
      this.abort ??= abort;
      for (const scope of this.scopes) scope.cancel();
    });
  }

  async run<T>(work: () => Promise<T>): Promise<T> {
    const scope = new CancellationScope();
    this.scopes.add(scope);
    if (this.abort) scope.cancel();
    try {
      return await scope.run(work);
    } catch (error) {
      throw this.explain(error);
    } finally {
      this.scopes.delete(scope);
    }
  }

  /** Runs work that a cancel must let finish. A delete can still stop it. */
  despiteCancel<T>(work: () => Promise<T>): Promise<T> {
    return CancellationScope.nonCancellable(() => this.run(work));
  }

  explain(error: unknown): unknown {
    return this.abort && isCancellation(error) ? aborted(this.what) : error;
  }
}
