import { CancellationScope, isCancellation, setHandler } from '@temporalio/workflow';
import { failure } from '../../model/failure.js';
import type { Abort } from '../../model/messages.js';
import { abortSignal } from '../support/messages.js';

export function aborted(name: string): Error {
  const advice = 'Send the request again if the machine is still wanted.';
  return failure('Aborted', `A delete stopped the create of machine ${name}. ${advice}`);
}

/** Lets a delete stop a create, which feels it as a cancellation and reports it as `Aborted`. */
export class Abortable {
  request?: Abort;
  private readonly scope = new CancellationScope();

  constructor(private readonly name: string) {
    setHandler(abortSignal, (request) => {
      this.request ??= request;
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
    return this.request && isCancellation(error) ? aborted(this.name) : error;
  }
}
