import { asRemembered } from '../../model/cluster.js';
import type { BootedData } from '../../model/inventory.js';
import { incarnationsIn, instanceOf, type MachineRef } from '../../model/ledger.js';
import { DATA_KINDS, ofKind } from '../../model/resources.js';
import { describeInstance } from '../ec2/instances.js';
import type { Engine } from '../engine.js';
import { readRecord, recordOf } from '../records/store.js';

/**
 * A machine's stored data, if its instances have all started while a create or a replacement still holds its lock.
 * That workflow may be waiting for the very hook that wants the data removed.
 */
export async function findBootedData(engine: Engine, { cluster, name }: MachineRef): Promise<BootedData | undefined> {
  const aws = await engine.aws.open(cluster);
  const {
    queue: [holder],
    ledger,
  } = await readRecord(engine, recordOf('machine', aws, cluster.name, name));
  if (holder?.intent !== 'create' || !ledger.machine) return undefined;
  const incarnations = incarnationsIn(ledger);
  for (const incarnation of incarnations.filter(({ stage }) => stage !== 'established')) {
    const id = instanceOf(incarnation)?.id;
    if (!id || (await describeInstance(aws, id))?.state !== 'running') return undefined;
  }
  return {
    cluster: asRemembered(cluster, [ledger.machine.cluster]),
    data: ofKind(
      incarnations.flatMap(({ resources }) => resources),
      ...DATA_KINDS,
    ),
    holderId: holder.workflowId,
  };
}
