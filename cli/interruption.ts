/** Resolves when a command that runs until it is stopped is told to stop. */
export function interruption(): Promise<undefined> {
  return new Promise((resolve) => {
    // They stay in place, so that a signal repeated by npm or a shell does not cut the shutdown short.
    for (const signal of ['SIGINT', 'SIGTERM', 'SIGHUP']) process.on(signal, () => resolve(undefined));
  });
}
