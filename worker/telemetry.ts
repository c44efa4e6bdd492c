import { Counter, Histogram, type Registry } from 'prom-client';
import type { AwsCall, Telemetry } from '../activities/aws/settings.js';
import type { Logger } from './logging.js';

/** Writes the engine's events to the log and counts them in the registry. */
export function createTelemetry(logger: Logger, registry: Registry): Telemetry {
  const registers = [registry];
  const calls = new Counter({
    name: 'millwright_aws_calls_total',
    help: 'AWS calls, by outcome',
    labelNames: ['service', 'action', 'outcome'],
    registers,
  });
  const throttles = new Counter({
    name: 'millwright_aws_throttles_total',
    help: 'AWS calls that were throttled',
    labelNames: ['service', 'action'],
    registers,
  });
  const leftBehind = new Counter({
    name: 'millwright_resources_left_behind_total',
    help: 'Tries at removing a resource that ended with it still there',
    labelNames: ['kind'],
    registers,
  });
  const timeToReady = new Histogram({
    name: 'millwright_machine_ready_seconds',
    help: 'From the start of a create to its machine being ready',
    buckets: [1, 5, 10, 20, 30, 60, 120, 300, 600, 1200],
    registers,
  });

  return {
    awsCall(call) {
      const { service, action, outcome } = call;
      calls.inc({ service, action, outcome });
      if (outcome === 'throttled') throttles.inc({ service, action });
      logger[levelOf(call)](call, 'AWS call');
    },
    machineReady(event) {
      timeToReady.observe(event.seconds);
      logger.info(event, 'Machine is ready');
    },
    leftBehind: (kind) => leftBehind.inc({ kind }),
    adapterActed: (cluster, line) => logger.info({ cluster }, line),
  };
}

/** A refusal goes to the caller, in the result. Only trouble that the operator has to mend is a warning. */
function levelOf({ action, outcome }: AwsCall): 'debug' | 'info' | 'warn' {
  if (outcome === 'ok') return /^(Run|Allocate|Create|Put|Register|Associate)/.test(action) ? 'info' : 'debug';
  if (outcome === 'not-found') return 'debug';
  return ['credentials', 'not-now', 'unknown'].includes(outcome) ? 'warn' : 'info';
}
