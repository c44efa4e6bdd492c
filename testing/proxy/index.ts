import { randomUUID } from 'node:crypto';
import type { IncomingMessage, ServerResponse } from 'node:http';
import { buffer } from 'node:stream/consumers';
import pLimit from 'p-limit';
import { CallLog } from './call-log.js';
import { parseCall, type Call, type Params } from './call.js';
import { launchesIn } from './ec2/instance.js';
import { emulate } from './emulate.js';
import { Faults, type Outcome } from './faults.js';
import { listen } from './listener.js';
import { type Publications, publish } from './published.js';
import { RateLimits } from './rate-limits.js';
import { errorCodeOf, errorReply, Refusal, type Reply } from './reply.js';
import { MotoUnreachable, upstreamFor } from './upstream.js';
import { WELL_BEHAVED, World } from './world.js';

export type { Call } from './call.js';
export type { Launch } from './ec2/instance.js';
export type { Fault, Injection } from './faults.js';
export type Proxy = Awaited<ReturnType<typeof startProxy>>;

/**
 * Stands in front of moto, makes it behave as AWS does, and misbehaves on request.
 * With an `account` (12 digits) of its own, a test sees nothing of the others on the same moto, bucket names apart.
 */
export async function startProxy(motoEndpoint: string, { account }: { account?: string } = {}) {
  const world = new World();
  const log = new CallLog();
  const faults = new Faults();
  const rateLimits = new RateLimits();
  let writes = 0;
  const hanging = new Set<ServerResponse>();
  // moto is not thread-safe, and taking turns also makes each check-then-write here atomic.
  const inTurn = pLimit(1);

  async function serve(request: IncomingMessage, response: ServerResponse, direct: boolean): Promise<void> {
    const body = await buffer(request).catch(() => undefined);
    if (!body) return;
    const call = parseCall(request, body);
    if (call.write) writes++;
    const upstream = upstreamFor({ endpoint: motoEndpoint, account }, call, request, body);
    const exchange = { ...upstream, call, params: call.params as Params, world, direct };
    const apply = () => answer(call, () => inTurn(() => emulate(exchange)));

    try {
      const outcome = await (direct ? apply() : answer(call, () => misbehave(call, apply)));
      if (outcome === 'hang') hanging.add(response);
      else if (outcome === 'reset') reset(response);
      else send(response, outcome);
    } catch (error) {
      reset(response);
      // A bug here or in a test's hook should fail the run, not pass for a network fault.
      if (!(error instanceof MotoUnreachable)) throw error;
    }
  }

  function misbehave(call: Call, apply: () => Promise<Reply>): Promise<Outcome> {
    log.add(call);
    if (world.behaviour.rateLimits) rateLimits.admit(call);
    return faults.around(call, apply);
  }

  const main = await listen((request, response) => serve(request, response, false));
  const direct = await listen((request, response) => serve(request, response, true));

  return {
    endpoint: main.endpoint,
    /** The same account with no faults, lag, rate limits or log: for a test's set-up and its checks. */
    directEndpoint: direct.endpoint,
    calls: log.calls,
    count: log.count.bind(log),
    waitFor: log.waitFor.bind(log),
    inject: faults.inject.bind(faults),
    configure: world.configure.bind(world),
    /** Adds to the images and parameters that other accounts have made public. They outlast `reset`. */
    publish: (additions: Publications) => publish(world, additions),
    /** Every instance launched through either endpoint, as it really is now. */
    get launches() {
      return launchesIn(world);
    },
    /** How many writes have come to either endpoint. */
    get writes() {
      return writes;
    },
    unreachable: (isUnreachable: boolean) => (isUnreachable ? main.close() : main.reopen()),
    /** Ends every fault, delay and hung call, and empties the log. What exists in AWS stays, as do `launches`. */
    async reset() {
      faults.clear();
      world.configure(WELL_BEHAVED);
      rateLimits.refill();
      log.calls.length = 0;
      hanging.forEach(reset);
      hanging.clear();
      await main.reopen();
    },
    async stop() {
      await Promise.all([main.close(), direct.close()]);
    },
  };
}

/** Turns a refusal into its reply, and notes the result on the call. */
async function answer<Result extends Outcome>(call: Call, produce: () => Promise<Result>): Promise<Result | Reply> {
  let outcome: Result | Reply;
  try {
    outcome = await produce();
  } catch (error) {
    if (!(error instanceof Refusal)) throw error;
    outcome = errorReply(call.service, error);
  }
  if (typeof outcome === 'object') Object.assign(call, { status: outcome.status, code: errorCodeOf(outcome) });
  return outcome;
}

function send(response: ServerResponse, { status, headers, body }: Reply): void {
  const { connection, 'transfer-encoding': chunked, ...endToEnd } = headers;
  response.writeHead(status, { 'x-amzn-requestid': randomUUID(), ...endToEnd }).end(body);
}

function reset({ socket }: ServerResponse): void {
  if (socket && !socket.destroyed) socket.resetAndDestroy();
}
