import { uniqueBy } from '../../contract/lists.js';
import type { Cluster } from '../../contract/schemas/cluster.js';
import type { Machine } from '../../contract/schemas/results.js';
import { isEnding, toMachine } from '../../model/instance.js';
import { ofKind, type StoredObject } from '../../model/resources.js';
import { parseObjectKey } from '../../model/stored-names.js';
import { AwsError } from '../aws/errors.js';
import type { Aws } from '../aws/sessions.js';
import type { Engine } from '../engine.js';
import { patienceFor } from '../runtime/remover.js';
import { keepTrying } from '../runtime/waiting.js';
import { listObjects } from './search.js';
import { surveyCluster, type SurveyedMachine } from './survey.js';

export interface ClusterRef {
  cluster: Cluster;
}

/** The kinds of resource, and the buckets, that a cluster is known to have used. */
export interface KnownUse {
  kinds: string[];
  buckets: string[];
}

export function knownUse(cluster: Cluster, machines: SurveyedMachine[]): KnownUse {
  const resources = machines.flatMap((machine) => machine.resources);
  const buckets = [cluster.s3Bucket?.name ?? [], ofKind(resources, 'object').map(({ bucket }) => bucket)].flat();
  return { kinds: [...new Set(resources.map(({ kind }) => kind))], buckets: [...new Set(buckets)] };
}

export interface ClusterMachine {
  name: string;
  /** EC2 shows no instance of this name that its record lacks, so its delete need not search again. */
  isOnRecord: boolean;
  /** The id of its instance, if that may be terminated ahead of its delete. */
  terminable?: string;
}

/** Only of a finished machine that no workflow is changing, and that has no balancer to leave first. */
function terminableInstance({ record, instances }: SurveyedMachine): string | undefined {
  const machine = record?.queue.length === 0 ? record.ledger.machine : undefined;
  if (machine?.stage !== 'established' || ofKind(machine.resources, 'target', 'classic-target').length > 0)
    return undefined;
  const [recorded] = ofKind(machine.resources, 'instance');
  return instances.find((instance) => instance.id === recorded?.id && !isEnding(instance))?.id;
}

/** The machines that have something for a delete to do. */
export async function findClusterMachines(
  engine: Engine,
  { cluster }: ClusterRef,
  liveOnly: boolean,
): Promise<KnownUse & { machines: ClusterMachine[] }> {
  const surveyed = await surveyCluster(engine, await engine.aws.open(cluster), cluster, { liveOnly });
  const machines = surveyed.flatMap((machine) => {
    const { name, record, instances } = machine;
    const recorded = record?.ledger.machine;
    const live = instances.filter(({ state }) => state !== 'terminated');
    const isOnRecord = recorded !== undefined && live.every(({ facts }) => facts?.incarnation === recorded.id);
    return record?.isOpen || recorded || live.length > 0
      ? [{ name, isOnRecord, terminable: terminableInstance(machine) }]
      : [];
  });
  return { machines, ...knownUse(cluster, surveyed) };
}

export async function describeMachines(engine: Engine, { cluster }: ClusterRef, names?: string[]): Promise<Machine[]> {
  const machines = await surveyCluster(engine, await engine.aws.open(cluster), cluster, { alsoNamed: names });
  return machines
    .filter(({ name }) => names?.includes(name) ?? true)
    .flatMap((machine) => currentState(engine, machine));
}

function currentState({ settings }: Engine, { name, record, instances }: SurveyedMachine): Machine[] {
  const { ready, warnings = [] } = record?.ledger.machine ?? {};
  const shown = instances
    .filter(({ id, state }) => state !== 'terminated' || id === ready?.machine.instanceId)
    .map((instance) => toMachine(name, instance, warnings));
  if (!ready) return shown;
  const own = shown.find(({ instanceId }) => instanceId === ready.machine.instanceId);
  if (own && own.state !== 'pending') return shown;
  // The create saw it running, so a read that says less is lagging, or comes long after a termination.
  const mayLag = Date.now() - ready.at < settings.lagWindowMs;
  const remembered = mayLag ? ready.machine : (own ?? { ...ready.machine, state: 'terminated', addresses: [] });
  return [remembered, ...shown.filter((machine) => machine !== own)];
}

export interface BucketContents {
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
  const buckets = cluster.s3Bucket
    ? [cluster.s3Bucket.name]
    : knownUse(cluster, await surveyCluster(engine, aws, cluster)).buckets;
  const contents: BucketContents = { buckets, objects: [], warnings: [] };
  for (const bucket of buckets) {
    const patience = patienceFor(cluster, 'object', { cleanupMs });
    const objects = await keepTrying(engine, patience, () => listObjects(aws, cluster.name, bucket)).catch(
      (error: unknown) => {
        if (!(error instanceof AwsError)) throw error;
        contents.warnings.push(
          `bucket ${bucket} could not be listed, so only objects on record were tried: ${error.message}`,
        );
        return recordedObjects(engine, aws, cluster, bucket);
      },
    );
    contents.objects.push(...objects.map((resource) => ({ machine: parseObjectKey(resource.key)?.machine, resource })));
  }
  return contents;
}

async function recordedObjects(engine: Engine, aws: Aws, cluster: Cluster, bucket: string): Promise<StoredObject[]> {
  const resources = (await surveyCluster(engine, aws, cluster)).flatMap((machine) => machine.resources);
  return uniqueBy(
    ofKind(resources, 'object').filter((object) => object.bucket === bucket),
    ({ key }) => key,
  );
}
