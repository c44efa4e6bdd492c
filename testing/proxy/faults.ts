import * as ec2 from '@aws-sdk/client-ec2';
import * as elb from '@aws-sdk/client-elastic-load-balancing';
import * as elbv2 from '@aws-sdk/client-elastic-load-balancing-v2';
import * as iam from '@aws-sdk/client-iam';
import * as s3 from '@aws-sdk/client-s3';
import * as secretsmanager from '@aws-sdk/client-secrets-manager';
import * as ssm from '@aws-sdk/client-ssm';
import * as sts from '@aws-sdk/client-sts';
import { closest } from 'fastest-levenshtein';
import type { Call } from './call.js';
import { type CommonError, commonRefusal, Refusal, type Reply } from './reply.js';

type Hook = (call: Call) => unknown;

export type Fault =
  | CommonError
  | 'hang'
  | 'lose-reply'
  | { error: string; status?: number; message?: string }
  | { before: Hook }
  | { after: Hook };

export interface Injection {
  action?: string;
  match?: (call: Call) => boolean;
  times?: number;
  /** How many matching calls to let through first. */
  skip?: number;
  fault: Fault;
}

export interface InjectedFault {
  /** Resolves with the first affected call. For `lose-reply` and `after`, that is once the call has been applied. */
  hit: Promise<Call>;
  readonly hits: number;
  remove: () => void;
}

interface Rule extends Injection {
  matched: number;
  hits: number;
  announce: (call: Call) => void;
}

export type Outcome = Reply | 'hang' | 'reset';

export class FaultRules {
  private readonly rules = new Set<Rule>();

  inject(injection: Injection): InjectedFault {
    const { action } = injection;
    if (action) refuseUnknownAction(action, (known) => known.endsWith(`:${action}`));
    const rule: Rule = { ...injection, matched: 0, hits: 0, announce: () => undefined };
    this.rules.add(rule);
    return {
      hit: new Promise((resolve) => (rule.announce = resolve)),
      get hits() {
        return rule.hits;
      },
      remove: () => void this.rules.delete(rule),
    };
  }

  clear(): void {
    this.rules.clear();
  }

  /** Runs `apply` under the oldest fault that is due for this call, if any. */
  async around(call: Call, apply: () => Promise<Reply>): Promise<Outcome> {
    const rule = this.claim(call);
    if (!rule) return apply();
    const { fault, announce } = rule;
    call.fault = typeof fault === 'string' ? fault : ['error', 'before', 'after'].find((kind) => kind in fault);

    if (fault === 'lose-reply' || (typeof fault === 'object' && 'after' in fault)) {
      const reply = await apply();
      announce(call);
      if (fault === 'lose-reply') return 'reset';
      await fault.after(call);
      return reply;
    }

    announce(call);
    if (fault === 'hang') return 'hang';
    if (typeof fault === 'string') throw commonRefusal(call.service, fault);
    if ('error' in fault) throw new Refusal(fault.error, fault.message, fault.status);
    await fault.before(call);
    return apply();
  }

  private claim(call: Call): Rule | undefined {
    const matching = [...this.rules].filter(
      ({ action = call.action, match }) => action === call.action && (!match || match(call)),
    );
    for (const rule of matching) rule.matched++;
    const due = matching.find(({ matched, hits, skip = 0, times = 1 }) => matched > skip && hits < times);
    if (due) due.hits++;
    return due;
  }
}

/** Every operation of the services behind the proxy, as `service:Operation`. */
const ACTIONS = Object.entries({ ec2, elb, elbv2, iam, s3, secretsmanager, ssm, sts }).flatMap(([service, sdk]) =>
  Object.keys(sdk).flatMap((name) =>
    /^[A-Z]\w*Command$/.test(name) ? `${service}:${name.replace(/Command$/, '')}` : [],
  ),
);

/** Throws if no AWS call matches, since a misspelt fault would never fire and its test would pass untested. */
export function refuseUnknownAction(calls: string, matches: (action: string) => boolean): void {
  if (ACTIONS.some(matches)) return;
  throw new Error(
    `"${calls}" matches no AWS call. It must read service:Operation, such as ${closest(calls, ACTIONS)}.`,
  );
}
