import { failure } from '../../model/failure.js';
import { Context } from '@temporalio/activity';
import { isGrpcServiceError } from '@temporalio/client';
import { deleteAuditSchedule } from '../../client/audit-schedule.js';
import type { ClusterContents } from '../../model/inventory.js';
import { type ClusterRef, hasNothingLeft, isOnRecord } from '../../model/ledger.js';
import { isEmptyPool } from '../../model/pool.js';
import { managedRefusal } from '../../planning/manager.js';
import { type Engine, openCluster } from '../engine.js';
import { amendCluster, readCluster } from '../records/cluster.js';
import { currentWorkflow } from '../runtime/waiting.js';
import { knownUse, rememberedCluster, surveyCluster } from '../surveys/survey.js';
import { terminableInstance } from './bulk.js';

/** gRPC's PERMISSION_DENIED and UNIMPLEMENTED. */
const NO_SCHEDULES = [7, 12];

/** A worker that may not touch schedules must still be able to delete a cluster. */
async function endAudits({ temporal }: Engine, { cluster }: ClusterRef): Promise<void> {
  const { info, log } = Context.current();
  try {
    await deleteAuditSchedule(temporal, info.taskQueue, { cluster });
  } catch (error) {
    const { cause } = error as Error;
    if (!isGrpcServiceError(cause) || !NO_SCHEDULES.includes(cause.code)) throw error;
    log.warn('An audit schedule could not be removed', { cluster: cluster.name, reason: cause.details });
  }
}

/**
 * Raises the fence, ends the audits, and returns the machines and pools that a cluster's delete has to visit. It removes the
 * other names from the cluster's record, which needs no lock behind the fence. If EC2 cannot be searched, the delete's
 * last search reports that.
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
  if (!liveOnly) await endAudits(engine, ref);

  const survey = await surveyCluster(session, { liveOnly, toleratesAwsErrors: true });
  // EC2 may not have answered the request's own check, and the bulk delete makes no other.
  if (survey.managedBy) throw failure('Conflict', managedRefusal(ref.cluster.name, survey.managedBy, true));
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
