import type { Cluster } from '../../contract/schemas/cluster.js';
import { asRemembered, isBare } from '../../model/cluster.js';
import { isDisowned, isEnding } from '../../model/instance.js';
import type { ClusterContents, KnownUse } from '../../model/inventory.js';
import { type ClusterRef, hasNothingLeft, instanceOf, isOnRecord } from '../../model/ledger.js';
import { isEmptyPool } from '../../model/pool.js';
import { ofKind, REGISTRATION_KINDS } from '../../model/resources.js';
import type { Engine } from '../engine.js';
import { amendCluster, readCluster } from '../records/cluster.js';
import { currentWorkflow } from '../runtime/waiting.js';
import { type Survey, surveyCluster, type SurveyedMachine } from './survey.js';

export function knownUse(cluster: Cluster, { ledger, machines, pools }: Survey): KnownUse {
  const copies = pools.flatMap(({ state }) => state.ledger.copies.map(({ resource }) => resource));
  const resources = [...machines.flatMap((machine) => machine.resources), ...copies];
  // 0.1.0 entered its buckets in no record, so the clusters that its machines remember must name them.
  const ofFirstRelease = isBare(cluster)
    ? machines.flatMap(
        ({
          record: {
            ledger: { machine },
          },
        }) => (machine && !machine.applied ? machine.cluster : []),
      )
    : [];
  const buckets = [
    ...[cluster, ...ofFirstRelease].map(({ s3Bucket }) => s3Bucket?.name ?? []),
    ledger.buckets,
    ofKind(resources, 'object').map(({ bucket }) => bucket),
  ].flat();
  return { kinds: [...new Set(resources.map(({ kind }) => kind))], buckets: [...new Set(buckets)] };
}

export function remembered(cluster: Cluster, { ledger, machines, pools }: Survey): Cluster {
  const ofMachines = machines.map(({ record }) => record.ledger.machine?.cluster);
  return asRemembered(cluster, [
    ledger.cluster,
    ...ofMachines,
    ...pools.map(({ record }) => record.ledger.settings?.cluster),
  ]);
}

/** Only of a finished machine that no workflow is changing, and that has no balancer to leave first. */
function terminableInstance({ record: { queue, ledger }, instances }: SurveyedMachine): string | undefined {
  const machine = queue.length === 0 ? ledger.machine : undefined;
  if (machine?.stage !== 'established' || ofKind(machine.resources, ...REGISTRATION_KINDS).length > 0) return undefined;
  if (machine.role === 'control-plane' && !machine.ready) return undefined;
  const instance = instances.find(({ id }) => id === instanceOf(machine)?.id);
  return instance && !isEnding(instance) && !isDisowned(instance, machine.cluster.name) ? instance.id : undefined;
}

/**
 * The machines and pools that have something for a cluster's delete to do. The other names are struck off its record,
 * which needs no lock behind the fence. If EC2 cannot be searched, the delete's last search reports that.
 */
export async function findClusterMachines(
  engine: Engine,
  { cluster }: ClusterRef,
  liveOnly: boolean,
): Promise<ClusterContents> {
  const aws = await engine.aws.open(cluster);
  // A delete of 0.1.0 has raised no fence, and one can be lost when two workers open the record at once.
  const { deletes } = await readCluster(engine, aws, cluster.name);
  if (!deletes.some(({ runId }) => runId === currentWorkflow().runId))
    await amendCluster(engine, aws, cluster.name, { fence: currentWorkflow() });
  const survey = await surveyCluster(engine, aws, cluster, { liveOnly, toleratesAwsErrors: true });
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
  if (strike.machines.length + strike.pools.length > 0) await amendCluster(engine, aws, cluster.name, { strike });
  return { machines, pools, cluster: remembered(cluster, survey), ...knownUse(cluster, survey) };
}
