import type { Call, Params } from './call.js';
import type { Instance } from './ec2/instance.js';
import type { PublicImage } from './published.js';
import type { Reply } from './reply.js';
import type { Upstream } from './upstream.js';

export interface Behaviour {
  lagMs: number;
  pendingMs: number;
  shuttingDownMs: number;
  rateLimits: boolean;
  /** Applies to the next launch only. */
  dieAtLaunch?: { code: string; message: string };
  /** AWS is reported to do both when a token's instance has been terminated. */
  replayAfterTermination: 'error' | 'instance';
}

export const WELL_BEHAVED: Behaviour = {
  lagMs: 0,
  pendingMs: 0,
  shuttingDownMs: 0,
  rateLimits: false,
  dieAtLaunch: undefined,
  replayAfterTermination: 'error',
};

type DelaySetting = 'lagMs' | 'pendingMs' | 'shuttingDownMs';

export interface Delay {
  setting: DelaySetting;
  startedAt: number;
  endsAt: number;
}

/** What AWS would know and moto does not. */
export class World {
  behaviour = WELL_BEHAVED;
  readonly instances = new Map<string, Instance>();
  /** For each new instance, address and host, the time for which reads deny that it exists. */
  readonly hidden = new Map<string, Delay>();
  readonly tokens = new Map<string, { fingerprint: string; reply: Reply }>();
  readonly addressPools = new Map<string, string>();
  /** moto's answers about images, subnets, groups and profiles, which every launch would otherwise ask for again. */
  readonly lookUps = new Map<string, unknown>();
  /** CreateTags calls for new interfaces, put off until someone looks because they would slow every launch. */
  readonly interfaceTagging: { region: string; params: Params }[] = [];
  readonly published = { images: new Map<string, PublicImage>(), parameters: new Map<string, string>() };
  private readonly delays: Delay[] = [];

  /** Lowering a delay's setting also shortens those under way, so a test can hold a state and then let it go. */
  configure(changes: Partial<Behaviour>): void {
    this.behaviour = { ...this.behaviour, ...changes };
    for (const delay of this.delays) {
      const shortened = Math.max(Date.now(), delay.startedAt + this.behaviour[delay.setting]);
      delay.endsAt = Math.min(delay.endsAt, shortened);
    }
  }

  startDelay(setting: DelaySetting, direct: boolean): Delay {
    const startedAt = Date.now();
    const delay = { setting, startedAt, endsAt: startedAt + (direct ? 0 : this.behaviour[setting]) };
    this.delays.push(delay);
    return delay;
  }
}

/** One call on its way to moto. */
export interface Exchange extends Upstream {
  call: Call;
  /** The call's parameters, for the handlers of query protocols. */
  params: Params;
  world: World;
  /** It came to the direct endpoint, where nothing lags or takes time. */
  direct: boolean;
}

export type Handler = (exchange: Exchange) => Promise<Reply>;
