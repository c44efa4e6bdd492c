import type { Capacity } from './proxy/behaviour.js';
import { wildcardPattern } from './proxy/ec2/filters.js';
import type { Interruption } from './proxy/ec2/interrupt.js';
import { type Fault, type InjectedFault, refuseUnknownAction } from './proxy/faults.js';
import type { Proxy } from './proxy/index.js';

export interface FaultOptions {
  /** How many calls the fault affects. Default: every call, until the fault is removed. */
  times?: number;
}

/** Injects common faults. `calls` is a service and an operation, and may have wildcards: `s3:Delete*`. */
export class Faults {
  readonly #proxy: Proxy;

  constructor(proxy: Proxy) {
    this.#proxy = proxy;
  }

  /** EC2 has no capacity for the matching launches, or capacity for only `instances` more. */
  noCapacity(where: Partial<Capacity> = {}): void {
    this.#proxy.configure({ capacity: [...this.#proxy.behaviour.capacity, { instances: 0, ...where }] });
  }

  /** The worker's IAM policy does not allow these calls. */
  deny(calls: string, options?: FaultOptions): InjectedFault {
    return this.#inject(calls, 'denied', options);
  }

  throttle(calls: string, options?: FaultOptions): InjectedFault {
    return this.#inject(calls, 'throttle', options);
  }

  /** AWS answers with this error code, such as `VcpuLimitExceeded`. */
  fail(calls: string, code: string, options?: FaultOptions): InjectedFault {
    return this.#inject(calls, { error: code }, options);
  }

  /** AWS does what was asked, and the connection breaks before its reply. */
  loseReply(calls: string, options?: FaultOptions): InjectedFault {
    return this.#inject(calls, 'lose-reply', options);
  }

  /** Instances that are launched from now on fail their balancers' health checks. */
  unhealthyLaunches(): void {
    this.#proxy.configure({ newInstances: { targetHealth: 'Target.FailedHealthChecks' } });
  }

  /** EC2 takes the instance back at once. With `noticeMs`, a spot instance has a notice and runs for that much longer. */
  interrupt(instanceId: string, interruption?: Interruption): Promise<void> {
    return this.#proxy.interrupt(instanceId, { noticeMs: 0, ...interruption });
  }

  /** AWS refuses every connection. */
  outage(): Promise<void> {
    return this.#proxy.unreachable(true);
  }

  /** Ends every fault and delay, and empties the log of calls. What AWS holds stays. */
  clear(): Promise<void> {
    return this.#proxy.reset();
  }

  #inject(calls: string, fault: Fault, { times = Infinity }: FaultOptions = {}): InjectedFault {
    const pattern = wildcardPattern(calls);
    refuseUnknownAction(calls, (action) => pattern.test(action));
    return this.#proxy.inject({ fault, times, match: ({ service, action }) => pattern.test(`${service}:${action}`) });
  }
}
