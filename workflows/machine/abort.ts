import { CancellationScope, isCancellation, setHandler } from '@temporalio/workflow';
import type { AbortOrder } from '../../contract/internal.js';
import { failure } from '../../contract/typed-failure.js';
import { abortSignal } from '../support/messages.js';

export function aborted(name: string): Error {
  const advice = 'Send the request again if the machine is still wanted.';
  return failure('Aborted', `A delete stopped the create of machine ${name}. ${advice}`);
}

/** Lets a delete stop a create, which feels it as a cancellation and reports it as `Aborted`. */
export class Abortable {
  order?: AbortOrder;
  private readonly scope = new CancellationScope();

  constructor(private readonly name: string) {
    setHandler(abortSignal, (order) => {
      this.order ??= order;
      this.scope.cancel();
    });
  }

  async run<T>(work: () => Promise<T>): Promise<T> {
    try {
      return await this.scope.run(work);
    } catch (error) {
      throw this.explain(error);
    }
  }

  explain(error: unknown): unknown {
    return this.order && isCancellation(error) ? aborted(this.name) : error;
  }
}
