import type { Disruption } from '../../model/disruptions.js';
import { instancesOnRecord, type RecordState } from '../../model/record.js';
import type { Engine } from '../engine.js';
import { changeRecord, type RecordAddress } from './store.js';

/** All the instances that one source finds disrupted. Those of other machines and pools are ignored. */
export interface Sighting {
  reason: string;
  instanceIds: Set<string>;
}

/** Brings a record's disruptions into line with a source, and returns them. It takes no lock, and writes only a change. */
export async function reportDisruptions(
  engine: Engine,
  address: RecordAddress<'machine' | 'pool'>,
  { ledger, disruptions = [] }: Omit<RecordState, 'queue'>,
  { reason, instanceIds }: Sighting,
): Promise<Disruption[]> {
  const listed = disruptions.filter((disruption) => disruption.reason === reason);
  const listedIds = new Set(listed.map(({ instanceId }) => instanceId));
  const add = instancesOnRecord(ledger)
    .filter((id) => instanceIds.has(id) && !listedIds.has(id))
    .map((instanceId) => ({ instanceId, reason, since: Date.now() }));
  const clear = listed.filter(({ instanceId }) => !instanceIds.has(instanceId));
  if (add.length + clear.length === 0) return disruptions;
  return (await changeRecord(engine, address, { disruptions: { add, clear } })).disruptions ?? [];
}
