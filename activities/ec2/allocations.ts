import type { Filter } from '@aws-sdk/client-ec2';
import type { Tags } from '../../contract/core/ec2.js';
import type { Allocation } from '../../model/resources.js';
import { TAG } from '../../model/tags.js';
import { isAws } from '../aws/errors.js';
import type { Aws } from '../aws/sessions.js';
import { tagFilter } from '../aws/tags.js';
import type { Outcome, Remover } from '../runtime/remover.js';
import { isFirstAttempt, NotYet } from '../runtime/waiting.js';

export interface FoundAllocation {
  id: string;
  tags: Tags;
}

/** What Elastic IPs and dedicated hosts have in common. */
export interface AllocationKind {
  search(aws: Aws, filters: Filter[]): Promise<FoundAllocation[]>;
  release(aws: Aws, id: string): Promise<Outcome>;
}

export async function findByToken(kind: AllocationKind, aws: Aws, token: string): Promise<string | undefined> {
  const [found] = await kind.search(aws, [tagFilter(TAG.token, token)]);
  return found?.id;
}

export function allocationRemover(kind: AllocationKind): Remover<Allocation> {
  return ({ aws, settings }, allocation) => {
    const { token, unsettled, allocatedAt = 0 } = allocation;
    const startedAt = Date.now();
    const mayLag = (writtenAt: number): boolean => Date.now() - writtenAt < settings.lagWindowMs;
    let mayBeReleased = !isFirstAttempt();

    return async () => {
      // The report names the resource by this id.
      allocation.id ??= await findByToken(kind, aws, token);
      if (!allocation.id) {
        if (unsettled && mayLag(allocatedAt)) throw new NotYet('it may have been allocated, and not show yet');
        return 'already-gone';
      }
      try {
        return await kind.release(aws, allocation.id);
      } catch (error) {
        mayBeReleased ||= isAws(error, 'unknown');
        if (!isAws(error, 'not-found', 'denied', 'AuthFailure')) throw error;
        // What has been released has no owner and no tags, so EC2 may deny the call where it means "not found".
        // `AuthFailure` is its answer once another account has the address.
        const isShown = error.errorClass !== 'not-found' && (await findByToken(kind, aws, token)) !== undefined;
        if (isShown) throw mayBeReleased && mayLag(startedAt) ? new NotYet(error.message) : error;
        if (!mayBeReleased && mayLag(allocatedAt)) throw new NotYet(error.message);
        if (error.errorClass === 'not-found') throw error;
        return 'already-gone';
      }
    };
  };
}
