import { groupBy } from '../../contract/core/lists.js';
import { parseMemberName } from '../../contract/core/pools.js';
import type { Disruption } from '../../model/disruptions.js';
import type { ClusterRef, MachineRef } from '../../model/ledger.js';
import { markMembers } from '../../model/pool.js';
import { protectionOf } from '../ec2/protection.js';
import { type Engine, openCluster } from '../engine.js';
import { writeDisruptions } from '../records/disruptions.js';
import { readRecord, recordOf } from '../records/store.js';
import { readPromptly } from '../runtime/waiting.js';
import type { HeldPool } from './held-pool.js';

// The activities for members that a request has picked out.

/** The pool and the instance, if the name is that of a member on record. */
export async function findMember(engine: Engine, ref: MachineRef): Promise<ReturnType<typeof parseMemberName>> {
  const { aws } = await openCluster(engine, ref);
  const member = parseMemberName(ref.name);
  const record = member && (await readRecord(engine, recordOf('pool', aws, ref.cluster.name, member.pool)));
  return record && member.instanceId in record.ledger.members ? member : undefined;
}

/** Tells the pools that these members are being deleted, or no longer are. A delete does not wait for a pool's lock. */
export async function noteMemberDeletes(
  engine: Engine,
  ref: ClusterRef,
  names: string[],
  isDeleting: boolean,
): Promise<void> {
  const session = await openCluster(engine, ref);
  const members = names.flatMap((name) => parseMemberName(name) ?? []);
  for (const [name, ofPool] of groupBy(members, ({ pool }) => pool)) {
    const { isOpen } = await readRecord(engine, recordOf('pool', session.aws, ref.cluster.name, name));
    const marks = ofPool.map(({ instanceId }): Disruption => ({
      instanceId,
      source: 'delete',
      reason: 'being deleted',
      since: Date.now(),
    }));
    if (isOpen) await writeDisruptions(session, { kind: 'pool', name }, isDeleting ? { add: marks } : { clear: marks });
  }
}

/** After a scale-in has failed: notes which of its members are protected, and returns whether that is news. */
export async function passOverProtected(pool: HeldPool, ids: string[]): Promise<boolean> {
  const { engine, aws, ref, ledger } = pool;
  const unknown = ids.filter((id) => id in ledger.members && !ledger.members[id]?.isProtected);
  const protections = await readPromptly(engine, ref, () =>
    Promise.all(unknown.map((instanceId) => protectionOf(aws, { instanceId, state: 'running' }))),
  );
  const found = unknown.filter((_, index) => protections[index]);
  markMembers(ledger, found, { isProtected: true });
  await pool.save();
  return found.length > 0;
}
