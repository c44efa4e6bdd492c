import type { Bootstrap } from '../../contract/schemas/requests.js';
import { fieldChanges, type Fields, isInPlace } from '../../model/fields.js';
import type { PoolSettings } from '../../model/pool.js';
import { digestOf } from '../../planning/digest.js';
import type { KeyRing } from '../../sealing/keys.js';
import { seal } from '../../sealing/seal.js';

// What is needed in order to read the pools and the bootstrap data that 0.2.0 stored.

/** The revision with which 0.2.0 tagged a pool's members. It is a digest of the request's wording. */
export function oldRevisionOf(fields: Fields): string {
  return `v1:${digestOf(fieldChanges({}, fields).filter((field) => !isInPlace(field)))}`;
}

/** 0.2.0 gave pools no generation, and updated their members before the gate and not after it. */
export function wasUpdatedBeforeGate({ generation }: PoolSettings): boolean {
  return generation === undefined;
}

/** 0.2.0 accepted `text`, which a pool's record would keep readable for as long as the pool lives. */
export async function withTextSealed({ text, ...bootstrap }: Bootstrap, keys: KeyRing): Promise<Bootstrap> {
  return text ? { ...bootstrap, sealed: await seal(Buffer.from(text), keys) } : bootstrap;
}

/** 0.2.0 accepted UTF-16 with no byte-order mark, by its zero bytes, and a pool decodes its data again at each launch. */
export function withByteOrderMark(data: Buffer): Buffer {
  const [first, second] = data;
  if (first !== 0 && second === 0) return Buffer.concat([Buffer.of(0xff, 0xfe), data]);
  return first === 0 && second !== 0 ? Buffer.concat([Buffer.of(0xfe, 0xff), data]) : data;
}
