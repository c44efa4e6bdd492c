import { RequestError } from '../../contract/failures.js';
import type { AcceptedCreate, RequestSource } from '../../model/requests.js';
import { isAws } from '../aws/errors.js';
import type { Engine } from '../engine.js';
import { loadPayload } from './payload.js';

/** Absent if there is no data, or it cannot be read. */
export async function dataDigestOf(engine: Engine, source: RequestSource): Promise<string | undefined> {
  try {
    const { format, rawDigest } = await loadPayload(engine, source);
    return `${format} ${rawDigest}`;
  } catch (error) {
    if (error instanceof RequestError || isAws(error, 'denied')) return undefined;
    throw error;
  }
}

/** Whether a request's data, for a new cluster and for a running one alike, is other than that with this digest. */
export async function hasOtherData(
  engine: Engine,
  { source }: Pick<AcceptedCreate, 'source'>,
  digest: string,
): Promise<boolean> {
  const digests = await Promise.all([false, true].map((joins) => dataDigestOf(engine, { ...source, joins })));
  return digests.every((other) => other !== undefined && other !== digest);
}
