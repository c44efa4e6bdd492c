/** Ctrl-C, the cancel of a job in CI, and a terminal that closes. */
export const STOP_SIGNALS = ['SIGINT', 'SIGTERM', 'SIGHUP'];

/** Resolves when a command that runs until it is stopped is told to stop. */
export function interruption(): Promise<undefined> {
  return new Promise((resolve) => {
    // They stay in place, so that a signal repeated by npm or a shell does not cut the shutdown short.
    for (const signal of STOP_SIGNALS) process.on(signal, () => resolve(undefined));
  });
}
