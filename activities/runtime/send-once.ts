import { CancelledFailure } from '@temporalio/common';
import { formatDuration } from '../../contract/core/duration.js';
import type { Failure, Sent } from '../../model/messages.js';
import { withCallOptions } from '../aws/calls.js';
import { AwsError, ignoring, isTransient } from '../aws/errors.js';
import type { Engine } from '../engine.js';
import { backoffMs, explainWait, isFirstAttempt, NotYet, pause } from './waiting.js';

/** A call that makes something which costs money. */
export interface CostlyCall<T> {
  /** Absent when the call cannot be rebuilt, and can only be searched for. May throw `NotYet`. */
  send?: () => Promise<T>;
  /** Looks for the call's effect, by its token tag. */
  find: () => Promise<T | undefined>;
  refusal: (error: AwsError) => Failure;
  /** Whether AWS answers a second send with the first one's effect. */
  hasClientToken: boolean;
  /** Set if someone else may already have sent the call: the last time that they can have. */
  doubtSince?: number;
  /** Set if this attempt of the activity made the token, so that no earlier attempt can have sent it. */
  isNew?: boolean;
  usableUntil?: number;
  /** After this many unknown outcomes the call is no longer sent, only searched for. If it made nothing, that is `NoCapacity`. */
  mostDoubts?: number;
  /** Throws `Unsettled` once this passes. */
  deadline?: number;
}

class Stale extends Error {}

export class Unsettled extends Error {
  constructor(readonly doubtSince: number) {
    super('the call may yet take effect');
  }
}

/** AWS answers a replay with these codes if the first send did reach it. */
const TOKEN_WAS_USED = ['IdempotentInstanceTerminated', 'IdempotentParameterMismatch'];

/**
 * Sends a call so that it takes effect at most once, and returns only when the outcome is certain.
 *
 * After a lost reply, a refusal proves nothing: the earlier send may have worked. So from then on it replays the token
 * and searches until the effect appears, or until reads can no longer be lagging.
 */
export async function sendOnce<T>(engine: Engine, call: CostlyCall<T>): Promise<Sent<T>> {
  const { lagWindowMs } = engine.settings;
  // A retried activity means that a worker died, at any point.
  let doubtSince = call.isNew === true || isFirstAttempt() ? call.doubtSince : Date.now();
  let refusal: Failure | undefined;

  // AWS may have forgotten a token from long ago, and a replay would then make a twin.
  const earlier = doubtSince === undefined ? undefined : await tryFind(call).catch(ignoring('denied'));
  if (earlier?.found) return { outcome: 'made', value: earlier.found };

  let doubtsLeft = call.mostDoubts ?? Infinity;
  for (let tries = 0; ; tries++) {
    try {
      if (doubtSince === undefined || (call.hasClientToken && isUsable(call) && doubtsLeft > 0)) {
        const result = await trySend(call);
        if ('value' in result) return { outcome: 'made', value: result.value };
        const { error } = result;
        if (error instanceof AwsError) {
          if (error.errorClass === 'unknown') doubtSince = Date.now();
          else if (TOKEN_WAS_USED.includes(error.code)) doubtSince ??= Date.now();
          if (error.errorClass === 'unknown' && --doubtsLeft === 0) refusal ??= unanswered(error);
          if (error.isTransient) await explainWait(engine, error);
          else refusal = call.refusal(error);
        } else if (error instanceof NotYet) {
          await explainWait(engine, error.message);
        }
      }

      if (doubtSince !== undefined) {
        const searchedAt = Date.now();
        const search = await tryFind(call);
        if (search?.found) return { outcome: 'made', value: search.found };
        if (search && searchedAt - doubtSince >= lagWindowMs) return settled(refusal);
        if (Date.now() > (call.deadline ?? Infinity)) throw new Unsettled(doubtSince);
        if (search && tries > 0) await explainWait(engine, lostReply(lagWindowMs));
      } else if (refusal ?? !isUsable(call)) {
        return settled(refusal);
      }
      await pause(backoffMs(tries, Math.min(10_000, lagWindowMs / 4)));
    } catch (error) {
      if (error instanceof CancelledFailure && doubtSince === undefined) return { outcome: 'not-sent' };
      throw error;
    }
  }
}

function isUsable({ send, usableUntil = Infinity }: CostlyCall<unknown>): boolean {
  return send !== undefined && Date.now() < usableUntil;
}

function settled(refusal: Failure | undefined): Sent<never> {
  return refusal ? { outcome: 'refused', refusal } : { outcome: 'not-sent' };
}

function unanswered({ message, code }: AwsError): Failure {
  return { type: 'NoCapacity', message: `AWS keeps failing to answer: ${message}.`, details: { awsCode: code } };
}

function lostReply(lagWindowMs: number): string {
  return `a reply from AWS was lost; looking for what the call made, for up to ${formatDuration(lagWindowMs)}`;
}

async function trySend<T>(call: CostlyCall<T>): Promise<{ value: T } | { error: AwsError | NotYet | Stale }> {
  const beforeSend = (): void => {
    if (!isUsable(call)) throw new Stale();
  };
  try {
    return call.send ? { value: await withCallOptions({ beforeSend }, call.send) } : { error: new Stale() };
  } catch (error) {
    if (error instanceof AwsError || error instanceof NotYet || error instanceof Stale) return { error };
    throw error;
  }
}

async function tryFind<T>(call: CostlyCall<T>): Promise<{ found?: T } | undefined> {
  try {
    return { found: await call.find() };
  } catch (error) {
    if (isTransient(error)) return undefined;
    throw error;
  }
}
