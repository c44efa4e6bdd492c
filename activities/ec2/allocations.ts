import type { Filter } from '@aws-sdk/client-ec2';
import type { Allocation } from '../../contract/resources.js';
import { TAG, type Tags } from '../../contract/tags.js';
import { isAws } from '../aws/errors.js';
import type { Aws } from '../aws/sessions.js';
import { tagFilter } from '../aws/tags.js';
import type { Outcome, Remover } from '../cleanup/remover.js';
import { NotYet } from '../runtime/waiting.js';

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
    const startedAt = Date.now();
    const isRecent = (time: number): boolean => Date.now() - time < settings.lagWindowMs;
    let mayBeReleased = false;

    return async () => {
      // The report names the resource by this id.
      allocation.id ??= await findByToken(kind, aws, allocation.token);
      if (!allocation.id) {
        if (allocation.unsettled && isRecent(startedAt))
          throw new NotYet('it may have been allocated, and not show yet');
        return 'already-gone';
      }
      try {
        return await kind.release(aws, allocation.id);
      } catch (error) {
        mayBeReleased ||= isAws(error, 'unknown');
        const allocatedAt = allocation.unsettled ? startedAt : (allocation.allocatedAt ?? 0);
        if (isAws(error, 'not-found') && isRecent(allocatedAt) && !mayBeReleased) throw new NotYet(error.message);
        throw error;
      }
    };
  };
}
