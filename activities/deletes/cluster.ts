import type { ClusterContents } from '../../model/inventory.js';
import { type ClusterRef, hasNothingLeft, isOnRecord } from '../../model/ledger.js';
import { isEmptyPool } from '../../model/pool.js';
import { type Engine, openCluster } from '../engine.js';
import { amendCluster, readCluster } from '../records/cluster.js';
import { currentWorkflow } from '../runtime/waiting.js';
import { knownUse, rememberedCluster, surveyCluster } from '../surveys/survey.js';
import { terminableInstance } from './bulk.js';

/**
 * Raises the fence, and returns the machines and pools that a cluster's delete has to visit. It removes the other names from
 * the cluster's record, which needs no lock behind the fence. If EC2 cannot be searched, the delete's last search reports that.
 */
export async function fenceAndListMachines(
  engine: Engine,
  ref: ClusterRef,
  liveOnly: boolean,
): Promise<ClusterContents> {
  const session = await openCluster(engine, ref);
  // A fence can be lost when two workers open the record at once.
  const { deletes } = await readCluster(session);
  if (!deletes.some(({ runId }) => runId === currentWorkflow().runId))
    await amendCluster(session, { fence: currentWorkflow() });

  const survey = await surveyCluster(session, { liveOnly, toleratesAwsErrors: true });
  const machines = survey.machines.flatMap((machine) => {
    const { name, record, instances } = machine;
    const live = instances.filter(({ state }) => state !== 'terminated');
    if (!record.isOpen && hasNothingLeft(record.ledger) && live.length === 0) return [];
    const isKnown = record.ledger.machine !== undefined && live.every(({ id }) => isOnRecord(record.ledger, id));
    return [{ name, isOnRecord: isKnown, terminable: isKnown ? terminableInstance(machine) : undefined }];
  });
  const pools = survey.pools
    .filter(({ record, state }) => record.isOpen || !isEmptyPool(record.ledger) || state.members.length > 0)
    .map(({ name }) => name);

  const busy = new Set(machines.map(({ name }) => name));
  const strike = {
    machines: Object.keys(survey.ledger.machines).filter((name) => !busy.has(name)),
    pools: survey.ledger.pools.filter((name) => !pools.includes(name)),
  };
  if (strike.machines.length + strike.pools.length > 0) await amendCluster(session, { strike });
  const holdsKeys = survey.ledger.keys !== undefined;
  return {
    machines,
    pools,
    holdsKeys,
    cluster: rememberedCluster(ref.cluster, survey),
    ...knownUse(ref.cluster, survey),
  };
}
