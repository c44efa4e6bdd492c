import { format } from 'node:util';
import type { Logger as TemporalLogger, LogLevel, LogMetadata } from '@temporalio/common';
import { type Logger, pino } from 'pino';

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
