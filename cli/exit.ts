/** The exit codes that docs/cli.md promises. */
export const EXIT = {
  success: 0,
  failed: 1,
  invalid: 2,
  unreachable: 3,
  differences: 4,
  /** The code that timeout(1) uses. */
  stillRunning: 124,
  interrupted: 130,
} as const;

const EXIT_BY_TYPE = {
  InvalidRequest: EXIT.invalid,
  InvalidSettings: EXIT.invalid,
  Unreachable: EXIT.unreachable,
  Interrupted: EXIT.interrupted,
  StillRunning: EXIT.stillRunning,
  NotFound: EXIT.failed,
  Failed: EXIT.failed,
};

/** Ends a command for a reason that needs no stack trace. Its message is printed line by line. */
export class CommandError extends Error {
  readonly lines: string[];

  constructor(
    readonly type: keyof typeof EXIT_BY_TYPE,
    message: string | string[],
    readonly details: object = {},
  ) {
    const lines = [message].flat();
    super(lines.join('\n'));
    this.lines = lines;
  }
}

export function usageError(message: string): CommandError {
  return new CommandError('InvalidRequest', message);
}

/** For the type of a `CommandError` or of a `MillwrightError`. */
export function exitCodeFor(type: string): number {
  return (EXIT_BY_TYPE as Record<string, number | undefined>)[type] ?? EXIT.failed;
}

export function messageOf(error: unknown): string {
  return error instanceof Error ? error.message : String(error);
}

/** Ctrl-C, the cancel of a job in CI, and a terminal that closes. */
export const STOP_SIGNALS = ['SIGINT', 'SIGTERM', 'SIGHUP'];

/** Resolves at the first stop signal. */
export function untilStopped(): Promise<undefined> {
  return new Promise((resolve) => {
    // The handlers stay in place, so that a signal repeated by npm or a shell does not cut the shutdown short.
    for (const signal of STOP_SIGNALS) process.on(signal, () => resolve(undefined));
  });
}
