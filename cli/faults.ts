import { milliseconds } from '../contract/core/duration.js';
import type { Capacity, FaultOptions, ScheduledEvent, Stack } from '../testing/index.js';
import { usageError } from './exit.js';
import { duration, matching, wholeNumber } from './flag-values.js';
import { flag } from './flags.js';

export type FaultFlags = FaultOptions & Partial<Capacity> & { notice?: string; event?: ScheduledEvent['code'] };

/** What `millwright fault` was given. */
export interface FaultRequest {
  words: string[];
  flags: FaultFlags;
}

interface Kind {
  operands?: string[];
  flags?: (keyof FaultFlags)[];
  example?: string;
  inject: (stack: Stack, operands: [string, string], flags: FaultFlags) => unknown;
}

const EVENTS = ['instance-retirement', 'instance-stop', 'instance-reboot', 'system-reboot', 'system-maintenance'];

const instanceType = matching(/^[a-z\d-]+\.[a-z\d-]+$/, 'Give an instance type, such as m6i.large.');
const zone = matching(/^([a-z]+-){2,}\d[a-z\d-]*[a-z]$/, 'Give a zone, such as us-east-1a.');

export const faultFlags = [
  flag('--times <count>', 'how many calls it strikes (default: all)', wholeNumber),
  flag('--instance-type <type>', 'no-capacity: only for this type', instanceType),
  flag('--zone <zone>', 'no-capacity: only in this zone', zone),
  flag('--market <market>', 'no-capacity: only in this market').choices(['spot', 'on-demand']),
  flag('--instances <count>', 'no-capacity: leave room for so many more', wholeNumber),
  flag('--notice <duration>', 'interrupt: warn a spot instance, and let it run so long', duration),
  flag('--event <code>', 'schedule: which event (default: a retirement)').choices(EVENTS),
];

function onCalls(method: 'deny' | 'throttle' | 'loseReply', example: string): Kind {
  return {
    operands: ['calls'],
    flags: ['times'],
    example,
    inject: ({ faults }, [calls], how) => faults[method](calls, how),
  };
}

const KINDS: Record<string, Kind> = {
  'no-capacity': {
    flags: ['instanceType', 'zone', 'market', 'instances'],
    example: '--instance-type m6i.large',
    inject: ({ faults }, _, where) => faults.noCapacity(where),
  },
  deny: onCalls('deny', "'s3:Delete*'"),
  throttle: onCalls('throttle', "'ec2:*' --times 5"),
  'lose-reply': onCalls('loseReply', 'ec2:RunInstances --times 1'),
  fail: {
    operands: ['calls', 'code'],
    flags: ['times'],
    example: 'ec2:RunInstances VcpuLimitExceeded',
    inject({ faults }, [calls, code], how) {
      if (!/^[\w.]+$/.test(code)) throw usageError(`"${code}" is no error code, such as VcpuLimitExceeded.`);
      faults.fail(calls, code, how);
    },
  },
  'unhealthy-launches': { inject: ({ faults }) => faults.unhealthyLaunches() },
  interrupt: {
    operands: ['instance'],
    flags: ['notice'],
    example: 'i-0123456789abcdef0 --notice 2m',
    inject: ({ faults }, [id], { notice = '0' }) => faults.interrupt(id, { noticeMs: milliseconds(notice) }),
  },
  schedule: {
    operands: ['instance'],
    flags: ['event'],
    example: 'i-0123456789abcdef0 --event instance-stop',
    inject: ({ proxy }, [id], { event = 'instance-retirement' }) =>
      proxy.setCondition(id, { events: [{ code: event }] }),
  },
  outage: { inject: ({ faults }) => faults.outage() },
  clear: {
    async inject({ faults, proxy }) {
      await faults.clear();
      const well = { events: undefined, targetHealth: undefined };
      for (const { instanceId } of proxy.launches) proxy.setCondition(instanceId, well);
    },
  },
};

export const FAULT_EXAMPLES = Object.entries(KINDS).map(([name, { example = '' }]) =>
  `fault ${name} ${example}`.trim(),
);

/** Checks a request, and returns what injects its fault. */
export function faultOf({ words: [name = '', ...given], flags }: FaultRequest): (stack: Stack) => unknown {
  const kind = Object.hasOwn(KINDS, name) && KINDS[name];
  if (!kind) throw usageError(`"${name}" is no fault. Use one of ${Object.keys(KINDS).join(', ')}.`);
  const { operands = [], flags: taken = [], inject } = kind;
  if (given.length !== operands.length || Object.keys(flags).some((one) => !(taken as string[]).includes(one))) {
    const options = faultFlags.filter((one) => (taken as string[]).includes(one.attributeName()));
    const usage = [name, ...operands.map((one) => `<${one}>`), ...options.map((one) => `[${one.flags}]`)];
    throw usageError(`Write it as: millwright fault ${usage.join(' ')}`);
  }
  if (flags.times === 0) throw usageError('--times must be at least 1.');
  return (stack) => inject(stack, given as [string, string], flags);
}
