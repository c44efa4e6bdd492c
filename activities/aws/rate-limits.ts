export interface RateLimit {
  burst: number;
  perSecond: number;
}

/** AWS's published defaults, for each account and region. AWS counts each API by itself, and so does the engine. */
export const DEFAULT_RATE_LIMITS = {
  RunInstances: { burst: 5, perSecond: 2 },
  TerminateInstances: { burst: 100, perSecond: 5 },
  // These two limits count instances. All the others count calls.
  LaunchedInstances: { burst: 1000, perSecond: 2 },
  TerminatedInstances: { burst: 1000, perSecond: 20 },
  Describe: { burst: 100, perSecond: 20 },
  CreateTags: { burst: 100, perSecond: 10 },
  OtherEc2: { burst: 50, perSecond: 5 },
  SecretsManager: { burst: 50, perSecond: 50 },
  ParameterStoreWrite: { burst: 3, perSecond: 3 },
  ParameterStoreRead: { burst: 40, perSecond: 10 },
  LoadBalancing: { burst: 20, perSecond: 4 },
} satisfies Record<string, RateLimit>;

export type RateLimitName = keyof typeof DEFAULT_RATE_LIMITS;

/** A limit that is left out is not enforced. */
export type RateLimits = Partial<Record<RateLimitName, RateLimit>>;

export function rateLimitName(service: string, action: string): RateLimitName | undefined {
  switch (service) {
    case 'ec2':
      if (action === 'RunInstances' || action === 'TerminateInstances' || action === 'CreateTags') return action;
      return action.startsWith('Describe') ? 'Describe' : 'OtherEc2';
    case 'secretsmanager':
      return 'SecretsManager';
    case 'ssm':
      return /^(Put|Delete)/.test(action) ? 'ParameterStoreWrite' : 'ParameterStoreRead';
    case 'elasticloadbalancing':
      return 'LoadBalancing';
    default:
      return undefined;
  }
}

/** EC2 also limits some calls by their number of instances. Returns that limit's name, and the call's number. */
export function instanceCount(
  action: string,
  { MaxCount = 1, InstanceIds = [] }: { MaxCount?: number; InstanceIds?: string[] },
): { limit: RateLimitName; count: number } | undefined {
  if (action === 'RunInstances') return { limit: 'LaunchedInstances', count: MaxCount };
  if (action === 'TerminateInstances') return { limit: 'TerminatedInstances', count: InstanceIds.length };
  return undefined;
}
