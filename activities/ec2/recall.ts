import type { Cluster } from '../../contract/schemas/cluster.js';
import { failure } from '../../model/failure.js';
import { type InstanceView, isEnding } from '../../model/instance.js';
import type { Incarnation, MachineRef } from '../../model/ledger.js';
import { type Resource, storedData } from '../../model/resources.js';
import { clientToken, type MachineFacts } from '../../model/tags.js';
import type { Engine } from '../engine.js';
import { keepTrying, ranOutOfPatience } from '../runtime/waiting.js';
import { instancesOfMachine } from './instances.js';

export interface TaggedMachine {
  incarnation: Incarnation;
  instanceId: string;
  isEnding: boolean;
}

/** What EC2's tags alone say of a name, newest first. `patienceMs` bounds the wait for an AWS that is failing. */
export async function findMachineByTags(
  engine: Engine,
  { cluster, name }: MachineRef,
  patienceMs?: number,
): Promise<TaggedMachine[]> {
  const aws = await engine.aws.open(cluster);
  const patience = { deadline: Date.now() + (patienceMs ?? Infinity), outlastThrottling: true };
  const instances = await keepTrying(engine, patience, () => instancesOfMachine(aws, cluster.name, name)).catch(
    (error: unknown) => {
      if (!ranOutOfPatience(error)) throw error;
      throw failure('Timeout', `Could not search EC2 for machine ${name}: ${error.message}. Try again.`);
    },
  );
  return instances
    .flatMap((instance) => (instance.facts ? [taggedMachine(cluster, instance, instance.facts)] : []))
    .sort((a, b) => (a.incarnation.id < b.incarnation.id ? 1 : -1));
}

export function taggedMachine(cluster: Cluster, instance: InstanceView, facts: MachineFacts): TaggedMachine {
  const { incarnation: id, role, digest, ttlMs, data, extras, token } = facts;
  const resources: Resource[] = [
    { kind: 'instance', id: instance.id, incarnation: id, launchedAt: instance.launchedAt },
    ...(data ? [storedData(data, role, facts)] : []),
    ...extras.map((kind) => ({ kind, token: kind === 'host' ? token : clientToken(id, kind) })),
  ];
  const dataExpiresAt = data && instance.launchedAt + ttlMs;
  return {
    incarnation: { id, role, digest, cluster, stage: 'established', resources, ttlMs, dataExpiresAt, warnings: [] },
    instanceId: instance.id,
    isEnding: isEnding(instance),
  };
}
