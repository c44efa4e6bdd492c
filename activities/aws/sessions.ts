import { GetCallerIdentityCommand } from '@aws-sdk/client-sts';
import { LRUCache } from 'lru-cache';
import { currentCallOptions, onBehalfOfAll, RefusedKeys } from './calls.js';
import { type AwsClients, createClients, type Principal } from './clients.js';
import type { Credentials } from './credentials.js';
import { AwsError } from './errors.js';
import { Pacer } from './pacer.js';
import type { RateLimitName } from './rate-limits.js';
import type { EngineSettings, Telemetry } from './settings.js';
import { SharedResults } from './shared-results.js';

const LOOKUPS_STAY_FRESH_MS = 60_000;
const BETWEEN_RENEWALS_MS = 60_000;

/** AWS as one identity sees it in one region. */
export class Aws {
  account = '';
  partition = '';
  /** Caches the lookups that many machines repeat: images, subnets, groups and the bucket. */
  readonly lookups = new SharedResults({ max: 1000, ttlMs: LOOKUPS_STAY_FRESH_MS });
  private current?: AwsClients;
  private renewal?: { at: number; done: Promise<unknown> };

  constructor(
    readonly region: string,
    readonly pollIntervalMs: number,
    private readonly connect: (aws: Aws) => AwsClients,
  ) {}

  get clients(): AwsClients {
    return (this.current ??= this.connect(this));
  }

  /** The next call reads credentials afresh, so that renewing them needs no restart. */
  forgetCredentials(): void {
    this.current = undefined;
  }

  /**
   * Returns the signing credentials, after renewing them if they expire within `ms`. Their source may have none that
   * last so long, so the result can still expire sooner, and a renewal is tried at most once a minute.
   */
  async credentialsLasting(ms: number): Promise<Credentials> {
    try {
      const held = await this.clients.credentials();
      if (!held.expiration || held.expiration.getTime() - Date.now() >= ms) return held;
      if (!this.renewal || Date.now() - this.renewal.at >= BETWEEN_RENEWALS_MS) {
        this.renewal = { at: Date.now(), done: onBehalfOfAll(() => this.clients.credentials({ forceRefresh: true })) };
      }
      return await this.renewal.done.then(
        () => this.clients.credentials(),
        () => held,
      );
    } catch (error) {
      throw AwsError.from(error, 's3:GetObject');
    }
  }
}

/** Keeps one value for each session, such as a batch that is being collected. */
export function perSession<T>(create: (aws: Aws) => T): (aws: Aws) => T {
  const states = new WeakMap<Aws, T>();
  return (aws) => {
    if (!states.has(aws)) states.set(aws, create(aws));
    return states.get(aws) as T;
  };
}

export class AwsSessions {
  private readonly sessions = new SharedResults({ max: 500 });
  /** Kept apart from the sessions, because a session that fails to open is forgotten. */
  private readonly refusedKeys = new LRUCache<string, RefusedKeys>({
    max: 500,
    memoMethod: () => new RefusedKeys(this.settings.iamWaitMs),
  });
  private readonly pacers = new LRUCache<string, Pacer>({ max: 10_000 });

  constructor(
    private readonly settings: EngineSettings,
    private readonly telemetry: Telemetry,
  ) {}

  open({ region, identity }: Principal): Promise<Aws> {
    const principal = [region, identity?.roleArn, identity?.externalId];
    return this.sessions.get(principal, async () => {
      const aws = new Aws(region, this.settings.pollIntervalMs, (session) =>
        createClients({ region, identity }, this.settings.awsTimeoutMs, {
          telemetry: this.telemetry,
          refusedKeys: this.refusedKeys.memo(principal.join(' ')),
          pacerFor: (limit, action) => this.pacerFor(session, limit, action),
          onBadCredentials: () => session.forgetCredentials(),
        }),
      );
      const { Account = '', Arn = '' } = await aws.clients.sts.send(new GetCallerIdentityCommand({}));
      return Object.assign(aws, { account: Account, partition: Arn.split(':')[1] ?? 'aws' });
    });
  }

  /** Lets new machines begin only as fast as EC2 launches them. Preparing all at once would delay the first launch. */
  async admitMachine(aws: Aws, signal: AbortSignal): Promise<void> {
    await this.pacerFor(aws, 'RunInstances', 'admission')?.takeTokens({
      signal,
      cluster: currentCallOptions().cluster,
    });
  }

  private pacerFor({ account, region }: Aws, name: RateLimitName | undefined, queue: string): Pacer | undefined {
    const limit = name && this.settings.rateLimits[name];
    if (!limit) return undefined;
    const key = [account, region, name, queue].join(' ');
    if (!this.pacers.has(key)) this.pacers.set(key, new Pacer(limit));
    return this.pacers.get(key);
  }
}
