import { someOf, uniqueBy } from '../../contract/lists.js';
import type { Cluster } from '../../contract/schemas/cluster.js';
import { asRemembered } from '../../model/cluster.js';
import { failure } from '../../model/failure.js';
import { isEnding } from '../../model/instance.js';
import type { ClusterContents, KnownUse } from '../../model/inventory.js';
import { type ClusterRef, hasNothingLeft, incarnationsIn, instanceOf, isOnRecord } from '../../model/ledger.js';
import { isEmptyPool } from '../../model/pool.js';
import { ofKind, REGISTRATION_KINDS, type Resource, type StoredObject } from '../../model/resources.js';
import { parseObjectKey } from '../../model/stored-names.js';
import { AwsError } from '../aws/errors.js';
import type { Engine } from '../engine.js';
import { amendCluster } from '../records/cluster.js';
import { hasVanished } from '../records/lock.js';
import { patienceFor } from '../runtime/remover.js';
import { keepTrying } from '../runtime/waiting.js';
import { listObjects } from './search.js';
import { type Survey, surveyCluster, type SurveyedMachine } from './survey.js';

export function knownUse(cluster: Cluster, { ledger, machines, pools }: Survey): KnownUse {
  const copies = pools.flatMap(({ stock }) => stock.ledger.copies.map(({ resource }) => resource));
  const resources = [...machines.flatMap((machine) => machine.resources), ...copies];
  const buckets = [
    cluster.s3Bucket?.name ?? [],
    ledger.buckets,
    ofKind(resources, 'object').map(({ bucket }) => bucket),
  ].flat();
  return { kinds: [...new Set(resources.map(({ kind }) => kind))], buckets: [...new Set(buckets)] };
}

function remembered(cluster: Cluster, { ledger, machines, pools }: Survey): Cluster {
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
  return instances.find((instance) => instance.id === instanceOf(machine)?.id && !isEnding(instance))?.id;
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
  const survey = await surveyCluster(engine, aws, cluster, { liveOnly, mayBeBlind: true });
  const machines = survey.machines.flatMap((machine) => {
    const { name, record, instances } = machine;
    const live = instances.filter(({ state }) => state !== 'terminated');
    if (!record.isOpen && hasNothingLeft(record.ledger) && live.length === 0) return [];
    const isKnown = record.ledger.machine !== undefined && live.every(({ id }) => isOnRecord(record.ledger, id));
    return [{ name, isOnRecord: isKnown, terminable: terminableInstance(machine) }];
  });
  const pools = survey.pools
    .filter(({ record, stock }) => record.isOpen || !isEmptyPool(record.ledger) || stock.members.length > 0)
    .map(({ name }) => name);

  const busy = new Set(machines.map(({ name }) => name));
  const strike = {
    machines: Object.keys(survey.ledger.machines).filter((name) => !busy.has(name)),
    pools: survey.ledger.pools.filter((name) => !pools.includes(name)),
  };
  if (survey.ledger.deletes.length > 0 && strike.machines.length + strike.pools.length > 0)
    await amendCluster(engine, aws, cluster.name, { strike });
  return { machines, pools, cluster: remembered(cluster, survey), ...knownUse(cluster, survey) };
}

export interface BucketContents extends Partial<ClusterRef> {
  buckets: string[];
  objects: { machine?: string; resource: StoredObject }[];
  warnings: string[];
}

/** The cluster's objects: those that a listing shows or, if the bucket cannot be listed, those on record. */
export async function findBootstrapObjects(
  engine: Engine,
  { cluster }: ClusterRef,
  cleanupMs: number,
): Promise<BucketContents> {
  const aws = await engine.aws.open(cluster);
  const look = (): Promise<Survey> => surveyCluster(engine, aws, cluster, { mayBeBlind: true });
  const before = cluster.s3Bucket ? undefined : await look();
  const buckets = before ? knownUse(cluster, before).buckets : [cluster.s3Bucket?.name ?? ''];
  const warnings: string[] = [];
  const patience = patienceFor(cluster, 'object', { cleanupMs });
  const listings = await Promise.all(
    buckets.map((bucket) =>
      keepTrying(engine, patience, () => listObjects(aws, cluster.name, bucket)).catch((error: unknown) => {
        if (!(error instanceof AwsError)) throw error;
        warnings.push(`bucket ${bucket} could not be listed, so only objects on record were tried: ${error.message}`);
      }),
    ),
  );

  // After the listings, so that whoever stored a listed object is on record.
  const survey = await look();
  await refuseWhileLaunching(engine, survey, buckets);
  const copies = survey.pools.flatMap(({ stock }) => stock.ledger.copies.map(({ resource }) => resource));
  const recorded = uniqueBy(
    ofKind([...survey.machines.flatMap(({ resources }) => resources), ...copies], 'object'),
    ({ key }) => key,
  );
  const objects = buckets.flatMap(
    (bucket, index) => listings[index] ?? recorded.filter((object) => object.bucket === bucket),
  );
  return {
    cluster: remembered(cluster, survey),
    buckets,
    warnings,
    objects: objects.map((resource) => ({ machine: parseObjectKey(resource.key)?.machine, resource })),
  };
}

/** A machine that has not started yet would have nothing to boot from. */
async function refuseWhileLaunching(engine: Engine, { machines, pools }: Survey, buckets: string[]): Promise<void> {
  const isInBucket = (resources: Resource[]): boolean =>
    ofKind(resources, 'object').some(({ bucket }) => buckets.includes(bucket));
  const launching = [
    ...machines.filter(({ record }) =>
      incarnationsIn(record.ledger).some(({ stage, resources }) => stage === 'making' && isInBucket(resources)),
    ),
    ...pools.filter(
      ({ record }) =>
        record.queue[0]?.intent === 'create' && isInBucket(record.ledger.copies.map(({ resource }) => resource)),
    ),
  ];
  const names = pools
    .filter(
      ({ stock }) =>
        stock.members.some(({ isStarting }) => isStarting) &&
        isInBucket(stock.ledger.copies.map(({ resource }) => resource)),
    )
    .map(({ name }) => name);
  for (const {
    name,
    record: {
      queue: [holder],
    },
  } of launching)
    if (holder && !(await hasVanished(engine, holder))) names.push(name);
  if (names.length === 0) return;
  throw failure(
    'Conflict',
    `The bucket holds data that ${someOf([...new Set(names)], 5, ', ')} must still boot from. Wait until the launches end, or delete them.`,
  );
}
