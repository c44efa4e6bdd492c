import type { DisruptionChange } from '../../model/disruptions.js';
import type { ClusterSession } from '../engine.js';
import { changeRecord, recordOf } from './store.js';

export interface Owner {
  kind: 'machine' | 'pool';
  name: string;
}

/** Changes the disruptions on a machine's or a pool's record. It takes no lock. */
export async function writeDisruptions(
  { engine, aws, cluster }: ClusterSession,
  { kind, name }: Owner,
  { add = [], clear = [] }: DisruptionChange,
): Promise<void> {
  if (add.length + clear.length === 0) return;
  await changeRecord(engine, recordOf(kind, aws, cluster.name, name), { disruptions: { add, clear } });
}
