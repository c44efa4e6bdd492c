import { type Behaviour, type Condition, type Delays, type StateReason, WELL_BEHAVED } from './behaviour.js';
import type { Call, Params } from './call.js';
import type { InstanceXml, ReservationXml } from './ec2/xml.js';
import type { Reply } from './reply.js';
import type { Upstream } from './upstream.js';

interface Delay {
  setting: keyof Delays;
  startedAt: number;
  endsAt: number;
}

export const isOver = ({ endsAt }: Delay): boolean => Date.now() >= endsAt;

export interface Registration {
  /** A target group's ARN, or a classic balancer's name. */
  balancer: string;
  id: string;
  port?: string;
  initial: Delay;
  draining?: Delay;
}

/** The state of the account that AWS would keep and moto does not. */
export class World {
  behaviour = WELL_BEHAVED;
  readonly instances = new Map<string, Instance>();
  /** For each new instance, address and host: how long reads omit it. */
  readonly hidden = new Map<string, Delay>();
  /** The client tokens in use. A token has no reply if its launch was refused for lack of capacity. */
  readonly tokens = new Map<string, { fingerprint: string; reply?: Reply }>();
  readonly addresses = new Map<string, { publicIpv4Pool: string; networkBorderGroup: string }>();
  readonly registrations = new Map<string, Registration>();
  /** The Local Zone of each subnet that is in one. */
  readonly localZones = new Map<string, string>();
  /** moto's answers about images, subnets, groups and profiles, which every launch would otherwise ask for again. */
  readonly lookUps = new Map<string, unknown>();
  /** Tags of launches, held back from moto until a call needs them, since each tag in moto slows every later launch. */
  readonly unsentTags: { region: string; params: Params; instances: Instance[] }[] = [];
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

  startDelay(setting: keyof Delays, direct: boolean): Delay {
    const startedAt = Date.now();
    const delay = { setting, startedAt, endsAt: startedAt + (direct ? 0 : this.behaviour[setting]) };
    if (delay.endsAt > startedAt) this.delays.push(delay);
    return delay;
  }
}

/** One region of the account, and the way to moto. */
export interface Scope extends Pick<Upstream, 'ask'> {
  world: World;
  region: string;
  /** Whether the call came to the direct endpoint, where nothing lags or takes time. */
  direct: boolean;
}

/** One call on its way to moto. */
export interface Exchange extends Scope, Upstream {
  call: Call;
  /** The call's parameters, for the handlers of query protocols. */
  params: Params;
  body: Buffer;
}

export type Handler = (exchange: Exchange) => Reply | Promise<Reply>;

/**
 * The proxy's own record of an instance, from which it answers reads. moto has no states in between, and its search by
 * tag takes quadratic time.
 */
export interface Instance {
  id: string;
  region: string;
  zone: string;
  reservation: Pick<ReservationXml, 'reservationId' | 'ownerId'>;
  /** What moto last said, before any termination. */
  xml: InstanceXml;
  /** Fields that replace moto's wrong values. */
  corrections: Partial<InstanceXml>;
  /** The network interfaces that outlive the instance. */
  keptInterfaces: string[];
  tags: Params;
  launchTags: Params;
  token?: string;
  pending: Delay;
  initializing: Delay;
  stopping?: Delay;
  protection: { disableApiTermination: boolean; disableApiStop: boolean };
  condition: Condition;
  /** Set if AWS itself stopped or ended the instance. */
  reason?: StateReason;
  termination?: { shuttingDown: Delay; lag: Delay };
  spotRequest?: SpotRequest;
}

export type NoticeCode =
  | 'instance-terminated-no-capacity'
  | 'instance-terminated-by-experiment'
  | 'marked-for-termination'
  | 'marked-for-stop';

export interface SpotRequest {
  id: string;
  type: string;
  tags: Params;
  notice?: { code: NoticeCode; at: number; endsAt: number };
}

export interface ImageDisk {
  deviceName: string;
  volumeSize?: number;
  deleteOnTermination?: boolean;
  encrypted?: boolean;
}

/** An image of another account. The fields are named as in EC2's replies. */
export interface PublicImage {
  imageId: string;
  name: string;
  imageOwnerId: string;
  architecture: string;
  creationDate: string;
  imageState: string;
  virtualizationType: string;
  rootDeviceName: string;
  /** The block device mappings. Default: a root volume that is deleted with its instance. */
  disks: ImageDisk[];
}
