import { createHash } from 'node:crypto';
import { Refusal, type Reply } from '../reply.js';
import type { Exchange } from '../world.js';

export const NO_CAPACITY = 'InsufficientInstanceCapacity';

/** Runs `create` once for each client token in each zone, and gives a repeat the first reply. */
export async function oncePerToken(
  { call, params, world }: Exchange,
  zone: string | undefined,
  create: () => Promise<Reply>,
  replay = (first: Reply) => first,
): Promise<Reply> {
  if (!params.ClientToken || params.DryRun === 'true') return create();
  const key = [call.region, call.action, zone, params.ClientToken].join();
  const fingerprint = createHash('sha256')
    .update(JSON.stringify(Object.entries(params).sort()))
    .digest('hex');

  const first = world.tokens.get(key);
  if (first && first.fingerprint !== fingerprint) {
    throw new Refusal('IdempotentParameterMismatch', 'Arguments on this idempotent request are inconsistent');
  }
  if (first?.reply) return replay(first.reply);

  const reply = await create().catch((error: unknown) => {
    // A launch that is refused for capacity is reported to use up its token too.
    if (error instanceof Refusal && error.code === NO_CAPACITY) world.tokens.set(key, { fingerprint });
    throw error;
  });
  world.tokens.set(key, { fingerprint, reply });
  return reply;
}
