import type { RequestOf } from '../../contract/schemas/requests.js';
import type { MachineRef } from '../../model/ledger.js';
import type { WriteAhead } from '../../model/record.js';
import type { KeptRequest, RequestSource } from '../../model/requests.js';
import { dataFor, previewPayload } from '../bootstrap/payload.js';
import type { Engine } from '../engine.js';
import { write } from '../records/lock.js';
import { leasedRecord } from '../records/store.js';
import { recordedRequest } from '../runtime/recorded-input.js';

/**
 * Stores a machine's request in its record, with its ledger, because the caller's history expires. An object in S3 is pinned,
 * or whoever can rewrite it would be root on the next instance.
 */
export async function keepRequest(
  engine: Engine,
  { ahead, ...ref }: MachineRef & Required<WriteAhead>,
  given: RequestSource,
): Promise<void> {
  const source = { ...given, joins: true, fromHook: undefined };
  const { by, reason, rollout, ...recorded }: RequestOf<'replaceMachine'> = await recordedRequest(engine, source);
  const objectDigest = dataFor(recorded, source)?.s3Uri && (await previewPayload(engine, source)).rawDigest;
  const { kept = { at: Date.now(), objectDigest } } = recorded as Partial<KeptRequest>;
  await write(engine, leasedRecord<'machine'>(ref, ahead.lease), ahead, { request: { ...recorded, kept } });
}
