import { sleep } from '@temporalio/workflow';
import { formatDuration } from '../../contract/core/duration.js';
import { failure, toError } from '../../model/failure.js';
import type { Candidate } from '../../model/launch.js';
import type { Failure, Sent } from '../../model/messages.js';
import type { Creation } from './lock.js';

/** However long `timeouts.capacity` is, the pauses grow so that the history holds about this many attempts. */
const ATTEMPTS_IN_A_LONG_WAIT = 100;

const UNQUEUED_ATTEMPT_MS = 2000;

/** `replacesSince` is set when the last attempt at this candidate went stale before it was sent. */
type TryCandidate<T> = (candidate: Candidate, replacesSince?: number) => Promise<Sent<T>>;

/** Tries each candidate in turn, and goes round again until one has capacity or `timeouts.capacity` is over. */
export async function tryCandidates<T>(
  { request, progress }: Creation,
  all: Candidate[],
  tryCandidate: TryCandidate<T>,
): Promise<T> {
  const longestPauseMs = Math.max(30_000, (request.capacityMs * all.length) / ATTEMPTS_IN_A_LONG_WAIT);
  const overQuota = new Set<Candidate['index']>();
  const kinds = new Set(all.map(({ index }) => index)).size;
  let deadline: number | undefined;

  for (let round = 0; ; round++) {
    const candidates = all.filter((candidate) => !overQuota.has(candidate.index));
    let refusal: Failure | undefined;
    for (const [index, candidate] of candidates.entries()) {
      if (overQuota.has(candidate.index)) continue;
      const startedAt = Date.now();
      const sent = await untilSent(tryCandidate, candidate);
      if (sent.outcome === 'made') return sent.value;
      // Quotas go by market and family, so a fallback may have room. Waiting does not raise one.
      const isQuota = sent.refusal.type === 'QuotaExceeded' && overQuota.add(candidate.index).size < kinds;
      if (!isQuota && sent.refusal.type !== 'NoCapacity') throw toError(sent.refusal);
      if (!isQuota) refusal = sent.refusal;
      // Time spent queueing under EC2's rate limit is not time spent waiting for capacity.
      const queuedMs = Math.max(0, Date.now() - startedAt - UNQUEUED_ATTEMPT_MS);
      deadline = deadline === undefined ? Date.now() + request.capacityMs : deadline + queuedMs;
      const next = candidates.slice(index + 1).find((other) => !overQuota.has(other.index));
      if (next)
        progress.explain(
          `no ${isQuota ? 'quota' : 'capacity'} for ${describe(candidate)}, trying ${describe(next, candidate)}`,
        );
    }

    const tried = [...new Set(candidates.map((candidate) => describe(candidate)))].join(', ');
    const timeLeft = (deadline ?? 0) - Date.now();
    if (timeLeft <= 0) {
      const waited = `No capacity for ${tried} within timeouts.capacity (${formatDuration(request.capacityMs)})`;
      throw failure('NoCapacity', `${waited}. ${refusal?.message ?? ''}`, refusal?.details);
    }
    progress.explain(`no capacity for ${tried} (${refusal?.details.awsCode ?? ''}), waiting to try again`);
    const pauseMs = Math.min(timeLeft, longestPauseMs, 1000 * 2 ** round * (1 + Math.random()));
    await sleep(pauseMs, { summary: 'Before asking for capacity again' });
  }
}

async function untilSent<T>(
  tryCandidate: TryCandidate<T>,
  candidate: Candidate,
): Promise<Exclude<Sent<T>, { outcome: 'not-sent' }>> {
  for (let replacesSince: number | undefined; ; replacesSince ??= Date.now()) {
    const sent = await tryCandidate(candidate, replacesSince);
    if (sent.outcome !== 'not-sent') return sent;
  }
}

/** Names a candidate. Given the one before it, the text leaves out the market and zone that they share. */
function describe({ instanceType, availabilityZone, marketType }: Candidate, before?: Candidate): string {
  const market = marketType === (before?.marketType ?? 'OnDemand') ? '' : `${marketType} `;
  return `${market}${instanceType}${availabilityZone === before?.availabilityZone ? '' : ` in ${availabilityZone}`}`;
}
