import type { CleanupEntry } from '../../contract/schemas/results.js';
import type { CleanupTerms } from '../../model/removal.js';
import type { MachineRef } from '../../model/ledger.js';
import type { StoredCopy } from '../../model/pool.js';
import { condenseChunks, leftBehind } from '../../model/reports.js';
import { tryToRemove } from '../cleanup/remove.js';
import type { Engine } from '../engine.js';
import { HeldPool } from './held-pool.js';

const EXPIRY_TIMEOUT_MS = 20_000;

/** The pool's lock is held meanwhile, so this soon gives up on a store that is down. Its record tries again later. */
export function removeExpiredCopies(engine: Engine, ref: MachineRef): Promise<CleanupEntry[]> {
  return HeldPool.hold(engine, ref, 'clean', (pool) => {
    const expired = pool.ledger.copies.filter(({ expiresAt }) => expiresAt <= Date.now());
    return removeCopies(pool, expired, { cleanupMs: EXPIRY_TIMEOUT_MS });
  });
}

export async function removeCopies(pool: HeldPool, copies: StoredCopy[], terms: CleanupTerms): Promise<CleanupEntry[]> {
  const { engine, ref, ledger } = pool;
  for (const copy of copies) {
    copy.digest = undefined;
    // A launch that was left unsettled would now boot with no config.
    for (const { unsettled } of ledger.launches)
      if (unsettled?.token.startsWith(copy.incarnation)) unsettled.usableUntil = 0;
  }
  await pool.save();
  const outcomes = await Promise.all(copies.map(({ resource }) => tryToRemove(engine, ref.cluster, resource, terms)));
  ledger.copies = ledger.copies.filter(
    (copy) => !copies.includes(copy) || leftBehind(outcomes[copies.indexOf(copy)]?.entries ?? []).length > 0,
  );
  await pool.save();
  return outcomes.flatMap(({ entries }) => condenseChunks(entries));
}
