import type { RequestOf } from '../../contract/schemas/requests.js';
import type { ResultOf } from '../../contract/schemas/results.js';
import { isFenced } from '../../model/cluster.js';
import { aborted } from '../../model/failure.js';
import type { ClusterRef } from '../../model/ledger.js';
import type { AcceptedHooks } from '../../model/requests.js';
import type { Engine } from '../engine.js';
import { amendCluster, endedDeletes, readCluster } from '../records/cluster.js';
import { acceptedHooks } from '../requests/accept.js';
import { recordedInput } from '../runtime/recorded-input.js';
import { currentWorkflow } from '../runtime/waiting.js';

/** Stores the hooks of the calling workflow's request in the cluster's record. */
export async function rememberHooks(
  engine: Engine,
  { cluster }: ClusterRef,
  requestedAt: number,
): Promise<ResultOf<'setHooks'>> {
  const { hooks } = (await recordedInput(engine, currentWorkflow())) as RequestOf<'setHooks'>;
  const aws = await engine.aws.open(cluster);
  const ended = await endedDeletes(engine, await readCluster(engine, aws, cluster.name));
  const ledger = await amendCluster(engine, aws, cluster.name, { ended, hooks: { value: hooks, requestedAt } });
  if (hooks && isFenced(ledger, requestedAt)) throw aborted(`the setting of cluster ${cluster.name}'s hooks`);
  return { hooks };
}

export async function rememberedHooks(engine: Engine, { cluster }: ClusterRef): Promise<AcceptedHooks | undefined> {
  const { hooks } = await readCluster(engine, await engine.aws.open(cluster), cluster.name);
  return hooks && acceptedHooks(hooks);
}
