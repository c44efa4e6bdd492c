import { isDisowned, isEnding } from '../../model/instance.js';
import type { ClusterContents } from '../../model/inventory.js';
import { type ClusterRef, hasNothingLeft, isOnRecord } from '../../model/ledger.js';
import { isEmptyPool } from '../../model/pool.js';
import { ofKind, REGISTRATION_KINDS } from '../../model/resources.js';
import { type Engine, openCluster } from '../engine.js';
import { amendCluster, readCluster } from '../records/cluster.js';
import { currentWorkflow } from '../runtime/waiting.js';
import { knownUse, rememberedCluster, surveyCluster, type SurveyedMachine } from './survey.js';

/**
 * Returns the machines and pools that a cluster's delete has to visit. It also writes: it removes the other names from the
 * cluster's record, which needs no lock behind the fence. If EC2 cannot be searched, the delete's last search reports that.
 */
export async function findClusterMachines(
  engine: Engine,
  ref: ClusterRef,
  liveOnly: boolean,
): Promise<ClusterContents> {
  const session = await openCluster(engine, ref);
  // A fence can be lost when two workers open the record at once, and 0.1.0's deletes raised none.
  const { deletes } = await readCluster(session);
  if (!deletes.some(({ runId }) => runId === currentWorkflow().runId))
    await amendCluster(session, { fence: currentWorkflow() });

  const survey = await surveyCluster(session, { liveOnly, toleratesAwsErrors: true });
  const machines = survey.machines.flatMap((machine) => {
    const { name, record, instances } = machine;
    const live = instances.filter(({ state }) => state !== 'terminated');
    if (!record.isOpen && hasNothingLeft(record.ledger) && live.length === 0) return [];
    const isKnown = record.ledger.machine !== undefined && live.every(({ id }) => isOnRecord(record.ledger, id));
    return [{ name, isOnRecord: isKnown, terminable: terminableInstance(machine) }];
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
  return { machines, pools, cluster: rememberedCluster(ref.cluster, survey), ...knownUse(ref.cluster, survey) };
}

/** The instance's id, if its machine is finished and on record, nobody holds its lock, and it has no balancer to leave first. */
function terminableInstance({ record, lockedFor, instance }: SurveyedMachine): string | undefined {
  const { machine } = record.ledger;
  if (lockedFor || machine?.stage !== 'established' || ofKind(machine.resources, ...REGISTRATION_KINDS).length > 0)
    return undefined;
  // Without `ready`, a master may be in balancers that its ledger does not list.
  if (machine.role === 'control-plane' && !machine.ready) return undefined;
  return instance && !isEnding(instance) && !isDisowned(instance, machine.cluster.name) ? instance.id : undefined;
}
