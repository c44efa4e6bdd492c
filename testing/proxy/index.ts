import type { IncomingMessage, ServerResponse } from 'node:http';
import { buffer } from 'node:stream/consumers';
import pLimit from 'p-limit';
import { type Behaviour, type Condition, WELL_BEHAVED } from './behaviour.js';
import { type Call, CallLog, type Params, parseCall, type Selector } from './call.js';
import { type Launch, launchesIn } from './ec2/instance.js';
import { giveNotice, type Interruption, takeBack } from './ec2/interrupt.js';
import { emulate } from './emulate.js';
import { FaultRules, type InjectedFault, type Injection, type Outcome } from './faults.js';
import { listen, resetConnection, sendReply } from './listener.js';
import { type Publications, publish } from './published.js';
import { RateLimits } from './rate-limits.js';
import { commonRefusal, errorCodeOf, errorReply, Refusal, type Reply } from './reply.js';
import { askerFor, MotoUnreachable, sendToMoto } from './upstream.js';
import { type Instance, World } from './world.js';

export type { Call } from './call.js';

export interface Proxy {
  endpoint: string;
  /** The same account with no faults, lag, rate limits or log: for a test's set-up and its checks. */
  directEndpoint: string;
  /** Every call to `endpoint`, in order. */
  calls: Call[];
  count: (selector: Selector) => number;
  /** Resolves once such a call has arrived, which may be before it is applied. */
  waitFor: (selector: Selector) => Promise<Call>;
  inject: (injection: Injection) => InjectedFault;
  readonly behaviour: Readonly<Behaviour>;
  configure: (changes: Partial<Behaviour>) => void;
  /** Changes how an instance looks to AWS's health checks. A field that is set to `undefined` is healthy again. */
  setCondition: (instanceId: string, condition: Condition) => void;
  /**
   * EC2 takes an instance back. A spot instance first has its notice, and this resolves once the notice is given. Any other
   * instance has gone by then.
   */
  interrupt: (instanceId: string, interruption?: Interruption) => Promise<void>;
  /** Adds to the images and parameters that other accounts have made public. They outlast `reset`. */
  publish: (additions: Publications) => void;
  /** Every instance launched through either endpoint, as it really is now. */
  readonly launches: Launch[];
  /** How many writes have come to either endpoint. */
  readonly writes: number;
  unreachable: (isUnreachable: boolean) => Promise<void>;
  /** Ends every fault, delay and hung call, and empties the log. What AWS holds stays, as do notices and `launches`. */
  reset: () => Promise<void>;
  stop: () => Promise<void>;
}

interface ProxyOptions {
  /** A 12-digit account id. Tests with different ids can share one moto, though bucket names stay global. */
  account?: string;
  port?: number;
}

/**
 * Starts a proxy that makes moto behave as AWS does, and injects faults on request. Every write to the account must go
 * through the proxy, because it keeps its own state of instances and targets.
 */
export async function startProxy(motoEndpoint: string, { account, port }: ProxyOptions = {}): Promise<Proxy> {
  const moto = { endpoint: motoEndpoint, account };
  const world = new World();
  const log = new CallLog();
  const faults = new FaultRules();
  const rateLimits = new RateLimits();
  let writes = 0;
  const hanging = new Set<ServerResponse>();
  const notices: NodeJS.Timeout[] = [];
  // moto is not thread-safe, and taking turns also makes each check-then-write here atomic.
  const inTurn = pLimit(1);

  async function serve(request: IncomingMessage, response: ServerResponse, direct: boolean): Promise<void> {
    const body = await buffer(request).catch(() => undefined);
    if (!body) return;
    const call = parseCall(request, body);
    if (!call) {
      sendReply(response, errorReply('s3', new Refusal('InvalidRequest', 'This is not a call to AWS')));
      return;
    }
    if (call.write) writes++;
    const upstream = { ask: askerFor(moto, call), forward: () => sendToMoto(moto, call, request, body) };
    const exchange = { ...upstream, call, region: call.region, params: call.params as Params, body, world, direct };
    const apply = (): Promise<Reply> => answer(call, () => inTurn(() => emulate(exchange)));

    try {
      const outcome = await (direct ? apply() : answer(call, () => misbehave(call, apply)));
      if (outcome === 'hang') hanging.add(response);
      else if (outcome === 'reset') resetConnection(response);
      else sendReply(response, outcome);
    } catch (error) {
      resetConnection(response);
      // A bug here or in a test's hook should fail the run, not pass for a network fault.
      if (!(error instanceof MotoUnreachable)) throw error;
    }
  }

  function misbehave(call: Call, apply: () => Promise<Reply>): Promise<Outcome> {
    log.add(call);
    if (world.behaviour.unknownKeys.includes(call.accessKeyId ?? '')) throw commonRefusal(call.service, 'unknown-key');
    if (world.behaviour.rateLimits) rateLimits.admit(call);
    return faults.around(call, apply);
  }

  function instanceOf(id: string): Instance {
    const instance = world.instances.get(id);
    if (!instance) throw new Error(`No instance ${id} was launched in this account.`);
    return instance;
  }

  async function endInstance(instance: Instance, interruption: Interruption): Promise<void> {
    const { region } = instance;
    const scope = { world, region, direct: false, ask: askerFor(moto, { region, upstreamMs: 0 }) };
    writes++;
    await inTurn(() => takeBack(scope, instance, interruption));
  }

  const main = await listen((request, response) => void serve(request, response, false), port);
  const direct = await listen((request, response) => void serve(request, response, true));

  return {
    endpoint: main.endpoint,
    directEndpoint: direct.endpoint,
    calls: log.calls,
    count: log.count.bind(log),
    waitFor: log.waitFor.bind(log),
    inject: faults.inject.bind(faults),
    get behaviour() {
      return world.behaviour;
    },
    configure: world.configure.bind(world),
    setCondition(id, condition) {
      const since = Object.values(condition).includes('impaired') && { impairedSince: new Date() };
      const events = condition.events && { events: condition.events.map((one) => ({ notBefore: new Date(), ...one })) };
      Object.assign(instanceOf(id).condition, since, condition, events);
    },
    async interrupt(id, interruption = {}) {
      const instance = instanceOf(id);
      const noticeMs = giveNotice(instance, interruption);
      if (noticeMs === 0) return endInstance(instance, interruption);
      notices.push(setTimeout(() => void endInstance(instance, interruption), noticeMs).unref());
    },
    publish: (additions) => publish(world, additions),
    get launches() {
      return launchesIn(world);
    },
    get writes() {
      return writes;
    },
    unreachable: (isUnreachable) => (isUnreachable ? main.close() : main.reopen()),
    async reset() {
      faults.clear();
      world.configure(WELL_BEHAVED);
      rateLimits.refill();
      log.calls.length = 0;
      hanging.forEach(resetConnection);
      hanging.clear();
      await main.reopen();
    },
    async stop() {
      notices.forEach(clearTimeout);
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
