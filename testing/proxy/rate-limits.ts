import type { Call, Params } from './call.js';
import { listOf } from './params.js';
import { commonRefusal } from './reply.js';

interface Limit {
  burst: number;
  perSecond: number;
  /** How many tokens the call takes. Default: one. */
  cost?: number;
}

/** These have a smaller bucket for calls that name no id, filter or page. */
const COSTLY_IN_FULL =
  /^Describe(Instances|InstanceStatus|NetworkInterfaces|SecurityGroups|Snapshots|SpotInstanceRequests|Volumes)$/;

function limitsFor({ service, action, params, write }: Call): Limit[] {
  if (service === 'secretsmanager' && write) return [{ burst: 50, perSecond: 50 }];
  if (action === 'PutParameter') return [{ burst: 3, perSecond: 3 }];
  if (service !== 'ec2') return [];
  if (action === 'RunInstances') {
    return [
      { burst: 5, perSecond: 2 },
      { burst: 1000, perSecond: 2, cost: Number(params.MaxCount) },
    ];
  }
  if (action === 'TerminateInstances') {
    const cost = listOf(params as Params, 'InstanceId').length;
    return [
      { burst: 100, perSecond: 5 },
      { burst: 1000, perSecond: 20, cost },
    ];
  }
  if (action === 'CreateTags') return [{ burst: 100, perSecond: 10 }];
  const isNarrowed = Object.keys(params).some((name) => /\.1\b|MaxResults/.test(name));
  if (COSTLY_IN_FULL.test(action) && !isNarrowed) return [{ burst: 50, perSecond: 10 }];
  return [action.startsWith('Describe') ? { burst: 100, perSecond: 20 } : { burst: 50, perSecond: 5 }];
}

/** AWS's token buckets: one for each action in each region, and a second for calls that count instances. */
export class RateLimits {
  private readonly buckets = new Map<string, { tokens: number; at: number }>();

  admit(call: Call): void {
    const afterwards = limitsFor(call).map(({ burst, perSecond, cost = 1 }, index) => {
      const key = [call.region, call.service, call.action, index, burst].join();
      const { tokens, at } = this.buckets.get(key) ?? { tokens: burst, at: call.at };
      return { key, tokens: Math.min(burst, tokens + ((call.at - at) / 1000) * perSecond) - cost };
    });
    if (afterwards.some(({ tokens }) => tokens < 0)) throw commonRefusal(call.service, 'throttle');
    for (const { key, tokens } of afterwards) this.buckets.set(key, { tokens, at: call.at });
  }

  refill(): void {
    this.buckets.clear();
  }
}
