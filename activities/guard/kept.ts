import { uniqueBy } from '../../contract/core/lists.js';
import type { HookMachine } from '../../contract/schemas/results.js';
import type { Amendment } from '../../model/cluster.js';
import { isEnding } from '../../model/instance.js';
import type { ClusterRef } from '../../model/ledger.js';
import type { Kept } from '../../model/removal.js';
import { describeInstance } from '../ec2/instances.js';
import { type Engine, openCluster } from '../engine.js';
import { amendCluster, readCluster } from '../records/cluster.js';
import { readRecord, recordOf } from '../records/store.js';
import { readPromptly } from '../runtime/waiting.js';
import { machinesIn } from '../surveys/listing.js';
import { scopeOf, surveyCluster } from '../surveys/survey.js';

// The activities for machines that were to be removed, and stay.

/** Those of the instances that have not begun to terminate. */
export function findLive(engine: Engine, ref: ClusterRef, ids: string[]): Promise<string[]> {
  return readPromptly(engine, ref, async ({ aws }) => {
    const instances = await Promise.all(ids.map((id) => describeInstance(aws, id)));
    return instances.flatMap((instance) => (instance && !isEnding(instance) ? instance.id : []));
  });
}

/** Those of the machines' instances that have a deadline. It reads only their records. */
export async function findInterrupted(engine: Engine, ref: ClusterRef, machines: HookMachine[]): Promise<string[]> {
  const { aws } = await openCluster(engine, ref);
  const addresses = machines.map(({ name, pool }) =>
    recordOf(pool ? 'pool' : 'machine', aws, ref.cluster.name, pool ?? name),
  );
  const records = await Promise.all(uniqueBy(addresses, ({ id }) => id).map((address) => readRecord(engine, address)));
  return records.flatMap(({ disruptions = [] }) =>
    disruptions.flatMap(({ instanceId, deadline }) => (deadline ? instanceId : [])),
  );
}

export async function noteKept(engine: Engine, ref: ClusterRef, kept: Amendment['kept']): Promise<void> {
  await amendCluster(await openCluster(engine, ref), { kept });
}

/** The call of `afterKeep` that the cluster is owed, if any. */
export function findUnrestored(engine: Engine, ref: ClusterRef): Promise<Kept | undefined> {
  return readPromptly(engine, ref, async (session) => {
    const { unrestored } = await readCluster(session);
    if (!unrestored) return undefined;
    const { names, abandoned } = unrestored;
    const survey = await surveyCluster(session, { only: scopeOf(names) });
    if (survey.managedBy) return undefined;
    const machines = machinesIn(survey, names);
    return { machines: machines.filter(({ instanceId }) => instanceId), abandoned, owed: unrestored };
  });
}
