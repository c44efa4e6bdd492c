import { CancelledFailure } from '@temporalio/common';
import type { CleanupEntry } from '../../contract/schemas/results.js';
import { toError } from '../../model/failure.js';
import type { MachineRef } from '../../model/ledger.js';
import type { StoredCopy } from '../../model/pool.js';
import type { CleanupTerms } from '../../model/removal.js';
import { condenseChunks, leftBehind } from '../../model/reports.js';
import type { AcceptedCreate } from '../../model/requests.js';
import { storedData } from '../../model/resources.js';
import type { StoreLocation } from '../../model/tags.js';
import { digestOf } from '../../planning/digest.js';
import { uploadBootstrapData } from '../bootstrap/upload.js';
import { tryToRemove } from '../cleanup/remove.js';
import type { Engine } from '../engine.js';
import { HeldPool } from './held-pool.js';

const EXPIRY_TIMEOUT_MS = 20_000;

/** Removes stored data that is past its ttl. It holds the pool's lock, so it soon gives up, and the record tries again later. */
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

/** Stores the pool's data before each round of launches, since its bucket may have been deleted since the last round. */
export async function storeCopy(
  pool: HeldPool,
  owner: AcceptedCreate,
  location: StoreLocation,
  dataDigest: string,
): Promise<StoredCopy> {
  const { cluster, name: machine, incarnation, ttlMs } = owner;
  const digest = digestOf([dataDigest, location]);
  const known = pool.ledger.copies.find((copy) => copy.digest === digest);
  const copy = known ?? {
    incarnation,
    digest,
    expiresAt: 0,
    resource: storedData(location, 'node', { cluster: cluster.name, machine, incarnation }),
  };
  if (!known) pool.ledger.copies.push(copy);
  Object.assign(copy, { ttlMs, expiresAt: Date.now() + ttlMs });
  await pool.save();

  const request = { ...owner, incarnation: copy.incarnation };
  const sent = await uploadBootstrapData(pool.engine, request, copy.resource, dataDigest);
  if (sent.outcome === 'made') return copy;
  if (!known) pool.ledger.copies.pop();
  await pool.save();
  throw sent.outcome === 'refused' ? toError(sent.refusal) : new CancelledFailure('Canceled');
}
