import { format } from 'node:util';
import type { Logger as TemporalLogger, LogLevel, LogMetadata } from '@temporalio/common';
import { type Logger, pino } from 'pino';
import { GetCallerIdentityCommand, STSClient } from '@aws-sdk/client-sts';

export type { Logger };

/** One JSON object a line, on standard output. */
export function createLogger(level: string): Logger {
  return pino({
    level,
    base: undefined,
    timestamp: pino.stdTimeFunctions.isoTime,
    formatters: { level: (label) => ({ level: label }) },
    serializers: { error: (error: unknown) => (error instanceof Error ? `${error.name}: ${error.message}` : error) },
  });
}

/** Libraries give notice through the console and `process.emitWarning`, in lines that would not be JSON. */
export function captureNotices(logger: Logger): void {
  process.removeAllListeners('warning');
  process.on('warning', ({ message }) => logger.warn(message));
  for (const level of ['warn', 'error'] as const) console[level] = (...args) => logger[level](format(...args));
  process.on('uncaughtException', (error) => {
    logger.fatal({ err: error }, 'Worker has failed');
    process.exit(1);
  });
}

/** Sends the Temporal SDK's own lines to the same log. */
export function forTemporal(logger: Logger): TemporalLogger {
  const log = (level: LogLevel, message: string, meta: LogMetadata = {}): void => {
    const { taskToken, ...fields } = meta;
    logger[level.toLowerCase() as Lowercase<LogLevel>](fields, message);
  };
  const at = (level: LogLevel) => (message: string, meta?: LogMetadata) => log(level, message, meta);
  return { log, trace: at('TRACE'), debug: at('DEBUG'), info: at('INFO'), warn: at('WARN'), error: at('ERROR') };
}

const ANSWER_WITHIN_MS = 3000;

/** Says whose money this worker spends. It starts whether or not AWS answers. */
export async function logAccount(logger: Logger): Promise<void> {
  // Requests name their own regions, so a worker need have none.
  const sts = new STSClient({ region: process.env.AWS_REGION || 'us-east-1', maxAttempts: 1 });
  try {
    const { Account, Arn } = await sts.send(new GetCallerIdentityCommand({}), {
      abortSignal: AbortSignal.timeout(ANSWER_WITHIN_MS),
    });
    logger.info({ account: Account, principal: Arn }, 'Acting in this AWS account');
  } catch (error) {
    logger.warn({ error }, 'Could not tell which AWS account this worker acts in');
  } finally {
    sts.destroy();
  }
}
