import { DeleteTagsCommand } from '@aws-sdk/client-ec2';
import { inGroupsOf } from '../../contract/core/lists.js';
import { failure } from '../../model/failure.js';
import { type InstanceView, isEnding } from '../../model/instance.js';
import type { MachineRef } from '../../model/ledger.js';
import type { Allocation } from '../../model/resources.js';
import { incarnationOf, readOwner, TAG } from '../../model/tags.js';
import { ignoring } from '../aws/errors.js';
import { Aws } from '../aws/sessions.js';
import { tagFilter } from '../aws/tags.js';
import type { Engine } from '../engine.js';
import { isFirstAttempt, NotYet, untilDeadline } from '../runtime/waiting.js';
import { addresses } from './addresses.js';
import { hosts } from './hosts.js';
import { describeInstance } from './instances.js';
import { taggable, TAGGED_AT_ONCE } from './update.js';

export interface Tagged {
  /** Each with the time of its launch, since reads may not show a new one. */
  instances: { id: string; launchedAt: number }[];
  allocations: Allocation[];
}

const ENGINE_TAGS = Object.values(TAG).map((Key) => ({ Key }));

/**
 * Takes the engine's tags off instances and all that goes with them. It returns once reads show that, so that no later
 * search takes them for leftovers.
 */
export async function removeEngineTags(engine: Engine, { cluster, name }: MachineRef, tagged: Tagged): Promise<void> {
  const aws = await engine.aws.open(cluster);
  const { lagWindowMs } = engine.settings;
  const sent = new Set<string>();
  const mayBeDone = new Set<string>();

  async function untag(ids: string[]): Promise<void> {
    const unsent = ids.filter((id) => !sent.has(id));
    for (const Resources of inGroupsOf(TAGGED_AT_ONCE, unsent)) {
      // A policy that goes by these tags denies a call whose first reply was lost.
      const isRepeat = !isFirstAttempt() || Resources.some((id) => mayBeDone.has(id));
      for (const id of Resources) mayBeDone.add(id);
      await aws.clients.ec2
        .send(new DeleteTagsCommand({ Resources, Tags: ENGINE_TAGS }))
        .catch(isRepeat ? ignoring('denied') : undefined);
      for (const id of Resources) sent.add(id);
    }
  }

  async function step(): Promise<void> {
    const shown = await Promise.all(tagged.instances.map(({ id }) => describeInstance(aws, id)));
    const allocations = await allocationsOf(aws, cluster.name, name, tagged.allocations);
    const isUnseen = [
      ...tagged.instances.flatMap(({ launchedAt }, index) => (shown[index] ? [] : launchedAt)),
      ...tagged.allocations.flatMap(({ id = '', allocatedAt = 0 }) =>
        allocations.includes(id) || sent.has(id) ? [] : allocatedAt,
      ),
    ].some((madeAt) => Date.now() - madeAt < lagWindowMs);
    const instances = shown.filter(
      (one): one is InstanceView => one?.tags[TAG.cluster] === cluster.name && !isEnding(one),
    );

    const parts = [...taggable(instances).parts, ...instances.flatMap(({ keptVolumeIds = [] }) => keptVolumeIds)];
    await untag(parts).catch(ignoring('denied', 'not-found'));
    await untag(allocations);
    await untag(instances.map(({ id }) => id));
    if (isUnseen || instances.length + allocations.length > 0)
      throw new NotYet(`EC2 does not show ${name} without the engine's tags`);
  }

  await untilDeadline(engine, Date.now() + 2 * lagWindowMs, step, (error) =>
    error instanceof NotYet ? failure('Timeout', `${error.message}. Send the request again.`) : error,
  );
}

async function allocationsOf(aws: Aws, cluster: string, machine: string, known: Allocation[]): Promise<string[]> {
  const filters = [tagFilter(TAG.cluster, cluster), tagFilter(TAG.machine, machine)];
  const kinds = [...new Set(known.map(({ kind }) => (kind === 'address' ? addresses : hosts)))];
  const found = (await Promise.all(kinds.map((kind) => kind.search(aws, filters)))).flat();
  const owners = known.map(({ token }) => incarnationOf(token));
  return found.filter(({ tags }) => owners.includes(readOwner(tags)?.incarnation ?? '')).map(({ id }) => id);
}
